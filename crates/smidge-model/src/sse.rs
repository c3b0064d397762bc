//! Reads server-sent events. Of the crates for this, `eventsource-stream` panics at a BOM, and
//! `sse-stream` fails at a field that it does not know.

use std::future::ready;
use std::io;

use futures_util::{Stream, TryStreamExt};
use tokio_util::bytes::Bytes;
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::io::StreamReader;

#[derive(Default)]
pub struct Event {
    /// Empty if the server gave none.
    pub name: String,
    /// Each of its lines ends in a newline.
    pub data: String,
}

pub fn events(
    chunks: impl Stream<Item = io::Result<Bytes>>,
) -> impl Stream<Item = Result<Event, LinesCodecError>> {
    let mut event = Event::default();
    lines(chunks).try_filter_map(move |line| {
        match line.split_once(':') {
            Some(("event", name)) => name.trim().clone_into(&mut event.name),
            Some(("data", more)) => event.data.extend([more, "\n"]),
            _ => {}
        }
        ready(Ok(line.is_empty().then(|| std::mem::take(&mut event))))
    })
}

pub(crate) fn lines(
    chunks: impl Stream<Item = io::Result<Bytes>>,
) -> impl Stream<Item = Result<String, LinesCodecError>> {
    let lines = FramedRead::new(StreamReader::new(chunks), LinesCodec::new());
    lines.map_ok(|line| line.trim_start_matches('\u{feff}').to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_event_has_its_name_and_data_however_it_arrives() {
        let text = "\u{feff}event: endpoint\r\ndata:/a\r\n\r\n: hi\nodd: 1\ndata:b\ndata:c\n\n";
        let bytes = futures_util::stream::iter(text.bytes().map(|byte| Ok(vec![byte].into())));
        let read: Vec<_> =
            events(bytes).map_ok(|it| it.name + &it.data).try_collect().await.unwrap();
        assert_eq!(read, ["endpoint/a\n", "b\nc\n"]);
    }
}
