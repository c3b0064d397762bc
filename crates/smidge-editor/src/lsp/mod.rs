//! Inline completion for editors, over the Language Server Protocol (3.18).

use std::collections::HashMap;
use std::path::Path;

use lsp_server::{ErrorCode, Message, Notification, Request, RequestId, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use smidge_agent::{Models, Role, complete};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

pub use lsp_server::Connection;

/// Serves one editor until it says `exit` or hangs up. True if it asked to shut down first.
pub async fn serve(connection: Connection, models: Models) -> bool {
    let Connection { sender, receiver } = connection;
    let (forward, mut messages) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        receiver.iter().try_for_each(|message| forward.send(message).map_err(drop))
    });
    let send = |response: Response| drop(sender.send(response.into()));

    // Loading begins at once, and is not lost when the request that waits for it goes stale.
    let role = models.serving(Role::Complete);
    tokio::spawn({
        let models = models.clone();
        async move { models.get(role).await.map(drop) }
    });
    let mut server =
        Server { models, role, documents: HashMap::new(), pending: None, is_shut_down: false };
    loop {
        tokio::select! {
            biased;
            message = messages.recv() => match message {
                Some(Message::Request(request)) => server.request(request, send),
                Some(Message::Notification(notice)) if notice.method != "exit" => server.notification(&notice, send),
                Some(Message::Response(_)) => {}
                _ => return server.is_shut_down,
            },
            Some(response) = finished(&mut server.pending) => send(response),
        }
    }
}

struct Server {
    models: Models,
    role: Role,
    /// Each open document's text, by its URI.
    documents: HashMap<String, String>,
    /// Only the latest completion is worth the CPU.
    pending: Option<Pending>,
    is_shut_down: bool,
}

struct Pending {
    id: RequestId,
    uri: String,
    work: JoinHandle<Response>,
}

#[derive(Deserialize)]
struct Position {
    line: usize,
    /// In UTF-16 units.
    character: usize,
}

impl Server {
    fn request(&mut self, Request { id, method, params }: Request, send: impl Fn(Response)) {
        match method.as_str() {
            "initialize" => {
                let capabilities = json!({ "inlineCompletionProvider": true, "textDocumentSync": { "openClose": true, "change": 1 } });
                let server = json!({ "name": "smidge", "version": env!("CARGO_PKG_VERSION") });
                let result = json!({ "capabilities": capabilities, "serverInfo": server });
                send(Response::new_ok(id, result));
            }
            "shutdown" => {
                self.drop_pending(&send);
                self.is_shut_down = true;
                send(Response::new_ok(id, Value::Null));
            }
            "textDocument/inlineCompletion" => {
                self.drop_pending(&send);
                self.pending = self.start(id.clone(), &params);
                if self.pending.is_none() {
                    send(error(
                        id,
                        ErrorCode::InvalidParams,
                        "give a position in an open document",
                    ));
                }
            }
            _ => send(error(
                id,
                ErrorCode::MethodNotFound,
                format!("smidge does not serve {method}"),
            )),
        }
    }

    fn start(&self, id: RequestId, params: &Value) -> Option<Pending> {
        let uri = params["textDocument"]["uri"].as_str()?.to_owned();
        let text = self.documents.get(&uri)?.clone();
        let cursor = offset(&text, &Position::deserialize(&params["position"]).ok()?);
        let range = json!({ "start": params["position"], "end": params["position"] });
        let (models, role, answer_id, path) =
            (self.models.clone(), self.role, id.clone(), uri.clone());
        let work = tokio::spawn(async move {
            let (before, after) = text.split_at(cursor);
            // Only the file's name matters, and a URI ends in it as a path does.
            let path = Path::new(&path);
            let completion =
                async { complete(&models.get(role).await?, path, before, after).await };
            let items = match completion.await {
                Ok(text) if text.is_empty() => json!([]),
                Ok(text) => json!([{ "insertText": text, "range": range }]),
                Err(problem) => return error(answer_id, ErrorCode::RequestFailed, problem),
            };
            Response::new_ok(answer_id, json!({ "items": items }))
        });
        Some(Pending { id, uri, work })
    }

    fn notification(
        &mut self,
        Notification { method, params }: &Notification,
        send: impl Fn(Response),
    ) {
        let uri = params["textDocument"]["uri"].as_str().unwrap_or_default();
        let text = match method.as_str() {
            "textDocument/didOpen" => params["textDocument"]["text"].as_str(),
            "textDocument/didChange" => params["contentChanges"]
                .as_array()
                .and_then(|changes| changes.last()?["text"].as_str()),
            "textDocument/didClose" => None,
            "$/cancelRequest"
                if self
                    .pending
                    .as_ref()
                    .is_some_and(|pending| json!(pending.id) == params["id"]) =>
            {
                return self.drop_pending(send);
            }
            _ => return,
        };
        match text {
            Some(text) => self.documents.insert(uri.to_owned(), text.to_owned()),
            None => self.documents.remove(uri),
        };
        if self.pending.as_ref().is_some_and(|pending| pending.uri == uri) {
            self.drop_pending(send);
        }
    }

    fn drop_pending(&mut self, send: impl Fn(Response)) {
        if let Some(Pending { id, work, .. }) = self.pending.take() {
            work.abort();
            send(error(id, ErrorCode::RequestCanceled, "no longer wanted"));
        }
    }
}

async fn finished(pending: &mut Option<Pending>) -> Option<Response> {
    let response = (&mut pending.as_mut()?.work).await;
    let id = pending.take()?.id;
    Some(response.unwrap_or_else(|panic| error(id, ErrorCode::InternalError, panic)))
}

fn error(id: RequestId, code: ErrorCode, why: impl ToString) -> Response {
    Response::new_err(id, code as i32, why.to_string())
}

/// A position past the end of its line, or of the text, means that end.
fn offset(text: &str, position: &Position) -> usize {
    let start: usize = text.split_inclusive('\n').take(position.line).map(str::len).sum();
    let mut units = 0;
    let before_cursor =
        text[start..].lines().next().unwrap_or_default().chars().take_while(|character| {
            units += character.len_utf16();
            units <= position.character
        });
    start + before_cursor.map(char::len_utf8).sum::<usize>()
}

#[cfg(test)]
mod tests;
