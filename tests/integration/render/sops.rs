//! Decryption with the real `sops`.

use std::{
    path::Path,
    process::Command,
    sync::{Arc, Mutex},
};

use base64::{Engine, prelude::*};

use crate::support::*;

fn yaml(manifest: &str) -> String {
    serde_saphyr::to_string(&kit::documents(manifest)[0]).unwrap()
}

fn data(w: &World, name: &str, key: &str) -> String {
    String::from_utf8(
        BASE64_STANDARD
            .decode(w.api.object(&format!("Secret/{name}"))["data"][key].as_str().unwrap())
            .unwrap(),
    )
    .unwrap()
}

/// Returns an encrypted file that holds the Secret `s` and the ConfigMap `a`.
fn encrypted_file(age: &Age) -> String {
    let documents = [secret("s", &json!({"k": "plaintext"})), config_map("a", "1")];
    age.encrypt("yaml", &documents.map(|manifest| yaml(&manifest)).join("---\n"))
}

/// Returns a world that has decrypted and applied [`encrypted_file`], and the file too.
fn decrypted() -> (World<'static>, String) {
    let w = world();
    let age = Age::generate();
    age.store(&w);
    let encrypted = encrypted_file(&age);
    w.publish(&[("secret.yaml", &encrypted)]);
    w.instance("app", decrypting(json!({})));
    w.ready("app");
    (w, encrypted)
}

#[test]
fn nothing_changes_until_the_right_key_is_there() {
    let w = world_running(&[&config_map("old", "1")]);
    let age = Age::generate();
    w.publish(&[("secret.yaml", &encrypted_file(&age))]);
    w.failed("app", "DecryptionFailed", "secret.yaml is encrypted with SOPS; set spec.decryption");
    w.instance("app", decrypting(json!({})));
    w.failed("app", "DecryptionFailed", "Secret keys not found");
    Age::generate().store(&w);
    w.failed("app", "DecryptionFailed", "cannot decrypt secret.yaml: no key");
    assert_eq!(w.api.names("ConfigMap"), ["old"]);
    assert_eq!(w.api.names("Secret"), ["keys"]);
    age.store(&w);
    w.ready("app");
    assert_eq!(data(&w, "s", "k"), "plaintext");
    assert_eq!(w.api.names("ConfigMap"), ["a"]);
}

#[test]
fn a_file_that_was_edited_after_encryption_is_refused() {
    let (w, encrypted) = decrypted();
    w.publish(&[("secret.yaml", &format!("added: true\n{encrypted}"))]);
    w.failed("app", "DecryptionFailed", "cannot decrypt secret.yaml");
    assert_eq!(data(&w, "s", "k"), "plaintext");
}

#[test]
fn ciphertext_is_never_applied() {
    let (w, encrypted) = decrypted();
    let ciphertext = kit::documents(&encrypted)[0]["stringData"].take();
    w.declare(&[&secret("s", &ciphertext)]);
    w.failed("app", "DecryptionFailed", "holds SOPS ciphertext");
    let encoded = json!({"data": {"k": BASE64_STANDARD.encode(ciphertext["k"].as_str().unwrap())}});
    for (name, manifest) in [
        ("encoded", object("v1", "Secret", "encoded", &encoded.to_string())),
        ("file", config_map("file", &encrypted)),
    ] {
        w.declare(&[&manifest]);
        w.failed("app", "DecryptionFailed", &format!("{name} holds SOPS ciphertext"));
    }
    assert_eq!(data(&w, "s", "k"), "plaintext");
}

#[test]
fn ciphertext_that_cue_weaves_into_other_text_is_never_applied() {
    let w = world();
    let encrypted = Age::generate().encrypt("json", r#"{"password": "plaintext"}"#);
    let values = json!({"password": kit::documents(&encrypted)[0]["password"]});
    w.publish(&[(
        "a.cue",
        r#"package app
        import ("encoding/base64", "encoding/json", "encoding/yaml")
        _url: "postgres://app:\(values.password)@db"
        out: [Name=_]: {apiVersion: "v1", kind: *"ConfigMap" | "Secret", metadata: name: Name}
        out: {
            url: data: k: _url
            key: data: (_url): "v"
            "in-json": data: k: json.Marshal(values)
            "in-yaml": data: k: yaml.Marshal(values)
            binary: binaryData: k: '\(_url)'
            secret: {kind: "Secret", data: k: '\(_url)'}
            twice: {kind: "Secret", data: k: '{"auth": "\(base64.Encode(null, _url))"}'}
            kept: {data: k: _url, metadata: annotations: "cue.contrib.flux.io/decrypt": "disabled"}
            prose: data: k: "sops writes ENC[AES256_GCM,data:...,iv:...] in place of each value"
        }"#,
    )]);
    for name in ["url", "key", "in-json", "in-yaml", "binary", "secret", "twice"] {
        w.instance("app", json!({"expressions": [format!("out[{name:?}]")], "values": values}));
        w.failed("app", "DecryptionFailed", &format!("{name} holds SOPS ciphertext"));
    }
    let common = json!({"annotations": values});
    w.instance(
        "app",
        json!({"expressions": ["out.prose"], "values": values, "commonMetadata": common}),
    );
    w.failed("app", "DecryptionFailed", "prose holds SOPS ciphertext");
    w.instance("app", json!({"expressions": ["out.kept", "out.prose"], "values": values}));
    w.ready("app");
    assert_eq!(w.api.names("ConfigMap"), ["kept", "prose"]);
    assert!(w.api.names("Secret").is_empty());
}

#[test]
fn cue_and_policy_see_decrypted_files_of_every_kind() {
    let w = world();
    let age = Age::generate();
    let main = r#"@extern(embed)
package app
import "example.com/app/lib"
_file: _ @embed(file=data/values.yaml)
_token: string @embed(file=token.txt,type=text)
out: {apiVersion: "v1", kind: "Secret", metadata: name: "cue", stringData: k: "\(_file.password) \(_token) \(lib.pin) \(_own)"}
#Policy: {stringData?: k?: =~"^first-secret ", data?: "app.env": "QT1maWZ0aC1zZWNyZXQK", ...}"#;
    let nested = merged(&secret("nested", &json!({})), &json!({"stringData": null, "data": {"app.env": BASE64_STANDARD.encode(age.encrypt("dotenv", "A=fifth-secret\n"))}}).to_string());
    w.publish(&[
        ("cue.mod/module.cue", "module: \"example.com/app\"\nlanguage: version: \"v0.16.0\""),
        ("main.cue", main),
        ("data/values.yaml", &age.encrypt("yaml", "password: first-secret")),
        ("token.txt", &age.encrypt("binary", "second-secret")),
        ("lib/pin.cue", &age.encrypt("binary", "package lib\npin: \"third-secret\"")),
        ("own.cue", &age.encrypt("binary", "package app\n_own: \"fourth-secret\"")),
        ("nested.yaml", &nested),
        ("elsewhere/other.cue", &Age::generate().encrypt("binary", "package other")),
    ]);
    let spec = json!({"expressions": ["out"], "validate": {"schema": "#Policy", "type": "all", "mode": "Fail"}});
    w.instance("app", spec.clone());
    w.failed("app", "DecryptionFailed", "own.cue is encrypted");
    age.store(&w);
    w.instance("app", decrypting(spec));
    w.ready("app");
    assert_eq!(
        [data(&w, "cue", "k"), data(&w, "nested", "app.env")],
        ["first-secret second-secret third-secret fourth-secret", "A=fifth-secret\n"]
    );
    let on_disk = kit::read_tree(w.controller.scratch());
    assert!(on_disk.len() > 8);
    assert!(on_disk.iter().all(|(name, content)| name.ends_with("/main.cue")
        || !String::from_utf8_lossy(content).contains("-secret")));
}

#[test]
fn an_object_can_ask_to_stay_encrypted() {
    let w = world();
    let age = Age::generate();
    let encrypted = age.encrypt("yaml", "a: b");
    w.declare(&[&annotated(&secret("s", &json!({"k": encrypted})), "decrypt", "disabled")]);
    w.instance("app", json!({}));
    w.ready("app");
    assert_eq!(data(&w, "s", "k"), encrypted);
}

#[test]
fn a_pgp_key_works_without_gpg_in_the_controller() {
    let w = world();
    let home = tempfile::tempdir().unwrap();
    let gpg = |program: &str, arguments: &str| {
        kit::run(Command::new(program).env("GNUPGHOME", home.path()).args(arguments.split(' ')), "")
    };
    gpg("gpg", "--batch --passphrase= --quick-generate-key test future-default default never");
    let listing = gpg("gpg", "--list-keys --with-colons");
    let fingerprint =
        listing.lines().find(|line| line.starts_with("fpr")).unwrap().split(':').nth(9).unwrap();
    let encrypted = kit::run(
        sops("yaml").args(["--pgp", fingerprint]).env("GNUPGHOME", home.path()),
        &yaml(&secret("s", &json!({"k": "plaintext"}))),
    );
    w.api.apply(&secret(
        "keys",
        &json!({"sops.asc": gpg("gpg", "--batch --armor --export-secret-keys")}),
    ));
    gpg("gpgconf", "--kill all");
    w.publish(&[("secret.yaml", &encrypted)]);
    w.instance("app", decrypting(json!({})));
    w.ready("app");
    assert_eq!(data(&w, "s", "k"), "plaintext");
}

#[test]
fn vault_is_called_only_where_the_operator_allows_and_with_the_tenants_token() {
    let home = tempfile::tempdir().unwrap();
    let address = format!("127.0.0.1:{}", kit::free_port());
    let vault = |arguments: &str| {
        let mut vault = Command::new("vault");
        vault
            .args(arguments.split(' '))
            .env("HOME", home.path())
            .env("VAULT_ADDR", format!("http://{address}"))
            .env("VAULT_TOKEN", "root-token");
        vault
    };
    let _server = kit::Daemon::start(
        &vault(&format!("server -dev -dev-root-token-id=root-token -dev-listen-address={address}")),
        &home.path().join("log"),
    );
    until("Vault", || vault("secrets enable transit").output().unwrap().status.success());
    kit::run(&mut vault("write -f transit/keys/k"), "");
    let mut encrypt = sops("yaml");
    encrypt
        .args(["--hc-vault-transit", &format!("http://{address}/v1/transit/keys/k")])
        .env("VAULT_TOKEN", "root-token")
        .env("HOME", home.path());
    let encrypted = kit::run(&mut encrypt, &yaml(&secret("s", &json!({"k": "plaintext"}))));

    // The allowed address is only a prefix of the real one, which must not be enough.
    let almost = format!("--sops-vault-address=http://{}", &address[..address.len() - 1]);
    let launch = Launch::new(CONTROLLER).flags(&[&almost]).env("VAULT_TOKEN", "root-token");
    let mut w = World::start(Plane::shared(), launch);
    w.api.apply(&secret("keys", &json!({"sops.vault-token": "root-token\n"})));
    w.publish(&[("secret.yaml", &encrypted)]);
    w.instance("app", decrypting(json!({})));
    w.failed("app", "DecryptionFailed", "--sops-vault-address");
    w.restart_with(&[&format!("--sops-vault-address=http://{address}")]);
    w.ready("app");
    assert_eq!(data(&w, "s", "k"), "plaintext");
    w.api.patch("Secret/keys", json!({"data": null}));
    w.failed("app", "DecryptionFailed", "no key");
}

#[test]
fn the_controllers_own_key_is_used_only_if_the_operator_opts_in() {
    let age = Age::generate();
    let mut w = World::start(Plane::shared(), Launch::new(CONTROLLER).env("SOPS_AGE_KEY", &age.0));
    w.publish(&[(
        "secret.yaml",
        &age.encrypt("yaml", &yaml(&secret("s", &json!({"k": "plaintext"})))),
    )]);
    w.instance("app", json!({"decryption": {"provider": "sops"}}));
    w.failed("app", "DecryptionFailed", "no key");
    w.restart_with(&["--sops-controller-credentials"]);
    w.ready("app");
}

/// Stands in for a Vault whose encryption changes nothing, and notes the token of each request.
fn mock_vault() -> (String, kit::Task, Arc<Mutex<Vec<String>>>) {
    let tokens = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&tokens);
    let answer = async move |headers: http::HeaderMap, body: String| {
        let token = headers.get("X-Vault-Token").map(|token| token.to_str().unwrap().to_owned());
        seen.lock().unwrap().extend(token);
        let asked: Value = serde_json::from_str(&body).unwrap();
        json!({"data": {"ciphertext": asked["plaintext"], "plaintext": asked["ciphertext"]}})
            .to_string()
    };
    let (url, task) = kit::serve(axum::Router::new().fallback(answer));
    (url, task, tokens)
}

/// Copies `sops` with its variable for the allowlist renamed, so that it acts as before 3.13.
fn write_sops_without_allowlist(to: &Path) {
    let path = std::env::var_os("PATH").unwrap();
    let mut candidates = std::env::split_paths(&path).map(|directory| directory.join("sops"));
    let real = candidates.find(|file| file.is_file()).unwrap();
    // Another process writes it, because a child of ours could inherit the file while it is open.
    let script = r#"LC_ALL=C sed s/SOPS_HC_VAULT_ALLOWLIST/SOPS_HC_VAULT_FORGOTTEN/g "$0" >"$1" && chmod +x "$1""#;
    kit::run(Command::new("sh").args(["-c", script]).args([&real, to]), "");
}

#[test]
fn the_users_vault_token_goes_only_to_their_own_vault_even_with_an_old_sops() {
    let (own, _own, at_own) = mock_vault();
    let (named, _named, at_named) = mock_vault();
    let c = Checkout::new(&[]);
    write_sops_without_allowlist(&c.path().join("sops"));
    let path = format!("{}:{}", c.path().display(), std::env::var("PATH").unwrap());
    let build = |vault: &str, address: Option<&str>| {
        let mut encrypt = sops("json");
        encrypt.args(["--hc-vault-transit", &format!("{vault}/v1/transit/keys/k")]);
        c.write(&[("a.yaml", &kit::run(encrypt.env("HOME", c.path()), &config_map("a", "1")))]);
        let mut build = c.command("build --target-namespace a --decrypt");
        build.env_clear().env("HOME", c.path()).env("PATH", &path).env("VAULT_TOKEN", "mine");
        build.envs(address.map(|address| ("VAULT_ADDR", address))).output().unwrap()
    };
    // With no Vault of the user's, the request arrives, which shows that this sops has no allowlist.
    assert!(build(&named, None).status.success());
    build(&named, Some(""));
    assert!(at_own.lock().unwrap().is_empty());
    build(&named, Some(&own));
    assert_eq!(*at_named.lock().unwrap(), [""; 0]);

    at_own.lock().unwrap().clear();
    assert!(build(&own, Some(&own)).status.success());
    assert_eq!(*at_own.lock().unwrap(), ["mine"]);
}

/// sops 3.13.1 writes the line breaks of a key as they are, and the versions around it as `\n`.
#[test]
fn an_ini_file_of_any_version_of_sops_is_decrypted() {
    let w = world();
    let age = Age::generate();
    age.store(&w);
    let own = age.encrypt("ini", "[db]\npassword = plaintext\n");
    let [before, key, after] = own.split(r#"""""#).collect::<Vec<_>>()[..] else { panic!("{own}") };
    let others = format!("{before}{}{after}", key.replace('\n', r"\n"));
    w.declare(&[&secret("s", &json!({"own.ini": own, "others.ini": others}))]);
    w.instance("app", decrypting(json!({})));
    w.ready("app");
    for name in ["own.ini", "others.ini"] {
        assert_contains(&data(&w, "s", name), &["password = plaintext"]);
    }
}
