//! Passes TCP connections on, until it lets them go silent, as a failed load balancer does.

use std::sync::Arc;

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::Notify,
    task::JoinSet,
};

use crate::{RUNTIME, Task};

pub struct Relay {
    pub url: String,
    silenced: Arc<Notify>,
    _server: Task,
}

impl Relay {
    pub fn start(upstream_url: &str) -> Self {
        let (scheme, upstream) = upstream_url.split_once("://").unwrap();
        let upstream = upstream.to_owned();
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let silenced = Arc::new(Notify::new());
        let signal = Arc::clone(&silenced);
        let server = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((mut client, _)) = listener.accept().await {
                let mut server = TcpStream::connect(&upstream).await.unwrap();
                let silenced = Arc::clone(&signal).notified_owned();
                connections.spawn(async move {
                    tokio::select! {
                        biased;
                        () = silenced => std::future::pending().await,
                        _ = copy_bidirectional(&mut client, &mut server) => {}
                    }
                });
            }
        });
        Self { url, silenced, _server: Task(server) }
    }

    /// The connections that are open now stay open, and pass nothing more. New ones work.
    pub fn silence(&self) {
        self.silenced.notify_waiters();
    }
}
