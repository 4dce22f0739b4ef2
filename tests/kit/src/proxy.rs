//! Stands between a controller and the API server, to see its requests and to spoil some.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{Router, body::Body, extract::State, response::Response};

use crate::{Plane, Task, serve};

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
    /// Passes the request on, and answers that it failed.
    LoseAnswer,
    Hang,
    /// Holds back each part of the answer.
    Delay(Duration),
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
        Some(Fault::Hang) => std::future::pending().await,
        Some(Fault::Delay(delay)) => Some(delay),
        _ => None,
    };
    head.headers.remove("host");
    let Ok(body) = axum::body::to_bytes(body, usize::MAX).await else { return refuse(400) };
    let sent = state
        .http
        .request(head.method, format!("{}{}", state.upstream, seen.path))
        .headers(head.headers)
        .body(body)
        .send()
        .await;
    let answer = match sent {
        Ok(answer) if !matches!(fault, Some(Fault::LoseAnswer)) => answer,
        _ => return refuse(502),
    };
    let response =
        Response::builder().status(answer.status()).header("Content-Type", "application/json");
    let parts = futures::stream::try_unfold(answer, move |mut answer| async move {
        let part = answer.chunk().await?;
        if let Some(delay) = delay {
            tokio::time::sleep(delay).await;
        }
        Ok::<_, reqwest::Error>(part.map(|part| (part, answer)))
    });
    response.body(Body::from_stream(parts)).unwrap()
}
