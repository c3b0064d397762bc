//! What holds beside the task, in brief. It opens the question for an answer, a command or an edit.

use crate::{PROMPTS, Shape};

#[derive(Debug, Clone, Default)]
pub struct Context {
    /// Instructions, skills and memories.
    pub text: String,
    /// Some of it was picked for this task, and may be all that an answer needs.
    pub bears_on_task: bool,
    /// What the task refers back to, with a word such as "it".
    pub earlier: Option<Exchange>,
    pub shape: Shape,
}

#[derive(Debug, Clone)]
pub struct Exchange {
    pub request: String,
    pub reply: String,
}

impl Context {
    pub(crate) fn before(&self, question: &str) -> String {
        let question = self.earlier.iter().fold(question.to_owned(), |question, earlier| {
            let Exchange { request, reply } = earlier;
            PROMPTS
                .fill("earlier", &[("request", request), ("reply", reply), ("question", &question)])
        });
        PROMPTS.fill("standing", &[("standing", &self.text), ("question", &question)])
    }

    /// The words by which to find the code that `task` is about.
    pub(crate) fn query(&self, task: &str) -> String {
        self.earlier.iter().fold(task.to_owned(), |task, it| format!("{task}\n{}", it.request))
    }

    /// After "Fix the failing test", only the reply's opening says which code "that" is.
    pub(crate) fn query_for_answer(&self, task: &str) -> String {
        let opening = self.earlier.iter().flat_map(|it| it.reply.lines().next());
        opening.fold(self.query(task), |query, line| query + "\n" + line)
    }
}
