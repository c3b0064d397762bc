//! A model behind the Chat Completions protocol that says what the test tells it, when it tells it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};

use super::tty::{PATIENCE, Tty};
use crate::scene::Scene;

pub(super) struct Puppet {
    url: String,
    turns: Receiver<Turn>,
}

/// A turn of the tool loop. The connection breaks if it is dropped unanswered.
pub(super) struct Turn(TcpStream);

impl Puppet {
    pub(super) fn new() -> Self {
        let (listener, (asked, turns)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let body = body_of(&stream);
                let status = if body.is_null() { "404 Not Found" } else { "200 OK" };
                drop(write!(
                    stream,
                    "HTTP/1.0 {status}\r\ncontent-type: text/event-stream\r\n\r\n"
                ));
                // A side question comes without tools, and gets an empty answer.
                match body["tools"].is_null() {
                    true => Turn(stream).answer(""),
                    false => drop(asked.send(Turn(stream))),
                }
            }
        });
        Self { url, turns }
    }

    pub(super) fn start(&self, scene: &Scene) -> Tty {
        let tty = Tty::run(scene.command(&[
            "-m",
            "openai:m",
            "--base-url",
            &self.url,
            "--context",
            "8192",
        ]));
        tty.wait_for("Ask anything");
        tty
    }

    pub(super) fn asked(&self) -> Turn {
        self.turns.recv_timeout(PATIENCE).unwrap()
    }
}

impl Turn {
    pub(super) fn speak(&self, text: &str) {
        self.send(&json!({ "delta": { "content": text } }));
    }

    pub(super) fn answer(self, text: &str) {
        self.send(&json!({ "delta": { "content": text }, "finish_reason": "stop" }));
    }

    fn send(&self, choice: &Value) {
        drop(write!(&self.0, "data: {}\n\n", json!({ "choices": [choice] })));
    }
}

fn body_of(stream: &TcpStream) -> Value {
    let mut request = BufReader::new(stream);
    let head = request.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty());
    let length = head.filter_map(|it| it.strip_prefix("content-length: ")?.parse().ok()).max();
    serde_json::from_reader(request.take(length.unwrap_or(0))).unwrap_or_default()
}
