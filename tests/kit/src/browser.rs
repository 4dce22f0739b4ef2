//! A headless Firefox, driven through geckodriver.

use std::{
    fs,
    path::Path,
    process::Command,
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{Daemon, ROOT, RUNTIME, eventually, free_port, until};

/// WebDriver names an element under this key.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

/// These stand for keys in what is typed.
pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

pub struct Browser {
    http: reqwest::Client,
    session: String,
    _driver: Daemon,
    _firefox: Daemon,
    _home: Daemon,
}

/// Keeps the other tests from the browser until it is dropped.
pub type SharedBrowser = MutexGuard<'static, Browser>;

impl Browser {
    /// Starting Firefox costs more than most tests, so they take turns with one.
    pub fn shared() -> SharedBrowser {
        static SHARED: LazyLock<Mutex<Browser>> = LazyLock::new(|| Browser::start().into());
        let browser = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        browser.open("about:blank");
        browser.set_size(1280, 900);
        browser
    }

    /// geckodriver only attaches to Firefox, since one that it had started would outlive a kill.
    pub fn start() -> Self {
        let tools = fs::canonicalize(format!("{ROOT}/.tools/browser"));
        let tools = tools.expect("Firefox is missing; use the Makefile, which installs it");
        let home = tempfile::tempdir().unwrap().keep();
        let removal = Daemon::remove_at_end(&home);
        let (port, marionette) = (free_port(), free_port());
        // Without DNS, Firefox can reach none of its own services.
        let preferences = format!(
            "user_pref('marionette.port', {marionette});\nuser_pref('network.dns.disabled', true);\n\
             user_pref('network.proxy.type', 0);\nuser_pref('dom.ipc.processPrelaunch.enabled', false);\n\
             user_pref('ui.useOverlayScrollbars', 1);\n"
        );
        fs::write(home.join("user.js"), preferences).unwrap();
        std::os::unix::fs::symlink(tools.join("fonts"), home.join(".fonts")).unwrap();
        let log = home.join("log");
        let mut firefox = Command::new(tools.join("bin/FirefoxApp/firefox"));
        firefox
            .args([
                "--headless",
                "--marionette",
                "--no-remote",
                "--remote-allow-system-access",
                "--profile",
            ])
            .arg(&home);
        firefox.env("HOME", &home).env("LD_LIBRARY_PATH", tools.join("lib"));
        let firefox = Daemon::start(&firefox, &log);
        until("Firefox", || std::net::TcpStream::connect(("127.0.0.1", marionette)).is_ok());
        let mut driver = Command::new(tools.join("bin/geckodriver"));
        driver.args([
            "--connect-existing".to_owned(),
            format!("--port={port}"),
            format!("--marionette-port={marionette}"),
        ]);
        let driver = Daemon::start(&driver, &log);
        until("geckodriver", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());

        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let session = format!("http://127.0.0.1:{port}/session");
        let mut browser =
            Self { http, session, _driver: driver, _firefox: firefox, _home: removal };
        let started = browser.post("", json!({"capabilities": {}})).unwrap();
        browser.session += &format!("/{}", started["sessionId"].as_str().unwrap());
        browser.set_size(1280, 900);
        browser
    }

    fn send(&self, request: reqwest::RequestBuilder) -> Result<Value, Value> {
        RUNTIME.block_on(async {
            let response = request.send().await.unwrap();
            let is_success = response.status().is_success();
            let value = response.json::<Value>().await.unwrap()["value"].take();
            if is_success { Ok(value) } else { Err(value) }
        })
    }

    fn post(&self, command: &str, body: Value) -> Result<Value, Value> {
        self.send(self.http.post(format!("{}{command}", self.session)).json(&body))
    }

    /// Returns once the page has loaded.
    #[track_caller]
    pub fn open(&self, url: &str) {
        self.post("/url", json!({"url": url})).unwrap();
    }

    /// Runs the body of a function in the page, and returns its result. A promise is awaited.
    #[track_caller]
    pub fn run(&self, script: &str) -> Value {
        self.post("/execute/sync", json!({"script": script, "args": []})).unwrap()
    }

    /// Runs a script in Firefox's own window, which can do what a page cannot.
    fn run_in_window(&self, script: &str) {
        self.post("/moz/context", json!({"context": "chrome"})).unwrap();
        self.run(script);
        self.post("/moz/context", json!({"context": "content"})).unwrap();
    }

    /// Sizes the page and not the window, which cannot be as narrow as a phone.
    pub fn set_size(&self, width: u32, height: u32) {
        self.run_in_window(&format!(
            "const [width, height] = ['{width}px', '{height}px'];
             Object.assign(gBrowser.selectedBrowser.style, {{minWidth: width, maxWidth: width, minHeight: height, maxHeight: height}});"
        ));
        until("the new size", || {
            self.run("return [innerWidth, innerHeight]") == json!([width, height])
        });
    }

    pub fn set_dark(&self, is_dark: bool) {
        let preference = "layout.css.prefers-color-scheme.content-override";
        self.run_in_window(&format!(
            "Services.prefs.setIntPref('{preference}', {})",
            u8::from(!is_dark)
        ));
        until("the theme", || {
            self.run("return matchMedia('(prefers-color-scheme: dark)').matches") == is_dark
        });
    }

    /// Returns what a user sees of each element that the CSS selector finds.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let script =
            "return [...document.querySelectorAll(arguments[0])].filter(it => it.checkVisibility())
            .map(it => it.innerText ?? it.textContent)";
        let texts = self.post("/execute/sync", json!({"script": script, "args": [selector]}));
        // A page that is being left has none.
        texts.ok().and_then(|texts| serde_json::from_value(texts).ok()).unwrap_or_default()
    }

    /// Waits until an element shows all the parts, and returns its whole text.
    #[track_caller]
    pub fn await_text(&self, selector: &str, parts: &[&str]) -> String {
        let _explain = ShowOnPanic(self);
        eventually(&format!("{parts:?} in {selector}"), || {
            self.texts(selector)
                .into_iter()
                .find(|text| parts.iter().all(|part| text.contains(part)))
        })
    }

    #[track_caller]
    pub fn await_none(&self, selector: &str) {
        let _explain = ShowOnPanic(self);
        until(&format!("{selector} to go"), || self.texts(selector).is_empty());
    }

    /// Clicks the first link, button or label with this text, once there is one.
    #[track_caller]
    pub fn click(&self, text: &str) {
        let path = format!(
            "(//*[local-name() = 'a'] | //button | //label)[contains(normalize-space(), \"{text}\")]"
        );
        self.use_element(("xpath", &path), "click", json!({}));
    }

    #[track_caller]
    pub fn click_on(&self, selector: &str) {
        self.use_element(("css selector", selector), "click", json!({}));
    }

    #[track_caller]
    pub fn type_into(&self, selector: &str, text: &str) {
        self.use_element(("css selector", selector), "value", json!({"text": text}));
    }

    /// An update may replace the element between finding and using it, and then it is found again.
    #[track_caller]
    fn use_element(&self, (using, value): (&str, &str), command: &str, body: Value) {
        let _explain = ShowOnPanic(self);
        eventually(value, || {
            let element = self.post("/element", json!({"using": using, "value": value})).ok()?;
            self.post(&format!("/element/{}/{command}", element[ELEMENT].as_str()?), body.clone())
                .ok()
        });
    }

    /// Presses a key wherever the focus is.
    pub fn press(&self, key: &str) {
        let actions = ["keyDown", "keyUp"].map(|action| json!({"type": action, "value": key}));
        self.post(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": actions}]}),
        )
        .unwrap();
    }

    /// Saves a PNG of the whole page.
    pub fn screenshot(&self, file: &Path) {
        let png =
            self.send(self.http.get(format!("{}/moz/screenshot/full", self.session))).unwrap();
        fs::write(file, BASE64_STANDARD.decode(png.as_str().unwrap()).unwrap()).unwrap();
    }
}

struct ShowOnPanic<'a>(&'a Browser);

impl Drop for ShowOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the page shows:\n{}", self.0.texts("body").concat());
        }
    }
}
