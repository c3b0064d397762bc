//! Tells the user how long a slow test command still has to go, from how long it took last time.

use std::fs;
use std::time::{Duration, Instant};

use smidge_protocol::{Activity, Problem};
use smidge_sandbox::{Ending, Ran};

use crate::Ticket;
use crate::seen::digest;

const WORTH_ESTIMATING: Duration = Duration::from_secs(5);

pub(crate) async fn during(
    ticket: &Ticket<'_>,
    command: &str,
    run: impl Future<Output = Result<Ran, Problem>>,
) -> Result<Ran, Problem> {
    let name = format!("test-time-{:x}", digest(command.as_bytes()));
    let record = ticket.workspace().state_dir().join(name);
    let expected = fs::read_to_string(&record).ok().and_then(|seconds| seconds.parse().ok());
    let began = Instant::now();
    let mut run = std::pin::pin!(run);
    let ran = loop {
        let seconds = began.elapsed().as_secs();
        let total = expected.filter(|&expected| seconds < expected).unwrap_or(0);
        ticket.events().progress(Activity::Testing, command, seconds, total);
        if let Ok(ran) = tokio::time::timeout(Duration::from_secs(1), &mut run).await {
            break ran?;
        }
    };
    if ran.elapsed >= WORTH_ESTIMATING && matches!(ran.ending, Ending::Exited(_)) {
        // Without the record there is only no estimate.
        drop(fs::write(record, ran.elapsed.as_secs().to_string()));
    }
    Ok(ran)
}
