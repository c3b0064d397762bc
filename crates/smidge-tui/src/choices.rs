//! What the pickers offer.

use std::sync::Arc;

use smidge_chat::Chat;
use smidge_protocol::view::{Body, Item};
use smidge_protocol::{Command, Problem};

use crate::picker::{Choice, Picker};
use crate::text::counted;

#[derive(Clone)]
pub(crate) enum Action {
    Nothing,
    Send(Command),
    /// Offers what can be done with this item.
    Message(u64),
    Copy(String),
    /// Puts the text into the composer.
    Recall(String),
    /// The same, beside what is written there.
    PutBack(String),
    /// The same, to be sent in place of this item's message.
    Edit(u64, String),
    /// Asks about the files, if there are any, and then goes back to before this item's message.
    GoBack(u64, Then),
    /// Goes back, unless more files have changed than were `offered`.
    Decide {
        item: u64,
        then: Then,
        offered: Vec<String>,
        restores: bool,
    },
    /// Opens this conversation, or offers to read it while a request runs.
    Resume(String),
    Read(String),
    /// Asks before it deletes this conversation.
    Forget(String),
}

/// What follows on going back.
#[derive(Clone)]
pub(crate) enum Then {
    Ask(String),
    Regenerate,
    Delete,
}

impl Then {
    pub(crate) fn command(&self, item: u64, restore_files: bool) -> Command {
        match self {
            Self::Ask(text) => Command::Edit { item, text: text.clone(), restore_files },
            Self::Regenerate => Command::Regenerate { item, restore_files },
            Self::Delete => Command::Delete { item, restore_files },
        }
    }
}

/// Who wrote it, and its text.
fn message(item: &Item) -> Option<(&'static str, &str)> {
    let (author, text) = match &item.body {
        Body::User { text, .. } => ("you", text),
        Body::Reply { text } | Body::Report { text } | Body::Result { says: text, .. } => {
            ("smidge", text)
        }
        Body::Diff { patch, .. } => ("diff", patch),
        _ => return None,
    };
    (!text.trim().is_empty()).then_some((author, text))
}

pub(crate) fn messages(items: &[Arc<Item>]) -> Picker {
    let choice = |item: &Arc<Item>| {
        message(item).map(|(author, text)| Choice::new(text, author, Action::Message(item.id)))
    };
    Picker::new("Messages:", items.iter().filter_map(choice).collect()).at_end()
}

pub(crate) fn message_actions(items: &[Arc<Item>], id: u64) -> Option<Picker> {
    let mut back = items.iter().rev().skip_while(|item| item.id != id).peekable();
    let (_, text) = message(back.peek()?)?;
    let mut choices = vec![Choice::new("Copy", "to the clipboard", Action::Copy(text.into()))];
    let request =
        back.find_map(|item| message(item).filter(|_| matches!(item.body, Body::User { .. })));
    if let Some((_, request)) = request {
        choices.extend([
            Choice::new(
                "Edit",
                "change your message and ask again",
                Action::Edit(id, request.into()),
            ),
            Choice::new("Regenerate", "ask the same again", Action::GoBack(id, Then::Regenerate)),
            Choice::new(
                "Delete",
                "your message and all after it",
                Action::GoBack(id, Then::Delete),
            ),
        ]);
    }
    Some(Picker::new("With this message:", choices))
}

pub(crate) fn restoring(files: &[String], item: u64, then: &Then) -> Picker {
    let send =
        |restores| Action::Decide { item, then: then.clone(), offered: files.to_vec(), restores };
    let choices = vec![
        Choice::new("Keep the files as they are", "", send(false)),
        Choice::new("Restore them too", files.join(", "), send(true)),
    ];
    let title = format!("{} changed since then:", counted(files.len(), "file"));
    let mut picker = Picker::new(title, choices);
    if let Then::Ask(text) = then {
        picker.on_close = Action::PutBack(text.clone());
    }
    picker
}

pub(crate) fn conversations(chat: &Chat) -> Result<Picker, Problem> {
    let choices = chat.conversations()?.into_iter().map(|summary| {
        let time = summary.time.to_zoned_datetime(jiff::tz::TimeZone::system());
        let remark = format!(
            "{}, {}",
            time.strftime("%Y-%m-%d %H:%M"),
            counted(summary.requests, "request")
        );
        let open = Action::Resume(summary.id.clone());
        Choice::new(summary.first_request.as_deref().unwrap_or("(empty)"), remark, open)
            .removed_by(Action::Forget(summary.id))
    });
    Ok(Picker::new("Conversations:", choices.collect()))
}

pub(crate) fn resuming(conversation: String) -> Picker {
    let choices = vec![
        Choice::new("Read it", "the request goes on", Action::Read(conversation.clone())),
        Choice::new(
            "Go on there",
            "the request stops",
            Action::Send(Command::Open { conversation }),
        ),
    ];
    Picker::new("A request is running:", choices)
}

pub(crate) fn forgetting(conversation: String) -> Picker {
    let choices = vec![
        Choice::new("Keep it", "", Action::Nothing),
        Choice::new(
            "Delete it",
            "this cannot be undone",
            Action::Send(Command::Forget { conversation }),
        ),
    ];
    Picker::new("Delete this conversation?", choices)
}

pub(crate) fn history(entries: &[String]) -> Picker {
    let choice = |text: &String| Choice::new(text, "", Action::Recall(text.clone()));
    Picker::new("History:", entries.iter().map(choice).collect()).at_end()
}
