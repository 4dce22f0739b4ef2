//! A client that stops reading a server which never stops talking. A tenant chooses the server.

use futures::StreamExt;
use http_body_util::{BodyExt, StreamBody};
use kube::{Client, client::Body};

/// For one answer, or one event of a watch.
const LARGEST: usize = 64 << 20;

pub fn metered(client: Client) -> Client {
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let (client, is_watch) = (
            client.clone(),
            request.uri().query().is_some_and(|query| query.contains("watch=true")),
        );
        async move {
            let response = client.send(request).await?;
            let (is_stream, mut size) = (is_watch && response.status().is_success(), 0);
            Ok::<_, kube::Error>(response.map(|body| {
                StreamBody::new(http_body_util::BodyStream::new(body).map(move |frame| {
                    let frame = frame?;
                    let data = frame.data_ref().map_or(&[][..], |data| data);
                    size = if is_stream && data.contains(&b'\n') { 0 } else { size + data.len() };
                    if size > LARGEST {
                        Err(kube::Error::Service("its answer is larger than 64Mi".into()))
                    } else {
                        Ok(frame)
                    }
                }))
                .boxed_unsync()
            }))
        }
    });
    Client::new(service, "default")
}
