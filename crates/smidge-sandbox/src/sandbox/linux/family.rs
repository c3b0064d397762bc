//! A command's processes: their limits, and whom they may signal.

use std::{fs, io};

use rustix::io::Errno;

use super::supervisor::{Response, Supervisor};
use super::target::Target;
use crate::sandbox::Policy;

/// A cap on address space would stop runtimes and sanitizers that reserve far more than they use,
/// so what is in use is counted instead.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    memory: u64,
    tasks: u64,
}

impl Limits {
    pub(super) fn of(policy: &Policy) -> Self {
        let machine = rustix::system::sysinfo();
        let half = machine.totalram * u64::from(machine.mem_unit) / 2;
        Self { memory: policy.memory.unwrap_or(half), tasks: policy.processes }
    }

    /// A bound for the kernel, which counts all of a user's tasks. It holds a fork bomb until the
    /// next count.
    pub(super) fn ceiling(&self) -> u64 {
        u64::from(rustix::system::sysinfo().procs).saturating_add(self.tasks.saturating_mul(2))
    }

    /// What the processes under `keeper` have too much of.
    pub(super) fn excess(&self, keeper: u32) -> Option<String> {
        let family = descendants(keeper);
        let tasks: u64 = family.iter().map(|member| member.threads).sum();
        if tasks > self.tasks {
            let limit = self.tasks;
            return Some(format!("more than {limit} processes and threads, and ended the command"));
        }
        let sum = |measure: fn(u32) -> Option<u64>| -> u64 {
            family.iter().filter_map(|member| measure(member.pid)).sum()
        };
        // The quick sum counts twice what forks share, so the slow one has the last word.
        let is_over = sum(resident) > self.memory && sum(proportional) > self.memory;
        is_over.then(|| {
            format!("more than {} MiB of memory, and ended the command", self.memory >> 20)
        })
    }
}

impl Supervisor {
    /// Without a process namespace. Landlock's own rule would also keep a command from stopping
    /// the server that an earlier one started.
    pub(super) fn signal(&self, target: &Target, pid: i32) -> io::Result<Response> {
        if pid == 0 || target.proc(format_args!("task/{pid}")).exists() {
            return Ok(Response::Proceed);
        }
        let keepers = self.shared.keepers.lock().unwrap().clone();
        let id = pid.unsigned_abs();
        let is_ours = if pid > 0 {
            let parent = Kin::of(id).ok_or(Errno::SRCH)?.parent;
            std::iter::successors(Some(parent), |&it| Some(Kin::of(it)?.parent))
                .any(|ancestor| keepers.contains(&ancestor))
        } else {
            (keepers.into_iter().flat_map(descendants))
                .any(|member| Kin::of(member.pid).is_some_and(|it| it.group == id))
        };
        match is_ours {
            true => Ok(Response::Proceed),
            false if pid < 0 => Err(Errno::SRCH.into()),
            false => Err(Errno::PERM.into()),
        }
    }
}

pub(super) struct Member {
    pub(super) pid: u32,
    threads: u64,
}

pub(super) fn descendants(keeper: u32) -> Vec<Member> {
    let mut family = Vec::new();
    let mut pending = vec![keeper];
    while let Some(pid) = pending.pop() {
        let mut threads = 0;
        for task in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
            let children = fs::read_to_string(task.path().join("children")).unwrap_or_default();
            pending.extend(children.split_whitespace().flat_map(str::parse::<u32>));
            threads += 1;
        }
        if pid != keeper {
            family.push(Member { pid, threads });
        }
    }
    family
}

struct Kin {
    parent: u32,
    group: u32,
}

impl Kin {
    fn of(pid: u32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // After the name, which may hold anything, comes the state.
        let mut fields = stat.rsplit_once(')')?.1.split_whitespace().skip(1).map(str::parse);
        Some(Self { parent: fields.next()?.ok()?, group: fields.next()?.ok()? })
    }
}

fn resident(pid: u32) -> Option<u64> {
    let statm = fs::read_to_string(format!("/proc/{pid}/statm")).ok()?;
    let pages: u64 = statm.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size() as u64)
}

/// The process's share of the memory that no file backs.
fn proportional(pid: u32) -> Option<u64> {
    let Ok(rollup) = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")) else {
        return resident(pid);
    };
    let lines =
        rollup.lines().filter(|it| it.starts_with("Pss_Anon:") || it.starts_with("Pss_Shmem:"));
    lines.map(|line| Some(line.split_whitespace().nth(1)?.parse::<u64>().ok()? << 10)).sum()
}
