//! Keeps other sites in the browser, and other users of the machine, away from the page.
//!
//! The token is the first part of every path, and not a cookie. A browser would send a cookie to
//! every port of the host, and so to whatever else the user opens there.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use http::{
    HeaderMap, Method,
    header::{HOST, ORIGIN},
    uri::Authority,
};

use crate::cli;

/// Every answer has these.
pub const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'self'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    // With `no-referrer`, a browser would leave the origin out of our own forms too.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

pub struct Token(String);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "This page answers only as 127.0.0.1 or localhost. Open the address that `flux-cue ui` has printed."
    )]
    Host,
    #[error(
        "This page takes requests only from itself. Open the address that `flux-cue ui` has printed."
    )]
    Origin,
    #[error(
        "This address lacks the token. Open the one that `flux-cue ui` has printed; it is new at each start."
    )]
    Token,
}

impl Token {
    pub fn generate() -> cli::Result<Self> {
        let mut bytes = [0; 16];
        aws_lc_rs::rand::fill(&mut bytes).map_err(|_| "the system gives no random numbers")?;
        Ok(Self(hex::encode(bytes)))
    }

    /// Returns the path below which the page lives.
    pub fn base(&self) -> String {
        format!("/{}/", self.0)
    }

    /// Returns the rest of the path, if the request may go on.
    pub fn admit<'a>(
        &self,
        method: &Method,
        path: &'a str,
        headers: &HeaderMap,
    ) -> Result<&'a str, Refusal> {
        // Another name means that a site has pointed its own at this machine. The port is free,
        // since a tunnel may change it.
        let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let host = host.filter(|it| ["127.0.0.1", "localhost", "[::1]"].contains(&it.host()));
        let own_origin = format!("http://{}", host.ok_or(Refusal::Host)?);
        // A browser names the origin of every request that could change something.
        if !headers.get(ORIGIN).map_or(method.is_safe(), |origin| *origin == own_origin) {
            return Err(Refusal::Origin);
        }
        let path = path.strip_prefix('/').unwrap_or(path);
        let (token, rest) = path.split_once('/').unwrap_or((path, ""));
        verify_slices_are_equal(token.as_bytes(), self.0.as_bytes()).map_err(|_| Refusal::Token)?;
        Ok(rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_needs_the_token_our_host_and_to_act_our_origin() {
        let (ours, own_origin) = ("127.0.0.1:80", Some("http://127.0.0.1:80"));
        let cases = [
            ("GET", "/abc/graph", ours, None, Ok("graph")),
            ("GET", "/abc", "localhost:9000", None, Ok("")),
            ("POST", "/abc/x", ours, own_origin, Ok("x")),
            ("GET", "/", ours, None, Err(Refusal::Token)),
            ("GET", "/ab/", ours, None, Err(Refusal::Token)),
            ("GET", "/abcd/", ours, None, Err(Refusal::Token)),
            ("GET", "//abc/", ours, None, Err(Refusal::Token)),
            ("POST", "/x", ours, own_origin, Err(Refusal::Token)),
            ("GET", "/abc/", "", None, Err(Refusal::Host)),
            ("GET", "/abc/", "site.example:80", None, Err(Refusal::Host)),
            ("GET", "/abc/", "localhost.site.example", None, Err(Refusal::Host)),
            ("GET", "/abc/", ours, Some("http://site.example"), Err(Refusal::Origin)),
            ("POST", "/abc/x", ours, None, Err(Refusal::Origin)),
            ("POST", "/abc/x", ours, Some("null"), Err(Refusal::Origin)),
            ("POST", "/abc/x", ours, Some("http://127.0.0.1:8080"), Err(Refusal::Origin)),
        ];
        for (method, path, host, origin, expected) in cases {
            let mut headers = HeaderMap::from_iter([(HOST, host.parse().unwrap())]);
            headers.extend(origin.map(|origin| (ORIGIN, origin.parse().unwrap())));
            let admitted = Token("abc".into()).admit(&method.parse().unwrap(), path, &headers);
            assert_eq!(admitted, expected, "{method} {host}{path} from {origin:?}");
        }
    }
}
