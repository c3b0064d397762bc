//! Fits a conversation to a template that refuses or drops some messages.

use smidge_protocol::Message;

#[derive(Clone, Copy, Default)]
pub(super) struct Roles {
    lacks_system: bool,
    /// The user cannot speak twice in a row.
    must_alternate: bool,
}

impl Roles {
    /// Finds out by trying.
    pub(super) fn of_template(render: impl Fn(&[Message]) -> Option<String>) -> Self {
        const TEXTS: [&str; 2] = ["Aardvark", "Zebra"];
        let loses = |first: Message| {
            let rendered = render(&[first, Message::user(TEXTS[1])]).unwrap_or_default();
            !TEXTS.iter().all(|text| rendered.contains(text))
        };
        Self {
            lacks_system: loses(Message::system(TEXTS[0])),
            must_alternate: loses(Message::user(TEXTS[0])),
        }
    }

    pub(super) fn fit(self, messages: &[Message]) -> Vec<Message> {
        let mut fitted = Vec::with_capacity(messages.len());
        for message in messages {
            let message = match message {
                Message::System { text } if self.lacks_system => Message::user(text),
                other => other.clone(),
            };
            match (fitted.last_mut(), message) {
                (Some(Message::User { text }), Message::User { text: more })
                    if self.must_alternate || self.lacks_system =>
                {
                    text.extend(["\n\n", &more]);
                }
                (_, message) => fitted.push(message),
            }
        }
        fitted
    }
}
