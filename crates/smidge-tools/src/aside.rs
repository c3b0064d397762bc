//! Taking a request's work out of the files, to try another way.

use smidge_protocol::Problem;
use smidge_workspace::history::Aside;

use crate::{Ticket, problem};

impl Ticket<'_> {
    /// Ends what this request has left running, which would go on changing files.
    pub async fn stop_processes(&self) {
        self.toolkit.shell.stop_background(self.began).await;
        self.toolkit.shells().stop_this_requests().await;
    }

    /// Puts the files back as they were when the request began. `None`, with a notice and no
    /// change, if the model's work cannot be parted from the user's.
    pub async fn set_aside(&self) -> Result<Option<Aside>, Problem> {
        self.stop_processes().await;
        self.hold_workspace().await?;
        let checkpoint = self.checkpoint();
        if let Some(conflict) = checkpoint.obstacle().map_err(problem)? {
            self.events().notice(format!(
                "the changes so far stay, since {} cannot be put back as it was",
                conflict.path.display()
            ));
            return Ok(None);
        }
        let aside = checkpoint.set_aside().map_err(problem)?;
        let mut seen = self.seen.lock().unwrap();
        aside.report.restored.iter().for_each(|restored| seen.forget(&restored.path));
        if let Some(id) = aside.report.id {
            self.events().notice(format!("the changes so far are set aside as undo entry {id}"));
        }
        Ok(Some(aside))
    }
}
