//! The current branch as Markdown or JSON, to show or to pass on.

use serde_json::{Value, json};
use smidge_protocol::{Message, Outcome, one_line};

use crate::Transcript;
use crate::format::Body;

impl Transcript {
    /// The header and the current branch's entries, without the view and the replies' native forms.
    pub fn to_json(&self) -> Value {
        let mut entries = self.branch();
        entries.retain(|it| {
            !matches!(it.body, Body::Said(_) | Body::Shown { .. } | Body::Ended { .. })
        });
        let mut parent = None;
        let entries = entries.into_iter().cloned().map(|mut entry| {
            entry.parent = parent.replace(entry.id);
            let messages = match &mut entry.body {
                Body::Message { message } => std::slice::from_mut(message),
                Body::Compaction { messages } => messages,
                _ => &mut [],
            };
            for message in messages {
                if let Message::Assistant(reply) = message {
                    reply.native = None;
                }
            }
            entry
        });
        let mut json = json!(self.header);
        json["entries"] = json!(entries.collect::<Vec<_>>());
        json
    }

    /// The conversation as a person would read it. All that a user, model or tool wrote is fenced
    /// and free of control characters, so that it stays text in a page or a terminal.
    pub fn to_markdown(&self) -> String {
        let header = &self.header;
        let mut blocks = vec![
            format!("# Session {}", code(&header.id)),
            format!("In {}, begun {:.0}.", code(&header.workspace), header.time),
        ];
        for entry in self.branch() {
            match &entry.body {
                Body::Request { text, .. } => {
                    blocks.push(labelled(&format!("## Request {}", entry.requests), text));
                }
                Body::Message { message } => blocks.extend(of_message(message)),
                Body::Outcome { outcome } => blocks.push(of_outcome(outcome)),
                Body::Compaction { .. } => blocks.push("*The history was compacted here.*".into()),
                _ => {}
            }
        }
        blocks.join("\n\n") + "\n"
    }
}

fn of_message(message: &Message) -> Vec<String> {
    match message {
        Message::System { .. } => Vec::new(),
        Message::User { text } => vec![labelled("**To the model**", text)],
        Message::Tool { tool, output, .. } => {
            vec![labelled(&format!("**Result** of {}", code(tool)), output)]
        }
        Message::Assistant(reply) => {
            let said = [("**Thinking**", &reply.thinking), ("**Reply**", &reply.text)];
            let said = said.into_iter().filter(|(_, text)| !text.trim().is_empty());
            let calls = reply.calls.iter().map(|call| {
                labelled(&format!("**Call** to {}", code(&call.tool)), &format!("{:#}", call.args))
            });
            said.map(|(label, text)| labelled(label, text)).chain(calls).collect()
        }
    }
}

fn of_outcome(outcome: &Outcome) -> String {
    let mut label = match (outcome.success, outcome.verified) {
        (true, true) => "**Done and verified**",
        (true, false) => "**Done**",
        (false, _) => "**Not done**",
    }
    .to_owned();
    if !outcome.changed_files.is_empty() {
        let files: Vec<_> = outcome.changed_files.iter().map(|file| code(file)).collect();
        label += &format!(", changing {}", files.join(", "));
    }
    labelled(&label, &outcome.summary)
}

fn labelled(label: &str, text: &str) -> String {
    let text = text.replace("\r\n", "\n");
    let text =
        text.replace(|letter: char| letter.is_control() && !"\n\t".contains(letter), "\u{fffd}");
    let longest_run = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{label}\n\n{fence}\n{}\n{fence}", text.trim_end())
}

fn code(text: &str) -> String {
    format!("`{}`", one_line(text).replace('`', "'"))
}
