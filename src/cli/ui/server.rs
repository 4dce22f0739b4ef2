//! Listens on loopback, and answers each request.

use std::{net::Ipv4Addr, sync::Arc};

use axum::{
    Extension, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Request, State},
    middleware::{self, Next},
    response::{AppendHeaders, IntoResponse, Redirect, Response},
    routing::get,
    serve::ListenerExt,
};
use http::{
    HeaderMap, StatusCode, Uri,
    header::{ACCEPT, CONTENT_TYPE},
};
use tokio::net::TcpListener;

use super::{
    App, Options,
    address::{Address, BadAddress, InstanceView},
    guard::{HEADERS, Token},
    live, pages,
};
use crate::cli::{Result, kube::Kube};

/// The longest text that a form takes is the reason of a suspension.
const LARGEST_FORM: usize = 16 << 10;

const STYLE: &str = concat!(
    include_str!("assets/style/base.css"),
    include_str!("assets/style/parts.css"),
    include_str!("assets/style/frame.css"),
    include_str!("assets/style/fleet.css"),
    include_str!("assets/style/instance.css"),
    include_str!("assets/style/diff.css"),
    include_str!("assets/style/policies.css"),
    include_str!("assets/style/narrow.css"),
);

const ASSETS: [(&str, &str, &str); 3] = [
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
    ("live.js", "text/javascript; charset=utf-8", include_str!("assets/live.js")),
    ("style.css", "text/css; charset=utf-8", STYLE),
];

pub struct Server {
    listener: TcpListener,
    port: u16,
    token: Token,
}

/// A request's path below the token.
#[derive(Clone)]
struct Path(String);

impl Server {
    /// Port 0 is any free one.
    pub async fn bind(port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(|error| {
            format!("cannot listen on port {port}: {error}; choose another, or leave --port out")
        })?;
        Ok(Self { port: listener.local_addr()?.port(), listener, token: Token::generate()? })
    }

    pub fn url(&self) -> String {
        format!("http://{}:{}{}", Ipv4Addr::LOCALHOST, self.port, self.token.base())
    }

    pub async fn serve(self, kube: Kube, options: Options) -> Result<()> {
        let app = Arc::new(App::start(kube, options, self.token.base()));
        let routes = Router::new()
            .fallback(get(show).post(act))
            .layer(DefaultBodyLimit::max(LARGEST_FORM))
            .layer(middleware::from_fn_with_state(Arc::new(self.token), guard))
            .with_state(app);
        let listener = self.listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        Ok(axum::serve(listener, routes).await?)
    }
}

async fn guard(State(token): State<Arc<Token>>, mut request: Request, next: Next) -> Response {
    let response = match token.admit(request.method(), request.uri().path(), request.headers()) {
        Ok(path) => {
            let path = Path(path.to_owned());
            request.extensions_mut().insert(path);
            next.run(request).await
        }
        // Our pages all hold the token, so this one is plain text.
        Err(refusal) => (StatusCode::FORBIDDEN, refusal.to_string()).into_response(),
    };
    (AppendHeaders(HEADERS), response).into_response()
}

async fn show(
    State(app): State<Arc<App>>,
    Extension(Path(path)): Extension<Path>,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    if let Some((_, content_type, content)) = ASSETS.into_iter().find(|(name, ..)| *name == path) {
        return ([(CONTENT_TYPE, content_type)], content).into_response();
    }
    let is_stream = headers.get(ACCEPT).is_some_and(|accept| accept == "text/event-stream");
    match Address::parse(&path, uri.query().unwrap_or_default().as_bytes()) {
        Ok(address) if is_stream => live::updates(app, address).into_response(),
        Ok(address) => live::first(app, address).await.into_response(),
        Err(error) => pages::bad_address(&error).in_site(&app.site, None).into_response(),
    }
}

/// An action is posted to the address of its confirmation, with the form in place of the query.
async fn act(
    State(app): State<Arc<App>>,
    Extension(Path(path)): Extension<Path>,
    form: Bytes,
) -> Response {
    let refusal = match Address::parse(&path, &form) {
        _ if app.site.is_read_only => pages::read_only(),
        Ok(Address::Instance(name, InstanceView::Confirm(action)))
            if !app.reader.fleet().instances.hides(&name.namespace) =>
        {
            let run = app.runs.start(name.clone(), action);
            let result = InstanceView::Overview { run: Some(run), shows_all: false }.of(&name);
            return Redirect::to(&format!("{}{result}", app.site.base)).into_response();
        }
        Ok(_) => pages::bad_address(&BadAddress::NoSuchPage),
        Err(error) => pages::bad_address(&error),
    };
    refusal.in_site(&app.site, None).into_response()
}
