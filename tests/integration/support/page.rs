//! Serves the web page for a test's namespace, and asks it as a browser or another program would.

use kit::{Browser, RUNTIME, Ui, World, browser::SharedBrowser};

use super::CLI;

pub fn serve_page(w: &World, flags: &[&str]) -> Ui {
    let flags = [&["-n", &w.api.namespace], flags].concat();
    Ui::start(CLI, &w.plane.kubeconfig(&w.plane.admin_token), &flags)
}

/// Returns a browser that shows this page, in whose path `$NS` stands for the namespace.
pub fn open_page(w: &World, path: &str) -> (Ui, SharedBrowser) {
    let (ui, browser) = (serve_page(w, &[]), Browser::shared());
    browser.open(&ui.at(&w.expand(path)));
    (ui, browser)
}

pub struct PageAnswer {
    pub status: u16,
    pub headers: http::HeaderMap,
    pub text: String,
}

/// With a form, it is a POST. No redirect is followed.
pub fn request_page(url: &str, headers: &[(&str, &str)], form: Option<&str>) -> PageAnswer {
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let client = client.build().unwrap();
    let request = form.map_or(client.get(url), |form| client.post(url).body(form.to_owned()));
    let request =
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    RUNTIME.block_on(async {
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        PageAnswer { status, headers, text: response.text().await.unwrap() }
    })
}

/// Posts a form as the page itself does.
pub fn post_form(ui: &Ui, path: &str, form: &str) -> PageAnswer {
    let origin = reqwest::Url::parse(&ui.url).unwrap().origin().ascii_serialization();
    request_page(&ui.at(path), &[("origin", &origin)], Some(form))
}

/// Waits until the HTML of a page has this text, and returns all of it.
#[track_caller]
pub fn await_page(ui: &Ui, path: &str, text: &str) -> PageAnswer {
    kit::eventually(text, || {
        Some(request_page(&ui.at(path), &[], None)).filter(|it| it.text.contains(text))
    })
}
