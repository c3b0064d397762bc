//! `smidge sessions`.

use serde_json::json;
use smidge_session::{Request, Summary};
use smidge_tools::{Toolkit, forget_conversation};
use smidge_workspace::history::Which;

use super::{Status, local_time, table, undo};
use crate::app::App;
use crate::cli::Sessions;

pub(super) async fn run(app: &App, toolkit: &Toolkit, action: Option<Sessions>) -> Status {
    let (store, root) = (app.sessions(), toolkit.workspace().root());
    match action.unwrap_or(Sessions::List { all: false }) {
        Sessions::List { all } => {
            let mut sessions = store.list((!all).then_some(root))?;
            sessions.retain(|session| session.first_request.is_some());
            let row = |session: &Summary| {
                let folder = all.then(|| session.workspace.display().to_string());
                let cells = [
                    Some(session.id.clone()),
                    Some(local_time(session.time)),
                    folder,
                    session.first_request.clone(),
                ];
                cells.into_iter().flatten().collect()
            };
            let text = if sessions.is_empty() {
                "No sessions here.".into()
            } else {
                table(&sessions.iter().map(row).collect::<Vec<_>>())
            };
            app.output.result(&sessions, &text);
        }
        Sessions::Show { id } => {
            let transcript = store.read(&id)?;
            app.output.result(
                &transcript.to_json(),
                &transcript.requests().iter().map(describe).collect::<Vec<_>>().join("\n\n"),
            );
        }
        Sessions::Export { id } => {
            let transcript = store.read(&id)?;
            app.output.result(&transcript.to_json(), &transcript.to_markdown());
        }
        Sessions::Delete { id } => {
            // A session that cannot be read can still be deleted.
            let folder = store.read(&id).map_or(root.into(), |it| it.workspace().to_owned());
            let id = store.delete(&id)?;
            forget_conversation(&toolkit.workspace().state_dir_of(&folder), &id)?;
            app.output.result(&json!({ "deleted": id }), &format!("Deleted {id}."));
        }
        Sessions::Back { id, request, restore } => {
            let mut session = store.open(&id)?;
            session.require_workspace(root)?;
            let first_checkpoint =
                session.go_back(request)?.first().and_then(|checkpoint| checkpoint.parse().ok());
            let session = session.id().to_owned();
            app.output.events().notice(format!(
                "went back to before request {request}; go on with --resume {session}"
            ));
            let Some(id) = first_checkpoint else { return Ok(0) };
            toolkit.forget_seen_since(id, &session);
            if restore {
                return undo::take_back(app, toolkit, Which::Since { id, session }, false).await;
            }
        }
    }
    Ok(0)
}

fn describe(request: &Request) -> String {
    let mut text = format!("{}. {}  {}", request.number, local_time(request.time), request.text);
    match &request.outcome {
        None => text += "\n(not finished)",
        Some(outcome) if outcome.changed_files.is_empty() => {
            text += &format!("\n{}", outcome.summary)
        }
        Some(outcome) => {
            text += &format!("\n{}\nChanged: {}", outcome.summary, outcome.changed_files.join(", "))
        }
    }
    text.replace('\n', "\n   ")
}
