//! What the page can ask for. A failure is answered in plain text, for the page to show.

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Query, State, WebSocketUpgrade};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use smidge_chat::{Chat, MAX_UPLOAD_BYTES, UPLOADS};
use smidge_protocol::view::Unsent;
use smidge_protocol::{Command, Problem};

use crate::feed;
use crate::render::Drawn;

/// Of a shell that prints more than this between two looks, the page gets only the end.
const SHELL_BYTES: usize = 128 << 10;

pub(crate) fn routes(chat: Chat) -> Router {
    Router::new()
        .route("/api/limits", get(limits))
        .route("/api/feed", any(follow))
        .route("/api/command", post(command))
        .route("/api/complete", post(complete))
        .route("/api/conversations", get(conversations))
        .route("/api/conversation", get(conversation))
        .route("/api/unsent", post(unsent))
        .route("/api/restorable", get(restorable))
        .route("/api/shell", get(shell))
        .route("/api/image", get(image))
        .route("/api/upload", post(upload))
        .layer(DefaultBodyLimit::max(MAX_UPLOAD_BYTES))
        .with_state(chat)
}

struct Refusal(Problem);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (StatusCode::UNPROCESSABLE_ENTITY, self.0.to_string()).into_response()
    }
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Deserialize)]
struct Draft {
    before: String,
    after: String,
}

#[derive(Deserialize)]
struct AtItem {
    item: u64,
}

#[derive(Deserialize)]
struct Since {
    since: u64,
}

async fn limits() -> Json<Value> {
    Json(json!({ "uploads": UPLOADS, "max_upload_bytes": MAX_UPLOAD_BYTES }))
}

async fn follow(State(chat): State<Chat>, upgrade: WebSocketUpgrade) -> Response {
    upgrade.protocols(["smidge"]).on_upgrade(move |socket| feed::run(socket, chat))
}

async fn command(State(chat): State<Chat>, Json(command): Json<Command>) -> StatusCode {
    chat.send(command);
    StatusCode::NO_CONTENT
}

/// The ranges are counted in UTF-16, as a script does.
async fn complete(State(chat): State<Chat>, Json(draft): Json<Draft>) -> Json<Vec<Value>> {
    let cursor = draft.before.len();
    let text = draft.before + &draft.after;
    let units = |bytes: usize| text[..bytes].encode_utf16().count();
    let completions = chat.complete(&text, cursor).await.into_iter().map(|completion| {
        let (start, end) = (units(completion.range.start), units(completion.range.end));
        json!({ "start": start, "end": end, "text": completion.text, "help": completion.help })
    });
    Json(completions.collect())
}

async fn conversations(State(chat): State<Chat>) -> impl IntoResponse {
    blocking(move || chat.conversations()).await.map(Json).map_err(Refusal)
}

async fn conversation(
    State(chat): State<Chat>,
    Query(Named { name }): Query<Named>,
) -> Result<Json<Vec<Drawn>>, Refusal> {
    let items = blocking(move || chat.read(&name)).await.map_err(Refusal)?;
    Ok(Json(feed::draw(items).await))
}

async fn unsent(State(chat): State<Chat>) -> Json<Vec<Unsent>> {
    Json(blocking(move || chat.take_unsent()).await)
}

async fn restorable(State(chat): State<Chat>, Query(at): Query<AtItem>) -> Json<Vec<String>> {
    Json(blocking(move || chat.restorable(at.item)).await)
}

async fn shell(
    State(chat): State<Chat>,
    Query(Named { name }): Query<Named>,
    Query(Since { since }): Query<Since>,
) -> impl IntoResponse {
    Json(blocking(move || chat.shell_output(&name, since, SHELL_BYTES)).await)
}

async fn image(State(chat): State<Chat>, Query(Named { name }): Query<Named>) -> impl IntoResponse {
    let read = blocking(move || chat.image(&name)).await;
    read.map(|(bytes, media_type)| ([(CONTENT_TYPE, media_type)], bytes)).map_err(Refusal)
}

async fn upload(
    State(chat): State<Chat>,
    Query(Named { name }): Query<Named>,
    bytes: Bytes,
) -> Result<Json<String>, Refusal> {
    chat.upload(&name, bytes.into()).await.map(Json).map_err(Refusal)
}

/// Keeps slow work off the threads that the conversation runs on.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.expect("the work does not panic")
}
