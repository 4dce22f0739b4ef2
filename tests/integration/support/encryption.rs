//! Encrypts files with the real `sops`.

use std::process::Command;

use kit::World;
use serde_json::{Value, json};

use super::secret;

/// An age key, with which the real `sops` encrypts.
pub struct Age(pub String);

impl Age {
    pub fn generate() -> Self {
        Self(kit::run(&mut Command::new("age-keygen"), ""))
    }

    /// Stores the key in the Secret `keys`.
    pub fn store(&self, w: &World) {
        w.api.apply(&secret("keys", &json!({"identity.agekey": self.0})));
    }

    pub fn encrypt(&self, format: &str, text: &str) -> String {
        self.encrypt_with(format, text, &[])
    }

    pub fn encrypt_with(&self, format: &str, text: &str, flags: &[&str]) -> String {
        let recipient = self.0.split_whitespace().find(|word| word.starts_with("age1")).unwrap();
        kit::run(sops(format).args(["--age", recipient]).args(flags), text)
    }
}

pub fn sops(format: &str) -> Command {
    let mut sops = Command::new("sops");
    sops.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    sops.args([
        "--config",
        "/dev/null",
        "encrypt",
        "--filename-override",
        "file",
        "--input-type",
        format,
        "--output-type",
        format,
    ]);
    sops
}

/// Makes a spec decrypt with the Secret `keys`.
pub fn decrypting(mut spec: Value) -> Value {
    spec["decryption"] = json!({"provider": "sops", "secretRef": {"name": "keys"}});
    spec
}
