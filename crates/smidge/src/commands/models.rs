//! `smidge models`.

use serde::Serialize;
use serde_json::json;

use super::{Status, table};
use crate::app::App;
use crate::cli::Models;
use crate::local;

/// A model that the user could name.
#[derive(Serialize)]
pub(crate) struct Offer {
    /// What to give to `--model`.
    pub name: String,
    pub status: String,
    pub path: Option<String>,
}

pub(super) async fn run(app: &App, action: Option<Models>) -> Status {
    let done = |text: String| app.output.result(&json!({ "summary": text }), &text);
    match action.unwrap_or(Models::List) {
        Models::List => {
            let mut offers = local::offers(&app.home);
            offers.extend(served().await);
            let rows: Vec<_> =
                offers.iter().map(|offer| vec![offer.name.clone(), offer.status.clone()]).collect();
            app.output.result(&offers, &table(&rows));
        }
        Models::Pull { name } => {
            let path = local::pull(&name, &app.home, &app.output.events()).await?;
            app.output.result(&json!({ "path": path }), &path);
        }
        Models::Remove { name } => done(local::remove(&name, &app.home)?),
        Models::Stop => done(format!("Stopped {} worker(s).", local::stop(&app.home).await?)),
    }
    Ok(0)
}

/// The models of the servers that are running on this machine.
pub(crate) async fn served() -> Vec<Offer> {
    let offer = |found: smidge_model::Found| Offer {
        status: format!("served by {}; add --base-url {}", found.server, found.base_url),
        name: found.model,
        path: None,
    };
    smidge_model::discover().await.into_iter().map(offer).collect()
}
