//! A request that is nothing but an order about what is kept between conversations.

use smidge_protocol::Problem;

use super::{Entry, Kind, MEMORY_TOOLSET};
use crate::{QUESTIONS, Ticket, find_quote};

/// This many of the model's words show where a memory begins. It runs to the end of the request.
const OPENING_WORDS: usize = 4;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum MemoryOrder {
    Remember(Entry),
    Forget(String),
    List,
    /// The last request is to become a skill of this name.
    SaveSkill(String),
}

impl Ticket<'_> {
    pub async fn memory_order(&self) -> Result<Option<MemoryOrder>, Problem> {
        if self.topic() != Some(MEMORY_TOOLSET) {
            return Ok(None);
        }
        let labels =
            ["other", "fact", "profile", "goal", "forget", "skill", "list"].map(|it| (it, it));
        let label = match self.choose(&QUESTIONS["memory"], &labels).await? {
            None | Some("other") => return Ok(None),
            Some("list") => return Ok(Some(MemoryOrder::List)),
            Some(label) => label,
        };
        let (answer, request) =
            (self.reading(&QUESTIONS["note"]).await?, &self.redact(self.request().trim()));
        let opening: Vec<_> = answer.split_whitespace().take(OPENING_WORDS).collect();
        let opening = find_quote(request, opening.join(" ").trim_end_matches('.'));
        // Where the model has put it in other words, the user's own are kept whole.
        let text = request[opening.and_then(|it| request.find(it)).unwrap_or(0)..]
            .trim_end_matches(['.', '。']);
        let kind = match label {
            "skill" => return Ok(opening.map(|name| MemoryOrder::SaveSkill(name.to_owned()))),
            "forget" => return Ok(Some(MemoryOrder::Forget(text.to_owned()))),
            "profile" => Kind::Profile,
            "goal" => Kind::Goal,
            _ => Kind::Fact,
        };
        Ok(Some(MemoryOrder::Remember(Entry::new(
            kind,
            text,
            self.means(&QUESTIONS["everywhere"]).await?,
        ))))
    }
}
