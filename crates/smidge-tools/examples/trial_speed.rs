//! Times trials, and compares their verdicts with those of the plain command.
//!
//!     trial_speed FOLDER COMMAND < CANDIDATES
//!
//! Each line of the input is a candidate: `{"path": "a.py", "content": "..."}`.

use std::error::Error;
use std::time::{Duration, Instant};

use serde::Deserialize;
use smidge_code::{focused_command, unknown_name};
use smidge_tools::Toolkit;
use smidge_verify::limit_after;
use smidge_workspace::Change;

#[derive(Deserialize)]
struct Candidate {
    path: std::path::PathBuf,
    content: String,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let [_, folder, command] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: trial_speed FOLDER COMMAND < CANDIDATES".into());
    };
    let toolkit = Toolkit::open(folder)?;
    let ticket = toolkit.begin("timing", "").await?;
    let began = Instant::now();
    ticket.tester("true").try_within(Duration::MAX).await?;
    println!("first view: {:.1?}", began.elapsed());

    let whole = ticket.tester(command);
    let failing = whole.run(None).await?.report.failing;
    let plain = whole.with_command(focused_command(command, &failing).unwrap_or(command.clone()));
    let start = plain.run(None).await?;
    let began = Instant::now();
    let mut fork = plain.fork(&start).await.ok_or("the runner cannot be forked")?;
    println!("forks ready: {:.1?}", began.elapsed());

    let (mut times, mut passes, mut dropped, mut differing) = ([Vec::new(), Vec::new()], 0, 0, 0);
    for (line, number) in std::io::stdin().lines().zip(1..) {
        let Candidate { path, content } = serde_json::from_str(&line?)?;
        let before = Some(toolkit.workspace().read(&path)?);
        let changes = [Change { path, before, after: Some(content.into()) }];
        let began = Instant::now();
        let quick = match unknown_name(&changes[0]) {
            Some(_) => None,
            None => Some(fork.try_out(&changes, 1).await?.ok_or("no fork takes this change")?),
        };
        times[0].push(began.elapsed());
        let began = Instant::now();
        let real = plain.with_changes(&changes).try_within(limit_after(start.elapsed)).await?;
        times[1].push(began.elapsed());
        (passes, dropped) =
            (passes + usize::from(real.passed()), dropped + usize::from(quick.is_none()));
        if quick.as_ref().is_some_and(|run| run.passed()) != real.passed() {
            differing += 1;
            println!(
                "candidate {number}: {:?}, but {:?}",
                quick.map(|run| run.ending),
                real.ending
            );
        }
    }
    for (way, mut times) in ["in a fork", "by the command"].into_iter().zip(times) {
        times.sort();
        let mean = times.iter().sum::<Duration>() / times.len().max(1) as u32;
        println!(
            "{way}: median {:.1?}, mean {mean:.1?}",
            times.get(times.len() / 2).ok_or("no candidates")?
        );
    }
    println!("{passes} pass, {dropped} are dropped unrun, {differing} verdicts differ");
    Ok(())
}
