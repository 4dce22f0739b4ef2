//! No other site can read or act, text stays text, and no Secret's value reaches the browser.

use axum::{Router, response::Html};

use crate::support::*;

const HOSTILE: &str =
    "</pre></title><img src=x onerror=window.hit=1><script>window.hit=1</script>\"'&amp;";

#[test]
fn hostile_text_stays_text_on_every_page_and_in_every_update() {
    let w = world_running(&[&config_map("a", "1")]);
    let (ui, browser) = open_page(&w, "instances/$NS/app");
    let check = |selector: &str| {
        browser.await_text(selector, &["<img src=x", "<script>window.hit=1"]);
        let intruders =
            "return [window.hit, document.querySelectorAll('main img, main script').length]";
        assert_eq!(browser.run(intruders), json!([null, 0]));
    };
    let publish = |text: &str| {
        let archive = kit::pack(&[("app.yaml", text)]);
        w.flux.publish(&w.api, "GitRepository/source", HOSTILE, &archive);
    };
    publish(&config_map("a", HOSTILE));
    check("#releases");
    w.publish(&[("app.cue", &format!("package app\nout: error({})", json!(HOSTILE)))]);
    w.instance("app", json!({"expressions": ["out"]}));
    check("#failing .message");
    check("#events");
    let search = format!(
        "?q={}",
        percent_encoding::utf8_percent_encode(HOSTILE, percent_encoding::NON_ALPHANUMERIC)
    );
    for (path, selector) in [
        ("instances/$NS/app", "#failing .message"),
        ("instances/$NS/app/diff?from=1&to=2", ".lines"),
        ("", ".why"),
        ("graph", ".node"),
        (&search.replace("?q", "?source"), ".chip"),
    ] {
        browser.open(&ui.at(&w.expand(path)));
        check(selector);
    }
    browser.open(&ui.at(&search));
    assert_eq!(browser.run("return document.querySelector('#words').value"), HOSTILE);
    // Even markup that had slipped through could not run.
    let slip = "const script = document.createElement('script'); script.text = 'window.hit = 1';
        document.body.append(script); return window.hit";
    assert_eq!(browser.run(slip), json!(null));
}

#[test]
fn another_site_can_neither_read_nor_act_even_if_it_knows_the_address() {
    let w = world_running(&[&config_map("a", "1")]);
    let (ui, browser) = open_page(&w, "");
    let suspend = ui.at(&w.expand("instances/$NS/app/suspend"));
    let form = format!("<form method=post action='{suspend}'><button>Win a prize</button></form>");
    let (site, _server) = kit::serve(Router::new().fallback(async move || Html(form)));
    browser.open(&site);
    let read = format!("return fetch('{}').then(answer => answer.text(), () => 'refused')", ui.url);
    assert_eq!(browser.run(&read), "refused");
    browser.click("Win a prize");
    browser.await_text("body", &["takes requests only from itself"]);
    assert_ne!(w.api.object("CueInstance/app")["spec"]["suspend"], true);
}

#[test]
fn a_request_needs_the_token_and_our_host_and_a_get_does_nothing() {
    let w = world_running(&[&config_map("a", "1")]);
    let (ui, another) = (serve_page(&w, &[]), serve_page(&w, &[]));
    let parts = |url: &str| url.splitn(4, '/').map(str::to_owned).collect::<Vec<_>>();
    let (host, token, other_token) =
        (&parts(&ui.url)[2], &parts(&ui.url)[3], &parts(&another.url)[3]);
    assert!(host.starts_with("127.0.0.1:") && token != other_token);
    let suspend = ui.at(&w.expand("instances/$NS/app/suspend"));
    let refused = [
        request_page(&format!("http://{host}/"), &[], None),
        request_page(&format!("http://{host}/style.css"), &[], None),
        request_page(&format!("http://{host}/{other_token}"), &[], None),
        request_page(&ui.url, &[("host", "site.example")], None),
        request_page(&suspend, &[], Some("")),
    ];
    for answer in &refused {
        assert_eq!(answer.status, 403);
        assert!(!answer.text.contains(token.trim_end_matches('/')) && !answer.text.contains("app"));
    }
    let confirmation = await_page(&ui, &w.expand("instances/$NS/app/suspend?reason=x"), "<form");
    for answer in refused.iter().chain([&confirmation]) {
        let policy = answer.headers["content-security-policy"].to_str().unwrap();
        assert_contains(policy, &["default-src 'none'", "frame-ancestors 'none'"]);
    }
    assert_ne!(w.api.object("CueInstance/app")["spec"]["suspend"], true);
}

const APP: &str = r#"package app
    values: password: string
    out: [
        {apiVersion: "v1", kind: "ConfigMap", metadata: name: "a", data: url: "db://u:\(values.password)@db"},
        {apiVersion: "v1", kind: "Secret", metadata: name: "s", stringData: pin: "declared-VERSION-hunter"},
        {apiVersion: "$NS.example/v1", kind: "Widget", metadata: name: "w"},
    ]"#;

/// Deploys [`APP`] with the secret values of this version.
fn deploy(w: &World, version: &str, fields: &Value) {
    w.api.apply(&secret("input", &json!({"password": format!("given-{version}-hunter")})));
    w.publish(&[("app.cue", &APP.replace("VERSION", version))]);
    let from = json!([{"kind": "Secret", "name": "input", "allKeys": true}]);
    let mut spec = json!({"expressions": ["out"], "valuesFrom": from});
    kit::merge(&mut spec, fields);
    w.instance("app", spec);
}

/// Has the Widget's operator quote both secret values.
fn complain(w: &World, version: &str) {
    let message = format!("given-{version}-hunter and declared-{version}-hunter are refused");
    let ready = json!({"type": "Ready", "status": "False", "message": message});
    w.api.set_status(&widget_at(w, "v1", "w"), json!({"conditions": [ready]}));
}

#[test]
fn no_page_holds_a_secret_value() {
    let w = world();
    install_crd(&w, &widget_crd(&["v1"]));
    for version in ["1", "2"] {
        deploy(&w, version, &json!({}));
        w.api.await_object("ConfigMap/a", |it| {
            it["data"]["url"].as_str().unwrap().contains(version)
        });
        w.ready("app");
    }
    complain(&w, "2");
    let approval = json!({"approval": {"required": "Always"}});
    deploy(&w, "2", &approval);
    let current = w.ready("app")["status"]["release"].take();
    deploy(&w, "3", &approval);
    await_plan(&w, "app", "ApprovalRequired");

    let ui = serve_page(&w, &[]);
    let earlier = current.as_u64().unwrap() - 1;
    let releases = w.api.object("CueInstance/app")["status"]["releases"].take();
    let digest = releases[1]["digest"].as_str().unwrap();
    for (view, masked) in [
        (String::new(), "*** and *** are refused"),
        (format!("/diff?to={current}"), "db://u:***@db"),
        (format!("/diff?from={earlier}&to={current}"), "***"),
        (format!("/rollback?to={earlier}&digest={digest}"), "***"),
        ("/plan".to_owned(), "***"),
    ] {
        let page = await_page(&ui, &w.expand(&format!("instances/$NS/app{view}")), masked).text;
        assert!(!page.contains("hunter"), "{page}");
    }
}

#[test]
fn without_a_stored_release_an_objects_own_words_are_left_out() {
    let w = world();
    install_crd(&w, &widget_crd(&["v1"]));
    deploy(&w, "1", &json!({"historyLimit": 0}));
    w.ready("app");
    complain(&w, "1");
    let page =
        await_page(&serve_page(&w, &[]), &w.expand("instances/$NS/app"), "may quote a Secret").text;
    assert!(!page.contains("hunter"), "{page}");
}
