use std::path::PathBuf;

use smidge_protocol::{Image, Message, SideQuestion, ToolSpec};

/// One call to a model.
#[derive(Debug, Clone, PartialEq)]
pub struct Request {
    pub messages: Vec<Message>,
    /// It stands before the text of the user's first message. Only a model that
    /// [sees](crate::Capabilities::sees) is given one.
    pub image: Option<Image>,
    pub tools: Vec<ToolSpec>,
    /// How every reply begins. It is part of the text that comes back.
    pub prefill: String,
    pub constraint: Constraint,
    /// With [`Constraint::Call`] and no thinking, the first words of a short remark before the call.
    /// A small model that must call at once picks its arguments at random. A provider may ignore it.
    pub remark: String,
    /// With [`Constraint::Call`], the one of `tools` to call. A provider may ignore it.
    pub callee: Option<String>,
    /// With this, the `old` of a call to `edit` can only be whole lines of one of these files. For
    /// any other path, `old` and `new` are empty. A provider may ignore it.
    pub seen_files: Option<Vec<SeenFile>>,
    /// Replies to sample from the one prompt.
    pub candidates: usize,
    /// The budget of each reply, thinking aside.
    pub max_tokens: usize,
    /// The budget for thinking, which all candidates share; 0 turns it off.
    pub thinking_tokens: usize,
    /// `None` leaves it to the model's recommended setting.
    pub temperature: Option<f32>,
    /// Texts that end a reply. A provider may include the one that did, or leave it out.
    pub stop: Vec<String>,
    /// Marks that a reply should not write after white space, such as the one that opens a comment.
    /// A provider may ignore them.
    pub avoid: Vec<String>,
    /// If there are any, there is one for each candidate, which begins with it in place of
    /// `prefill`. Each is cheap to read as far as it agrees with `prefill`.
    pub branches: Vec<String>,
    /// The file that stores this conversation. While it exists, a provider may keep on disk what
    /// the model has made of the messages.
    pub session: Option<PathBuf>,
    /// It is made on the side, while a conversation waits whose cache it must not displace.
    pub is_aside: bool,
    /// What it asks, if it is a side question. Only a scripted model needs to know.
    pub side: Option<SideQuestion>,
}

/// A file that the model has been shown.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SeenFile {
    pub path: String,
    pub text: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Constraint {
    /// Any text, with well-formed calls if there are tools.
    #[default]
    None,
    /// At least one call to the request's tools.
    Call,
    /// Exactly one of these texts.
    Choice(Vec<String>),
}

impl Request {
    pub fn new(messages: Vec<Message>) -> Self {
        Self {
            messages,
            image: None,
            tools: Vec::new(),
            prefill: String::new(),
            constraint: Constraint::None,
            remark: String::new(),
            callee: None,
            seen_files: None,
            candidates: 1,
            max_tokens: 1024,
            thinking_tokens: 0,
            temperature: None,
            stop: Vec::new(),
            avoid: Vec::new(),
            branches: Vec::new(),
            session: None,
            is_aside: false,
            side: None,
        }
    }

    pub(crate) fn must_call(&self) -> bool {
        self.constraint == Constraint::Call && !self.tools.is_empty()
    }

    /// Adds a paragraph to the final message, if that is the user's.
    pub(crate) fn instruct(&mut self, instruction: &str) {
        if let Some(Message::User { text }) = self.messages.last_mut() {
            text.push_str("\n\n");
            text.push_str(instruction);
        }
    }
}
