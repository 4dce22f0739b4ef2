//! Reads a tenant's kubeconfig.
//!
//! kube would run the programs and open the files that a kubeconfig names, with the controller's
//! rights. So kube only ever sees a copy that holds inline credentials and what [`Trust`] allows.

use kube::config::{AuthInfo, Kubeconfig};
use serde_json::{Value, json};

use crate::redact::Redactor;

/// What the operator lets a kubeconfig do beyond inline credentials.
#[derive(Clone, Copy, Debug, Default)]
pub struct Trust {
    pub exec: bool,
    pub insecure_tls: bool,
}

/// Why a kubeconfig is refused. No message quotes the file, since it holds credentials.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is not one YAML or JSON document")]
    Syntax,
    #[error("its current-context names no context")]
    NoContext,
    #[error("its current context names no cluster")]
    NoCluster,
    #[error("its current context names no user")]
    NoUser,
    #[error(
        "{0} names a file of the controller; \
         put the content inline (kubectl config view --flatten)"
    )]
    File(&'static str),
    #[error("auth-provider is not allowed; use a token or a client certificate")]
    AuthProvider,
    #[error(
        "exec is not allowed; use a token or a client certificate, \
         or start the controller with --insecure-kubeconfig-exec"
    )]
    Exec,
    #[error(
        "insecure-skip-tls-verify is not allowed; use certificate-authority-data, \
         or start the controller with --insecure-kubeconfig-tls"
    )]
    InsecureTls,
    #[error("a field of its cluster or user has the wrong type")]
    WrongType,
}

const CLUSTER_FIELDS: [&str; 6] = [
    "server",
    "certificate-authority-data",
    "tls-server-name",
    "proxy-url",
    "disable-compression",
    "insecure-skip-tls-verify",
];
const USER_FIELDS: [&str; 6] =
    ["token", "username", "password", "client-certificate-data", "client-key-data", "exec"];
const FILE_FIELDS: [&str; 4] =
    ["certificate-authority", "client-certificate", "client-key", "tokenFile"];
const SECRET_FIELDS: [&str; 3] = ["token", "password", "client-key-data"];

/// Returns the current context alone, rebuilt from the fields that are known to be safe.
/// Its credentials are added to `secrets`, even if the kubeconfig is then refused.
pub fn read(text: &[u8], trust: Trust, secrets: &mut Redactor) -> Result<Kubeconfig, Error> {
    // The parser's own message is dropped, because it would quote the file.
    let file: Value = serde_saphyr::from_slice(text).map_err(|_| Error::Syntax)?;
    let context = CurrentContext::of(&file)?;
    for field in SECRET_FIELDS {
        secrets.add_document(&context.user[field]);
    }
    context.check(trust)?;
    context.safe_copy()
}

/// The cluster and the user that a kubeconfig's `current-context` selects.
struct CurrentContext<'a> {
    cluster: &'a Value,
    user: &'a Value,
}

impl<'a> CurrentContext<'a> {
    fn of(file: &'a Value) -> Result<Self, Error> {
        let find = |list: &str, field: &str, name: &Value| {
            let entry = file[list].as_array()?.iter().find(|entry| entry["name"] == *name)?;
            entry.get(field).filter(|found| found.is_object())
        };
        let context =
            find("contexts", "context", &file["current-context"]).ok_or(Error::NoContext)?;
        Ok(Self {
            cluster: find("clusters", "cluster", &context["cluster"]).ok_or(Error::NoCluster)?,
            user: find("users", "user", &context["user"]).ok_or(Error::NoUser)?,
        })
    }

    /// Whether the cluster or the user sets the field to anything but null, `""` or false.
    fn sets(&self, field: &str) -> bool {
        let unset = [json!(null), json!(""), json!(false)];
        [self.cluster, self.user].iter().any(|part| !unset.contains(&part[field]))
    }

    fn check(&self, trust: Trust) -> Result<(), Error> {
        if let Some(field) = FILE_FIELDS.into_iter().find(|field| self.sets(field)) {
            return Err(Error::File(field));
        }
        if self.sets("auth-provider") {
            return Err(Error::AuthProvider);
        }
        if self.sets("exec") && !trust.exec {
            return Err(Error::Exec);
        }
        if self.sets("insecure-skip-tls-verify") && !trust.insecure_tls {
            return Err(Error::InsecureTls);
        }
        Ok(())
    }

    fn safe_copy(&self) -> Result<Kubeconfig, Error> {
        let copy = |part: &Value, fields: &[&str]| -> Value {
            fields
                .iter()
                .filter(|field| self.sets(field) && !part[field].is_null())
                .map(|field| (*field, part[field].clone()))
                .collect()
        };
        let safe = json!({
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": copy(self.cluster, &CLUSTER_FIELDS)}],
            "users": [{"name": "it", "user": copy(self.user, &USER_FIELDS)}],
        });
        serde_json::from_value(safe).map_err(|_| Error::WrongType)
    }
}

/// Removes any impersonation from the credentials, and returns whether they impersonated a user.
pub fn drop_impersonation(auth: &mut AuthInfo) -> bool {
    auth.impersonate_uid = None;
    auth.impersonate_groups = None;
    auth.impersonate_user_extra = None;
    auth.impersonate.take().is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(cluster: &str, user: &str) -> String {
        format!(
            "current-context: a\n\
             contexts: [{{name: a, context: {{cluster: c, user: u}}}}]\n\
             clusters: [{{name: c, cluster: {{{cluster}}}}}]\n\
             users: [{{name: other, user: {{tokenFile: f}}}}, {{name: u, user: {{{user}}}}}]"
        )
    }

    fn refusal(text: &str, trust: Trust) -> Option<Error> {
        read(text.as_bytes(), trust, &mut Redactor::default()).err()
    }

    #[test]
    fn only_inline_credentials_are_accepted() {
        let cases = [
            (file("", "token: t"), None),
            (file("insecure-skip-tls-verify: false", "tokenFile: ''"), None),
            ("{".to_owned(), Some(Error::Syntax)),
            ("current-context: a".to_owned(), Some(Error::NoContext)),
            (file("", "").replace("cluster: c", "cluster: x"), Some(Error::NoCluster)),
            (file("", "").replace("user: u", "user: x"), Some(Error::NoUser)),
            (file("certificate-authority: f", ""), Some(Error::File("certificate-authority"))),
            (file("", "client-certificate: f"), Some(Error::File("client-certificate"))),
            (file("", "client-key: f"), Some(Error::File("client-key"))),
            (file("", "tokenFile: f"), Some(Error::File("tokenFile"))),
            (file("", "auth-provider: {name: gcp}"), Some(Error::AuthProvider)),
            (file("", "exec: {command: c}"), Some(Error::Exec)),
            (file("insecure-skip-tls-verify: true", ""), Some(Error::InsecureTls)),
            (file("server: [1]", ""), Some(Error::WrongType)),
        ];
        for (text, expected) in cases {
            assert_eq!(refusal(&text, Trust::default()), expected, "{text}");
        }
    }

    #[test]
    fn each_kind_of_trust_allows_only_its_own_field() {
        let text = file("insecure-skip-tls-verify: true", "exec: {command: c}");
        let cases = [
            (Trust { exec: true, insecure_tls: false }, Some(Error::InsecureTls)),
            (Trust { exec: false, insecure_tls: true }, Some(Error::Exec)),
            (Trust { exec: true, insecure_tls: true }, None),
        ];
        for (trust, expected) in cases {
            assert_eq!(refusal(&text, trust), expected, "{trust:?}");
        }
    }

    #[test]
    fn the_copy_holds_only_the_safe_fields_of_the_current_context() {
        let text = file("", "username: me, as: admin");
        let copy = read(text.as_bytes(), Trust::default(), &mut Redactor::default()).unwrap();
        let [user] = &copy.auth_infos[..] else { panic!("there must be one user") };
        let user = user.auth_info.as_ref().unwrap();
        assert_eq!(user.username.as_deref(), Some("me"));
        assert_eq!(user.impersonate, None);
    }

    #[test]
    fn the_credentials_of_a_refused_kubeconfig_are_redacted() {
        let text = file("", "token: a-long-token, tokenFile: f");
        let mut secrets = Redactor::default();
        assert!(read(text.as_bytes(), Trust::default(), &mut secrets).is_err());
        assert!(!secrets.redact("it is a-long-token").contains("a-long-token"));
    }
}
