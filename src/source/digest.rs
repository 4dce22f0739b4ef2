//! The digests that Flux puts on artifacts.
//!
//! A [`Digest`] is complete and in lower case, so equal digests compare equal and can key a cache.

use std::{fmt, str::FromStr};

use sha2::{Digest as _, Sha256, Sha384, Sha512};

use super::Error;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Digest {
    algorithm: Algorithm,
    hex: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
enum Algorithm {
    Sha256,
    Sha384,
    Sha512,
    Blake3,
}

impl Algorithm {
    fn hex_length(self) -> usize {
        match self {
            Self::Sha256 | Self::Blake3 => 64,
            Self::Sha384 => 96,
            Self::Sha512 => 128,
        }
    }
}

impl FromStr for Digest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // Older versions of Flux wrote a SHA-256 without naming it.
        let (name, hex) = text.split_once(':').unwrap_or(("sha256", text));
        let is_hex = hex.bytes().all(|byte| byte.is_ascii_hexdigit());
        match name.parse::<Algorithm>() {
            Ok(algorithm) if is_hex && hex.len() == algorithm.hex_length() => {
                Ok(Self { algorithm, hex: hex.to_ascii_lowercase() })
            }
            _ => Err(Error::BadDigest(text.to_owned())),
        }
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.algorithm, self.hex)
    }
}

/// Checks a stream of bytes against a digest.
pub struct Verifier {
    expected: Digest,
    hasher: Hasher,
}

enum Hasher {
    Sha256(Sha256),
    Sha384(Sha384),
    Sha512(Sha512),
    Blake3(Box<blake3::Hasher>),
}

impl Verifier {
    pub fn new(expected: &Digest) -> Self {
        let hasher = match expected.algorithm {
            Algorithm::Sha256 => Hasher::Sha256(Sha256::new()),
            Algorithm::Sha384 => Hasher::Sha384(Sha384::new()),
            Algorithm::Sha512 => Hasher::Sha512(Sha512::new()),
            Algorithm::Blake3 => Hasher::Blake3(Box::default()),
        };
        Self { expected: expected.clone(), hasher }
    }

    pub fn update(&mut self, bytes: &[u8]) {
        match &mut self.hasher {
            Hasher::Sha256(hasher) => hasher.update(bytes),
            Hasher::Sha384(hasher) => hasher.update(bytes),
            Hasher::Sha512(hasher) => hasher.update(bytes),
            Hasher::Blake3(hasher) => {
                hasher.update(bytes);
            }
        }
    }

    pub fn finish(self) -> Result<(), Error> {
        let hex = match self.hasher {
            Hasher::Sha256(hasher) => hex::encode(hasher.finalize()),
            Hasher::Sha384(hasher) => hex::encode(hasher.finalize()),
            Hasher::Sha512(hasher) => hex::encode(hasher.finalize()),
            Hasher::Blake3(hasher) => hasher.finalize().to_string(),
        };
        if hex == self.expected.hex {
            return Ok(());
        }
        let actual = Digest { hex, ..self.expected }.to_string();
        Err(Error::DigestMismatch { expected: self.expected.to_string(), actual })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_algorithm_accepts_its_published_vector_and_nothing_else() {
        for text in [
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
            "sha256:BA7816BF8F01CFEA414140DE5DAE2223B00361A396177A9CB410FF61F20015AD",
            "sha384:cb00753f45a35e8bb5a03d699ac65007272c32ab0eded1631a8b605a43ff5bed\
             8086072ba1e7cc2358baeca134c825a7",
            "sha512:ddaf35a193617abacc417349ae20413112e6fa4e89a97ea20a9eeee64b55d39a\
             2192992a274fc1a836ba3c23a3feebbd454d4423643ce80e2a9ac94fa54ca49f",
            "blake3:6437b3ac38465133ffb63b75273a8db548c558465d79db03fd359c6cd5bd9d85",
        ] {
            let verify = |bytes| {
                let mut verifier = Verifier::new(&text.parse().unwrap());
                verifier.update(bytes);
                verifier.finish()
            };
            assert!(verify(b"abc").is_ok(), "{text}");
            assert!(verify(b"abd").is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_whole_digests_parse(name in "(sha256:|md5:|:)?", hex in "[0-9a-f]{62,64}[g/]?") {
            let whole = matches!(&*name, "" | "sha256:") && hex.len() == 64 && !hex.ends_with(['g', '/']);
            prop_assert_eq!(format!("{name}{hex}").parse::<Digest>().is_ok(), whole);
        }
    }
}
