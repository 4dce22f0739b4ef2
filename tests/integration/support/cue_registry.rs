//! A registry of CUE modules, which is `cue`'s own.

use std::process::Command;

use kit::until;
use serde_json::Value;

pub struct CueRegistry {
    pub address: String,
    _server: kit::Daemon,
    directory: tempfile::TempDir,
}

impl CueRegistry {
    /// It starts with the module `example.com/lib`, whose `greeting` is "hello".
    pub fn start() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let address = format!("127.0.0.1:{}", kit::free_port());
        let log = directory.path().join("log");
        let server =
            kit::Daemon::start(Command::new("cue").args(["mod", "registry", &address]), &log);
        until("the registry", || std::net::TcpStream::connect(&address).is_ok());
        let registry = Self { address, _server: server, directory };
        let library = [("lib.cue", "package lib\ngreeting: \"hello\"")];
        registry.publish("example.com/lib", "v0.1.0", "", &library);
        registry
    }

    /// `more` goes into the module file.
    pub fn publish(&self, path: &str, version: &str, more: &str, files: &[(&str, &str)]) {
        let module = self.directory.path().join(format!("{path}@{version}"));
        std::fs::create_dir_all(module.join("cue.mod")).unwrap();
        let header = format!(
            "module: \"{path}@v0\"\nlanguage: version: \"v0.16.0\"\nsource: kind: \"self\"\n{more}"
        );
        for (name, text) in files.iter().chain([&("cue.mod/module.cue", &*header)]) {
            std::fs::write(module.join(name), text).unwrap();
        }
        let mut cue = Command::new("cue");
        cue.args(["mod", "publish", version]).current_dir(module);
        kit::run(cue.env("CUE_REGISTRY", &self.address).env("HOME", self.directory.path()), "");
    }

    /// Returns the layer of a version that has the type `application/zip`.
    pub fn zip(&self, path: &str, version: &str) -> Vec<u8> {
        let get = |rest: String| {
            let url = format!("http://{}/v2/{path}/{rest}", self.address);
            kit::RUNTIME.block_on(async { reqwest::get(url).await?.bytes().await }).unwrap()
        };
        let manifest: Value = serde_json::from_slice(&get(format!("manifests/{version}"))).unwrap();
        let mut layers = manifest["layers"].as_array().unwrap().iter();
        let layer = layers.find(|layer| layer["mediaType"] == "application/zip").unwrap();
        get(format!("blobs/{}", layer["digest"].as_str().unwrap())).into()
    }
}
