//! Data sets, which the hub serves like models but under a prefix.

use std::path::PathBuf;

use smidge_protocol::{Events, Problem};

use crate::Hub;

const PREFIX: &str = "datasets/";

pub(crate) fn is_one(repo: &str) -> bool {
    repo.strip_prefix(PREFIX).is_some_and(|name| name.contains('/'))
}

impl Hub {
    /// One file of the data set `OWNER/NAME`. The hub is asked only if the cache lacks it.
    pub async fn data_file(
        &self,
        name: &str,
        file: &str,
        events: &Events,
    ) -> Result<PathBuf, Problem> {
        let repo = format!("{PREFIX}{name}");
        if let Some((_, path)) = self.cached(&repo).into_iter().find(|(known, _)| known == file) {
            return Ok(path);
        }
        if self.offline {
            let cause = format!("{name} is not on disk, and HF_HUB_OFFLINE is set");
            return Err(Problem::usage(
                cause,
                "unset it, or name a copy of your own with --data PATH",
            ));
        }
        self.fetch(&repo, file, events).await.map_err(|failure| {
            let Problem { cause, hint, .. } = failure.into();
            Problem::usage(cause, hint)
        })
    }
}
