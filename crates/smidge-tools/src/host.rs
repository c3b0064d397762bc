//! How a tool has a model write something, without knowing of models.

use async_trait::async_trait;
use smidge_protocol::{Events, Problem, Usage};

use crate::Workbench;

/// What runs the tools, as they see it.
#[async_trait]
pub trait Host: Send + Sync {
    /// A one-line reply to `question`, apart from the conversation, and what it cost.
    async fn one_line(&self, question: &str, events: &Events) -> Result<(String, Usage), Problem>;
}

impl Workbench<'_> {
    /// Asks the host's model for one line. It is empty if the toolkit has no host.
    pub async fn one_line(&self, question: &str) -> Result<String, Problem> {
        let Some(host) = &self.toolkit.host else { return Ok(String::new()) };
        let (line, usage) = host.one_line(&self.redact(question), self.events()).await?;
        *self.host_usage.lock().unwrap() += usage;
        Ok(line)
    }

    /// `usage`, and the tokens that tools have had the host spend.
    pub fn with_host_usage(&self, mut usage: Usage) -> Usage {
        usage += *self.host_usage.lock().unwrap();
        usage
    }
}
