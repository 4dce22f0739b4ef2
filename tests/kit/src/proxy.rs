//! Stands between a controller and the API server, to see its requests and to spoil some.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::State,
    response::Response,
};

use tokio::sync::watch::Sender;

use crate::{Plane, RUNTIME, Task, serve, until};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path includes the query.
    pub path: String,
}

impl Request {
    pub fn is_watch(&self) -> bool {
        self.path.contains("watch=true")
    }

    pub fn is_write(&self) -> bool {
        self.method != "GET" && !self.path.contains("dryRun")
    }
}

pub enum Fault {
    /// Answers with this status, and passes nothing on.
    Refuse(u16),
    /// Answers 429 with a `Retry-After` of so many seconds.
    Throttle(u32),
    /// Passes the request on, and answers that it failed.
    LoseAnswer,
    Hang,
    /// Holds back each part of the answer.
    Delay(Duration),
    /// Breaks off the answer before its first byte of content.
    CutOff,
    /// Passes the request on once the gate is open, even if its sender has gone by then.
    Hold(Gate),
    /// Does the same, and answers at once that it has timed out.
    Late(Gate),
    /// Puts a letter before each resourceVersion of the answer, and takes it from the request.
    OpaqueVersions,
    /// Replaces the first text with the second in the answer.
    Rewrite(&'static str, &'static str),
}

/// Holds requests back until the test opens it.
#[derive(Clone, Default)]
pub struct Gate {
    is_open: Sender<bool>,
    /// These requests have not been answered by the API server yet.
    held: Sender<usize>,
}

impl Gate {
    #[track_caller]
    pub fn await_request(&self) {
        until("a request at the gate", || *self.held.borrow() > 0);
    }

    /// Returns when the requests that were held have reached the API server.
    #[track_caller]
    pub fn open(&self) {
        self.is_open.send_replace(true);
        until("the held requests to be answered", || *self.held.borrow() == 0);
    }

    fn pass(
        &self,
        request: reqwest::RequestBuilder,
    ) -> tokio::task::JoinHandle<reqwest::Result<reqwest::Response>> {
        let gate = self.clone();
        gate.held.send_modify(|held| *held += 1);
        RUNTIME.spawn(async move {
            drop(gate.is_open.subscribe().wait_for(|is_open| *is_open).await);
            let answer = request.send().await;
            gate.held.send_modify(|held| *held -= 1);
            answer
        })
    }
}

type Rule = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;

pub struct Proxy {
    pub url: String,
    state: Arc<Shared>,
    _server: Task,
}

struct Shared {
    http: reqwest::Client,
    upstream: String,
    requests: Mutex<Vec<Request>>,
    rule: Mutex<Rule>,
}

impl Proxy {
    pub fn start(plane: &Plane) -> Self {
        let state = Arc::new(Shared {
            http: plane.http(),
            upstream: plane.url.clone(),
            requests: Mutex::default(),
            rule: Mutex::new(Box::new(|_| None)),
        });
        let (url, server) = serve(Router::new().fallback(forward).with_state(Arc::clone(&state)));
        Self { url, state, _server: server }
    }

    pub fn spoil(&self, rule: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        *self.state.rule.lock().unwrap() = Box::new(rule);
    }

    pub fn heal(&self) {
        self.spoil(|_| None);
    }

    /// Returns the requests since the last call, other than watches.
    pub fn take(&self) -> Vec<Request> {
        self.state
            .requests
            .lock()
            .unwrap()
            .drain(..)
            .filter(|request| !request.is_watch())
            .collect()
    }
}

async fn forward(State(state): State<Arc<Shared>>, request: axum::extract::Request) -> Response {
    let refuse = |status: u16| {
        Response::builder().status(status).body("spoilt by the test's proxy".into()).unwrap()
    };
    let (mut head, body) = request.into_parts();
    let seen = Request { method: head.method.to_string(), path: head.uri.to_string() };
    state.requests.lock().unwrap().push(seen.clone());
    let fault = state.rule.lock().unwrap()(&seen);
    let delay = match fault {
        Some(Fault::Refuse(status)) => return refuse(status),
        Some(Fault::Throttle(seconds)) => {
            let mut response = refuse(429);
            response.headers_mut().insert("Retry-After", seconds.into());
            return response;
        }
        Some(Fault::Hang) => std::future::pending().await,
        Some(Fault::Delay(delay)) => Some(delay),
        _ => None,
    };
    let is_opaque = matches!(fault, Some(Fault::OpaqueVersions));
    let rewrite = match fault {
        Some(Fault::OpaqueVersions) => Some((VERSION, OPAQUE_VERSION)),
        Some(Fault::Rewrite(from, to)) => Some((from, to)),
        _ => None,
    };
    let is_cut_off = matches!(fault, Some(Fault::CutOff));
    head.headers.remove("host");
    head.headers.remove("content-length");
    let Ok(mut body) = axum::body::to_bytes(body, usize::MAX).await else { return refuse(400) };
    let mut url = format!("{}{}", state.upstream, seen.path);
    if is_opaque {
        url = url.replace("resourceVersion=x", "resourceVersion=");
        body = replace(&body, OPAQUE_VERSION, VERSION);
    }
    let request = state.http.request(head.method, url).headers(head.headers).body(body);
    let sent = match &fault {
        Some(Fault::Hold(gate)) => gate.pass(request).await.unwrap(),
        Some(Fault::Late(gate)) => {
            drop(gate.pass(request));
            return refuse(504);
        }
        _ => request.send().await,
    };
    let answer = match sent {
        Ok(answer) if !matches!(fault, Some(Fault::LoseAnswer)) => answer,
        _ => return refuse(502),
    };
    let mut response =
        Response::builder().status(answer.status()).header("Content-Type", "application/json");
    for warning in answer.headers().get_all("Warning") {
        response = response.header("Warning", warning);
    }
    let parts = futures::stream::try_unfold(answer, move |mut answer| async move {
        let part = answer.chunk().await.map_err(std::io::Error::other)?;
        if is_cut_off {
            return Err(std::io::Error::other("cut off"));
        }
        if let Some(delay) = delay {
            tokio::time::sleep(delay).await;
        }
        let part = part.map(|part| match rewrite {
            Some((from, to)) => replace(&part, from, to),
            None => part,
        });
        Ok(part.map(|part| (part, answer)))
    });
    response.body(Body::from_stream(parts)).unwrap()
}

const VERSION: &str = r#""resourceVersion":""#;
const OPAQUE_VERSION: &str = r#""resourceVersion":"x"#;

fn replace(bytes: &[u8], from: &str, to: &str) -> Bytes {
    String::from_utf8_lossy(bytes).replace(from, to).into()
}
