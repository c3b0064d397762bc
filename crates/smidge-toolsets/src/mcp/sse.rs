//! The HTTP+SSE transport of 2024, which `rmcp` no longer has, as the lines of the stdio transport.

use std::future::ready;

use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Client, Response, Url};
use smidge_model::http::root_cause;
use smidge_model::sse;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};

use super::link::{BUFFER_BYTES, Received};

/// The stream of lines, and the work that carries them both ways until the connection fails.
pub(super) async fn open(
    client: Client,
    url: Url,
    received: Received,
) -> Result<(DuplexStream, impl Future<Output = ()> + Send), String> {
    let response = client.get(url.clone()).header(ACCEPT, "text/event-stream").send().await;
    let response = response.and_then(Response::error_for_status).map_err(|it| root_cause(&it))?;
    let bytes = (response.bytes_stream())
        .take_while(move |chunk| ready(chunk.as_ref().is_ok_and(|it| received.admits(it.len()))));
    let events = sse::events(bytes.map_err(std::io::Error::other));
    let mut events = Box::pin(events.try_filter(|event| ready(!event.data.is_empty())));

    let first = events.next().await.and_then(Result::ok).filter(|it| it.name == "endpoint");
    let endpoint = first.and_then(|event| url.join(event.data.trim()).ok());
    // Our headers go with each message, and are for this server alone.
    let endpoint = (endpoint.filter(|endpoint| endpoint.origin() == url.origin()))
        .ok_or("its stream does not begin with an endpoint on the same server")?;

    let (ours, theirs) = tokio::io::duplex(BUFFER_BYTES);
    let (outgoing, mut incoming) = tokio::io::split(theirs);
    let receive = async move {
        while let Some(Ok(event)) = events.next().await {
            let line = event.data.replace('\n', " ") + "\n";
            let is_message = ["", "message"].contains(&event.name.as_str());
            if is_message && incoming.write_all(line.as_bytes()).await.is_err() {
                break;
            }
        }
    };
    let send = async move {
        let mut lines = BufReader::new(outgoing).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            let post = client.post(endpoint.clone()).header(CONTENT_TYPE, "application/json");
            if post.body(line).send().await.and_then(Response::error_for_status).is_err() {
                break;
            }
        }
    };
    Ok((ours, async move {
        tokio::select! {
            () = receive => {}
            () = send => {}
        }
    }))
}
