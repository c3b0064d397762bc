//! Times a command in each tier, or runs it once.
//!
//!     sandbox time ROUNDS MEGABYTES LINE
//!     sandbox run LEVEL LINE [GRANT...]

use std::error::Error;
use std::process::Stdio;
use std::time::{Duration, Instant};

use smidge_sandbox::{Command, Level, Policy, Shell, package_manager_grants};

const LIMIT: Duration = Duration::from_secs(600);

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [mode, rounds, megabytes, line] if mode == "time" => {
            // Starting a command forks this process, which costs more the more it holds.
            let _held = std::hint::black_box(vec![1_u8; megabytes.parse::<usize>()? << 20]);
            time(rounds.parse()?, line).await
        }
        [mode, level, line, grants @ ..] if mode == "run" => {
            let shell = shell(serde_json::from_value(level.as_str().into())?)?;
            let mut command = Command::new(line, LIMIT);
            command.grants = grants.iter().map(|grant| grant.parse()).collect::<Result<_, _>>()?;
            command.grants.extend(package_manager_grants(line).unwrap_or_default());
            let ran = shell.run(&command).await?;
            println!(
                "{}{:?} in {:.2?} under {}",
                ran.output,
                ran.ending,
                ran.elapsed,
                shell.tier().level
            );
            ran.denials.iter().for_each(|denial| println!("{denial}"));
            Ok(())
        }
        _ => {
            Err("usage: sandbox time ROUNDS MEGABYTES LINE | sandbox run LEVEL LINE [GRANT...]"
                .into())
        }
    }
}

fn shell(max_level: Level) -> std::io::Result<Shell> {
    Ok(Shell::sandboxed(&std::env::current_dir()?, Policy { max_level, ..Policy::default() }))
}

/// Takes turns, so that a busy spell slows all alike, and prints the medians.
async fn time(rounds: usize, line: &str) -> Result<(), Box<dyn Error>> {
    let shells = [shell(Level::None)?, shell(Level::Landlock)?, shell(Level::Namespaces)?];
    for shell in &shells {
        let started = Instant::now();
        println!("{}: ready in {:.2?}", shell.tier().level, started.elapsed());
    }
    let command = Command::new(line, LIMIT);
    let mut times = [const { Vec::new() }; 4];
    for _ in 0..rounds.max(1) {
        let started = Instant::now();
        std::process::Command::new("/bin/sh").args(["-c", line]).stdout(Stdio::null()).status()?;
        times[0].push(started.elapsed());
        for (shell, times) in shells.iter().zip(&mut times[1..]) {
            let started = Instant::now();
            let ran = shell.run(&command).await?;
            times.push(started.elapsed());
            assert!(ran.succeeded(), "{ran:?}");
        }
    }
    let names = shells.iter().map(|shell| shell.tier().level.to_string());
    for (name, mut times) in ["bare sh".to_owned()].into_iter().chain(names).zip(times) {
        times.sort();
        println!("{name}: {:.2?}", times[times.len() / 2]);
    }
    Ok(())
}
