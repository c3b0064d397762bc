//! Which of a set's tasks to run.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use smidge_protocol::Problem;

use crate::{Task, TaskSet};

/// Its parts apply in turn, so that the shards of one selection add up to it. The default is all.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// Only these, unless there are none.
    pub ids: Vec<String>,
    pub first: Option<usize>,
    pub shard: Option<Shard>,
}

/// Every Nth task, starting with the Ith. It is written `I/N`, and I counts from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shard {
    number: usize,
    count: usize,
}

impl Selection {
    pub fn of<'a>(&self, set: &'a TaskSet) -> Result<Vec<&'a Task>, Problem> {
        let known: HashSet<_> = set.tasks().iter().map(|task| &task.id).collect();
        if let Some(unknown) = self.ids.iter().find(|id| !known.contains(id)) {
            return Err(Problem::usage(
                format!("there is no task with the id `{unknown}`"),
                format!("name one of the set's, such as `{}`", set.tasks()[0].id),
            ));
        }
        let wanted: HashSet<_> = self.ids.iter().collect();
        let Shard { number, count } = self.shard.unwrap_or(Shard { number: 1, count: 1 });
        Ok((set.tasks().iter())
            .filter(|task| wanted.is_empty() || wanted.contains(&task.id))
            .take(self.first.unwrap_or(usize::MAX))
            .skip(number - 1)
            .step_by(count)
            .collect())
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(number, count): (&str, &str)| {
            Some(Self { number: number.parse().ok()?, count: count.parse().ok()? })
        };
        (text.split_once('/').and_then(parse))
            .filter(|shard| (1..=shard.count).contains(&shard.number))
            .ok_or("write it as I/N with I from 1 to N, such as 1/4")
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}
