//! The page's own files. They hold nothing of the user's, and so need no token.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

macro_rules! embedded {
    ($($media_type:literal: $($name:literal),+;)+) => {
        &[$($(($name, $media_type, include_str!(concat!("../assets/", $name)))),+),+]
    };
}

const ASSETS: &[(&str, &str, &str)] = embedded! {
    "text/html; charset=utf-8": "index.html";
    "image/svg+xml": "icon.svg";
    "text/css; charset=utf-8": "page.css", "items.css";
    "text/javascript; charset=utf-8":
        "actions.js", "attachments.js", "attention.js", "choices.js", "completion.js",
        "composer.js", "confirm.js", "copy.js", "dom.js", "draft.js", "main.js", "question.js",
        "queue.js", "reader.js", "server.js", "shells.js", "sidebar.js", "status.js", "storage.js",
        "theme.js", "transcript.js";
};

pub(crate) fn routes() -> Router {
    ASSETS.iter().fold(Router::new(), |routes, &(name, media_type, text)| {
        let path = format!("/{}", name.trim_end_matches("index.html"));
        routes.route(&path, get(([(CONTENT_TYPE, media_type)], text)))
    })
}
