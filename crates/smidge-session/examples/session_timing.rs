//! Times the store on many sessions and on a long one.

use std::error::Error;
use std::path::Path;
use std::time::Instant;

use smidge_protocol::{Message, Problem};
use smidge_session::Store;

fn main() -> Result<(), Box<dyn Error>> {
    for (sessions, messages) in [(500, 20), (5000, 20), (1, 1000), (1, 10_000)] {
        let folder = tempfile::tempdir()?;
        let store = Store::new(folder.path());
        for _ in 0..sessions {
            fill(&store, messages)?;
        }
        let start = Instant::now();
        let listed = store.list(None)?;
        let listing = start.elapsed();
        let history = store.open(&listed[0].id)?.messages();
        let resuming = start.elapsed() - listing;
        println!(
            "{sessions} of {} messages: list {listing:.1?}, resume {resuming:.1?}",
            history.len()
        );
    }
    Ok(())
}

fn fill(store: &Store, messages: usize) -> Result<(), Problem> {
    let mut session = store.create(Path::new("."))?;
    session.push_request("Fix it", "Fix it", None, None)?;
    (1..messages).try_for_each(|_| session.push(Message::user("some output\n".repeat(170))))
}
