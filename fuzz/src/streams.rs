//! Replies that arrive in pieces, from a server of our own on loopback. The input is a provider and
//! the body of its answer, or else the pieces of one text.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;

use bstr::ByteSlice;
use serde_json::{Value, json};
use smidge_model::{Endpoint, Finish, Model, Providers, Request};
use smidge_protocol::{Message, Reply};

use crate::calls::{RUNTIME, answer, request};
use crate::{SEPARATOR, Target, parts, seeds};

pub(crate) const TARGET: Target =
    Target { name: "streams", check, seeds, source: "smidge-model/src/remote" };

const PROVIDERS: [&str; 8] =
    ["anthropic", "cohere", "gemini", "mistral", "ollama", "openai", "openrouter", "responses"];

/// The whole HTTP response to the next request for a reply.
static RESPONSE: Mutex<Vec<u8>> = Mutex::new(Vec::new());

static MODELS: LazyLock<HashMap<&[u8], Arc<dyn Model>>> = LazyLock::new(|| {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let base_url = Some(format!("http://{}", listener.local_addr().unwrap()));
    thread::spawn(move || {
        listener.incoming().flatten().for_each(|stream| drop(thread::spawn(|| serve(stream))));
    });
    let open = |provider: &'static str| {
        let endpoint = Endpoint { base_url: base_url.clone(), retries: 0, ..Endpoint::new("m") };
        (
            provider.as_bytes(),
            RUNTIME.block_on(Providers::builtin().open(provider, endpoint)).unwrap(),
        )
    };
    PROVIDERS.map(open).into()
});

fn seeds() -> Vec<String> {
    let stream = |provider: &str| {
        let file = seeds::files(&format!("smidge-model/tests/providers/fixtures/{provider}.json"));
        let fixture: Value = serde_json::from_str(&file[0]).unwrap();
        let frames = fixture["stream"].as_array().unwrap().iter().map(|frame| match frame {
            _ if provider == "ollama" => format!("{frame}\n"),
            Value::String(raw) => format!("data: {raw}\n\n"),
            _ => format!("data: {frame}\n\n"),
        });
        [provider, SEPARATOR, &frames.collect::<String>()].concat()
    };
    let pieces = ["{\"path\"", ": \"a", "\n", "\nEN", "D\"}"].join(SEPARATOR);
    PROVIDERS.map(stream).into_iter().chain([pieces]).collect()
}

fn check(input: &[u8]) {
    let [provider, body] = parts(input);
    let Some(model) = MODELS.get(provider) else { return check_pieces(&input.to_str_lossy()) };
    let whole = streamed(model, request(), body, usize::MAX);

    // This time the reply is in the history, and the body comes in several chunks.
    let mut next = request();
    next.messages.extend(whole.clone().map(|(reply, _)| Message::Assistant(reply)));
    let plain = |(reply, finish)| (Reply { native: None, ..reply }, finish);
    assert_eq!(streamed(model, next, body, body.len() / 5 + 1).map(plain), whole.map(plain));
}

/// Text and arguments are the same wherever they are divided, also within a stop.
fn check_pieces(text: &str) {
    let reply = |pieces: Vec<&str>| {
        let call = |function| json!({ "tool_calls": [{ "function": function }] });
        let deltas = std::iter::once(call(json!({ "name": "read" })))
            .chain(pieces.iter().map(|piece| call(json!({ "arguments": piece }))))
            .chain(pieces.iter().map(|piece| json!({ "content": piece })));
        let choices = deltas.map(|delta| json!({ "delta": delta }));
        let choices = choices.chain([json!({ "finish_reason": "stop" })]);
        let body: String =
            choices.map(|it| format!("data: {}\n\n", json!({ "choices": [it] }))).collect();
        let request = Request { stop: vec!["\nEND".into(), "é😀".into()], ..request() };
        streamed(&MODELS[&b"openai"[..]], request, body.as_bytes(), usize::MAX)
    };
    assert_eq!(reply(text.split(SEPARATOR).collect()), reply(vec![&text.replace(SEPARATOR, "")]));
}

fn streamed(
    model: &Arc<dyn Model>,
    request: Request,
    body: &[u8],
    chunk_bytes: usize,
) -> Option<(Reply, Finish)> {
    let mut response = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n".to_vec();
    for chunk in body.chunks(chunk_bytes).chain([&[][..]]) {
        response.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
    }
    *RESPONSE.lock().unwrap() = response;
    answer(model, request)
}

/// Until a reply is set, it has nothing to say to any question about the model.
fn serve(stream: TcpStream) -> io::Result<()> {
    let mut reader = BufReader::new(&stream);
    let mut length = 0;
    loop {
        let mut line = String::new();
        if reader.read_line(&mut line)? == 0 {
            return Ok(());
        }
        if let Some(number) = line.strip_prefix("content-length:") {
            length = number.trim().parse().unwrap();
        } else if line == "\r\n" {
            reader.read_exact(&mut vec![0; std::mem::take(&mut length)])?;
            let response = RESPONSE.lock().unwrap().clone();
            let nothing = b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n";
            (&stream).write_all(if response.is_empty() { nothing } else { &response })?;
        }
    }
}
