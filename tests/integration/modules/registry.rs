//! Timoni modules that are fetched from a registry, and what a registry cannot do to us.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use axum::{Router, extract::Request, response::IntoResponse};
use base64::{Engine, prelude::*};
use http::StatusCode;
use sha2::{Digest, Sha256};

use super::{changed_module, timoni_module};
use crate::support::*;

const LAYER: &str = "application/vnd.timoni.content.v1.tar+gzip";

/// It has one repository, `team/shop`. With a `password`, it wants a token for the user `reader`.
#[derive(Clone, Default)]
struct Registry {
    content: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    password: Option<&'static str>,
}

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

impl Registry {
    fn routes(&self) -> Router {
        let registry = self.clone();
        Router::new().fallback(async move |request: Request| {
            let header = |name| {
                request.headers().get(name).and_then(|it| it.to_str().ok()).unwrap_or_default()
            };
            let Some(password) = registry.password else { return registry.find(&request) };
            let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("reader:{password}")));
            if request.uri() == "/token?scope=repository%3Ateam%2Fshop%3Apull&service=a%2Cb"
                && header("authorization") == basic
            {
                return r#"{"access_token": "granted"}"#.into_response();
            }
            if header("authorization") == "Bearer granted" {
                return registry.find(&request);
            }
            let challenge =
                format!(r#"Bearer realm="http://{}/token",service="a,b""#, header("host"));
            (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response()
        })
    }

    fn find(&self, request: &Request) -> axum::response::Response {
        let name = request.uri().path().strip_prefix("/v2/team/shop/").unwrap_or_default();
        self.content.lock().unwrap().get(name).cloned().ok_or(StatusCode::NOT_FOUND).into_response()
    }

    /// Returns the host too.
    fn serve(&self) -> (String, kit::Task) {
        let (url, task) = kit::serve(self.routes());
        (url.trim_start_matches("http://").to_owned(), task)
    }

    /// Stores two layers as `timoni mod push` does, under a manifest with `changes`.
    fn push(&self, version: &str, layers: &[Vec<u8>; 2], changes: &Value) -> Pushed {
        let describe = |layer: &Vec<u8>| json!({"mediaType": LAYER, "digest": digest(layer), "size": layer.len()});
        let config = json!({"mediaType": "application/vnd.timoni.config.v1+json", "digest": digest(b"{}"), "size": 2});
        let mut manifest = json!({"config": config, "layers": layers.each_ref().map(describe), "annotations": {"version": version}});
        kit::merge(&mut manifest, changes);
        let manifest = manifest.to_string().into_bytes();
        let pushed = Pushed {
            version: version.into(),
            digest: digest(&manifest),
            first_layer: layers[0].clone(),
        };
        let mut content = self.content.lock().unwrap();
        content
            .extend(layers.iter().map(|layer| (format!("blobs/{}", digest(layer)), layer.clone())));
        content.insert(format!("manifests/{}", pushed.digest), manifest);
        pushed
    }
}

struct Pushed {
    version: String,
    digest: String,
    first_layer: Vec<u8>,
}

fn layers(files: Vec<(String, String)>) -> [Vec<u8>; 2] {
    let (vendored, own): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|(name, _)| name.starts_with("cue.mod/"));
    [kit::pack(&vendored), kit::pack(&own)]
}

/// Sets the spec of `OCIRepository/module`, and returns its generation.
fn define(w: &World, host: &str, fields: &Value) -> Value {
    let mut spec = json!({"interval": "1h", "url": format!("oci://{host}/team/shop")});
    kit::merge(&mut spec, fields);
    let source = json!({"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "OCIRepository", "metadata": {"name": "module"}, "spec": spec});
    w.api.try_apply(&source).unwrap()["metadata"]["generation"].take()
}

/// Writes the status that source-controller would, whose artifact is the first layer. Returns the revision.
fn resolve(w: &World, generation: &Value, module: &Pushed) -> String {
    let revision = format!("{}@{}", module.version, module.digest);
    let (path, now) = ("/first-layer.tar.gz", jiff::Timestamp::now().to_string());
    w.flux.serve(path, Some(&module.first_layer));
    let metadata = json!({"org.opencontainers.image.version": module.version});
    let artifact = json!({"url": format!("{}{path}", w.flux.url), "path": path, "revision": revision, "digest": digest(&module.first_layer), "lastUpdateTime": now, "metadata": metadata});
    let ready = json!({"type": "Ready", "status": "True", "reason": "Succeeded", "message": "", "observedGeneration": generation, "lastTransitionTime": now});
    w.api.set_status("OCIRepository/module", json!({"artifact": artifact, "conditions": [ready]}));
    revision
}

fn world_with_instance(flags: &[&str]) -> World<'static> {
    let w = world_with(flags);
    w.instance(
        "app",
        json!({"timoni": {}, "sourceRef": {"kind": "OCIRepository", "name": "module"}}),
    );
    w
}

/// Returns the data of the module's ConfigMap, once the revision is applied.
#[track_caller]
fn applied(w: &World, revision: &str) -> Value {
    w.await_instance("app", |it| it["status"]["lastAppliedRevision"] == revision);
    w.api.object("ConfigMap/app")["data"].take()
}

#[test]
fn a_published_module_follows_its_manifest_although_the_artifact_stays_the_same() {
    let w = world_with_instance(&[]);
    let registry = Registry::default();
    let (host, _server) = registry.serve();
    let generation = define(&w, &host, &json!({}));
    // The last is pushed over its own tag.
    for (version, greeting) in [("1.0.0", "Hello"), ("1.1.0", "Hi"), ("1.1.0", "Hey")] {
        let module = registry.push(version, &layers(changed_module("Hello", greeting)), &json!({}));
        let data = applied(&w, &resolve(&w, &generation, &module));
        assert_eq!([&data["module"], &data["greeting"]], [version, greeting]);
    }
    assert_eq!(w.flux.downloads(), 1);
}

#[test]
fn nothing_is_fetched_for_a_spec_that_the_source_has_not_resolved() {
    let w = world_with_instance(&[]);
    let registry = Registry::default();
    let (host, _server) = registry.serve();
    let module = registry.push("1.0.0", &layers(timoni_module()), &json!({}));
    let before = define(&w, &host, &json!({}));
    let verifying = define(&w, &host, &json!({"verify": {"provider": "cosign"}}));
    resolve(&w, &before, &module);
    w.failed("app", "ArtifactFailed", "has not resolved its present spec");
    applied(&w, &resolve(&w, &verifying, &module));
}

#[test]
fn a_login_comes_from_the_sources_secret_or_its_service_account() {
    let w = world_with_instance(&[]);
    let registry = Registry { password: Some("right-password"), ..Registry::default() };
    let (host, _server) = registry.serve();
    let store_login = |password| {
        let docker = json!({"auths": {&host: {"username": "reader", "password": password}}});
        w.api.apply(&secret("login", &json!({".dockerconfigjson": docker.to_string()})));
    };
    let module = registry.push("1.0.0", &layers(timoni_module()), &json!({}));
    let revision =
        resolve(&w, &define(&w, &host, &json!({"secretRef": {"name": "login"}})), &module);
    w.failed("app", "ArtifactFailed", "needs Secret/$NS/login, which is not found");
    store_login("wrong-password");
    assert!(!w.failed("app", "ArtifactFailed", "answered 401").contains("wrong-password"));
    store_login("right-password");
    applied(&w, &revision);

    w.api.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: puller}, imagePullSecrets: [{name: login}]}");
    let module = registry.push("2.0.0", &layers(timoni_module()), &json!({}));
    applied(
        &w,
        &resolve(&w, &define(&w, &host, &json!({"serviceAccountName": "puller"})), &module),
    );
}

#[test]
fn the_sources_certificates_and_proxy_are_used() {
    let w = world_with_instance(&[]);
    let registry = Registry::default();
    let [(secure, _one), (mutual, _two)] = [false, true].map(|is_mutual| {
        let port = kit::free_port();
        (format!("127.0.0.1:{port}"), kit::serve_tls(w.plane, port, is_mutual, registry.routes()))
    });
    let (proxy, _three) = registry.serve();
    let Plane { certificate, key, .. } = w.plane;
    w.api.apply(&secret("ca", &json!({"ca.crt": certificate})));
    w.api.apply(&secret(
        "client",
        &json!({"ca.crt": certificate, "tls.crt": certificate, "tls.key": key}),
    ));
    w.api.apply(&secret("proxy", &json!({"address": format!("http://{proxy}")})));
    let unreachable = format!("127.0.0.1:{}", kit::free_port());
    for (version, host, fields, refusal) in [
        ("1", &secure, json!({}), Some("certificate")),
        ("2", &secure, json!({"certSecretRef": {"name": "ca"}}), None),
        ("3", &secure, json!({"insecure": true}), None),
        ("4", &mutual, json!({"certSecretRef": {"name": "ca"}}), Some("cannot download https://")),
        ("5", &mutual, json!({"certSecretRef": {"name": "client"}}), None),
        ("6", &unreachable, json!({"proxySecretRef": {"name": "proxy"}}), None),
        ("7", &secure, json!({"provider": "aws"}), Some("has the provider aws")),
    ] {
        let module = registry.push(version, &layers(timoni_module()), &json!({}));
        let revision = resolve(&w, &define(&w, host, &fields), &module);
        match refusal {
            Some(cause) => drop(w.failed("app", "ArtifactFailed", cause)),
            None => assert_eq!(applied(&w, &revision)["module"], version),
        }
    }
}

#[test]
fn a_whole_module_in_a_flux_artifact_needs_no_registry() {
    let w = world_with_instance(&[]);
    let module = Pushed {
        version: "1.0.0".into(),
        digest: digest(b""),
        first_layer: kit::pack(&timoni_module()),
    };
    let generation =
        define(&w, &format!("127.0.0.1:{}", kit::free_port()), &json!({"provider": "gcp"}));
    assert_eq!(applied(&w, &resolve(&w, &generation, &module))["module"], "1.0.0");
}

#[test]
fn whatever_is_wrong_with_a_module_is_refused_by_name() {
    let w = world_with_instance(&["--artifact-size-limit=20Ki", "--artifact-unpacked-limit=100Ki"]);
    let registry = Registry::default();
    let (host, _server) = registry.serve();
    let generation = define(&w, &host, &json!({}));
    let good = layers(timoni_module());
    let with = |layer: Vec<u8>| [good[0].clone(), layer];
    let only = |digest: String, size| json!({"layers": [{"mediaType": LAYER, "digest": digest, "size": size}]});
    let noise: Vec<_> = std::iter::repeat_with(|| fastrand::u8(..)).take(30_000).collect();
    for (layers, changes, cause) in [
        (good.clone(), json!({"config": {"mediaType": "other"}}), "has the type \"other\""),
        (good.clone(), json!({"layers": []}), "has 0 layers"),
        (good.clone(), json!({"layers": null}), "is not that of one OCI artifact"),
        (good.clone(), json!({"padding": " ".repeat(5 << 20)}), "is larger than 4Mi"),
        (good.clone(), only("../../token".into(), 1), "has the malformed digest"),
        (good.clone(), only(digest(b"absent"), 1), "answered 404"),
        (good.clone(), only(digest(&good[1]), 1), "gives a layer less than its size"),
        (with(kit::pack(&[("noise", noise)])), json!({}), "--artifact-size-limit"),
        (with(kit::pack(&[("zeros", vec![0; 200_000])])), json!({}), "--artifact-unpacked-limit"),
        (with(kit::pack(&[("cue.mod", "")])), json!({}), "is both a file and a directory"),
    ] {
        resolve(&w, &generation, &registry.push("1.0.0", &layers, &changes));
        w.failed("app", "ArtifactFailed", cause);
    }
    let module = registry.push("2.0.0", &good, &json!({}));
    let swapped = [
        (format!("manifests/{}", module.digest), &module.digest),
        (format!("blobs/{}", digest(&good[1])), &digest(&good[1])),
    ];
    for (name, expected) in swapped {
        registry.push("2.0.0", &good, &json!({}));
        registry.content.lock().unwrap().insert(name, b"{}".into());
        resolve(&w, &generation, &module);
        w.failed("app", "ArtifactFailed", &format!("expected {expected}"));
    }
    assert!(w.api.names("ConfigMap").is_empty());
}
