//! One page's WebSocket: the conversation's end and its changes, and earlier parts on request.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::{Message, WebSocket};
use serde::{Deserialize, Serialize};
use smidge_chat::Chat;
use smidge_protocol::view::{Body, Item, Status, Update};
use tokio::time::{Instant, sleep, timeout};

use crate::api::blocking;
use crate::render::{self, Drawn};

/// How many items a page gets at once.
const BATCH: usize = 60;
const SHORTEST_PAUSE: Duration = Duration::from_millis(40);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// The pause is this many times the work before it, which leaves the cores to the model.
const REST_PER_WORK: u32 = 10;
/// Proxies close a silent connection, and the page takes a longer silence for a lost one.
const HEARTBEAT: Duration = Duration::from_secs(15);

/// The type `News` in `assets/server.js`.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum News {
    /// The conversation's end, in place of what was shown.
    Latest {
        items: Vec<Drawn>,
        has_earlier: bool,
    },
    Changed {
        items: Vec<Drawn>,
    },
    Earlier {
        before: u64,
        items: Vec<Drawn>,
        has_earlier: bool,
    },
    /// It comes apart from the status, since a diff can be large. It is empty once answered.
    Question {
        html: String,
    },
    Status {
        status: Box<Status>,
        figures: String,
    },
    Heartbeat,
}

#[derive(Deserialize)]
struct WantsEarlier {
    before: u64,
}

#[derive(Default)]
struct Feed {
    items: Vec<Arc<Item>>,
    question: Option<u64>,
}

pub(crate) async fn run(mut socket: WebSocket, chat: Chat) {
    let (mut feed, mut follower) = (Feed::default(), chat.follow());
    let mut pause = Duration::ZERO;
    loop {
        let paced = async {
            sleep(pause.min(SHORTEST_PAUSE)).await;
            // Once the work is over, there is nobody to leave the cores to.
            drop(timeout(pause.saturating_sub(SHORTEST_PAUSE), chat.idle()).await);
            follower.next().await
        };
        let news = tokio::select! {
            update = paced => {
                let Some(update) = update else { return };
                let began = Instant::now();
                let news = feed.follow(update).await;
                pause = (began.elapsed() * REST_PER_WORK).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                news
            }
            message = socket.recv() => match message {
                Some(Ok(Message::Text(text))) => {
                    let Ok(WantsEarlier { before }) = serde_json::from_str(&text) else { return };
                    let (items, has_earlier) = feed.batch_before(before).await;
                    vec![News::Earlier { before, items, has_earlier }]
                }
                Some(Ok(_)) => continue,
                Some(Err(_)) | None => return,
            },
            () = sleep(HEARTBEAT) => vec![News::Heartbeat],
        };
        let text = serde_json::to_string(&news).expect("news is plain data");
        if socket.send(Message::text(text)).await.is_err() {
            return;
        }
    }
}

impl Feed {
    async fn follow(&mut self, Update { reset, items, mut status }: Update) -> Vec<News> {
        if reset {
            self.items.clear();
        }
        for item in &items {
            match self.items.binary_search_by_key(&item.id, |known| known.id) {
                Ok(at) if item.body == Body::Gone => drop(self.items.remove(at)),
                Err(_) if item.body == Body::Gone => {}
                Ok(at) => self.items[at] = Arc::clone(item),
                Err(at) => self.items.insert(at, Arc::clone(item)),
            }
        }
        let mut news = Vec::new();
        if reset || items.len() > BATCH {
            let (items, has_earlier) = self.batch_before(u64::MAX).await;
            news.push(News::Latest { items, has_earlier });
        } else if !items.is_empty() {
            news.push(News::Changed { items: draw(items).await });
        }
        let asking = status.asking.take();
        let question = asking.as_ref().map(|asking| asking.id);
        if std::mem::replace(&mut self.question, question) != question || reset {
            let html = blocking(move || asking.as_ref().map(render::question)).await;
            news.push(News::Question { html: html.unwrap_or_default() });
        }
        news.push(News::Status { figures: status.figures.to_string(), status: Box::new(status) });
        news
    }

    /// Also tells whether there are still earlier items.
    async fn batch_before(&self, id: u64) -> (Vec<Drawn>, bool) {
        let end = self.items.partition_point(|item| item.id < id);
        let start = end.saturating_sub(BATCH);
        (draw(self.items[start..end].to_vec()).await, start > 0)
    }
}

pub(crate) async fn draw(items: Vec<Arc<Item>>) -> Vec<Drawn> {
    blocking(move || items.iter().map(|item| render::item(item)).collect()).await
}
