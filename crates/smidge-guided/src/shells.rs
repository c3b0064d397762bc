//! Guided work with lasting shells: start something, use it, ask about it and stop it.

use regex::regex;
use serde_json::json;
use smidge_model::Request;
use smidge_protocol::{Message, Problem};
use smidge_sandbox::Phase;
use smidge_tools::{Shells, mentions};
use smidge_verify::Baseline;

use crate::{Finding, Guide, PROMPTS};

/// A model on a CPU reads this in a few seconds.
const DIGEST_BYTES: usize = 1600;
const ANSWER_TOKENS: usize = 120;

/// Whether `text` plainly asks what a shell is doing, and wants nothing done.
pub fn is_question_about_shells(text: &str) -> bool {
    let shell =
        regex!(r"(?xi)\b(server|watcher|build|shells?|output|logs?|logged|running|port|printed)\b");
    asks_about_output(text.trim())
        && shell.is_match(text)
        && !regex!(r"(?xi)\b(can|could|would|will)\s+(you|we)\b").is_match(text)
}

/// Whether `request` asks for something that runs on while other work is done.
pub fn starts_something_lasting(request: &str) -> bool {
    mentions(request, &["start", "launch", "run", "bring", "spin"])
        && clauses(request).into_iter().any(orders_start)
}

/// The request for an answer to `question` from what the shells have printed.
pub fn question_about_shells(shells: &Shells, question: &str) -> Request {
    let digest =
        if shells.is_empty() { "No shell is open.".into() } else { shells.digest(DIGEST_BYTES) };
    let question = PROMPTS
        .fill("about_shells", &[("shells", &digest), ("question", &shells.redact(question))]);
    let messages = vec![Message::system(PROMPTS.fill("assistant", &[])), Message::user(question)];
    Request { max_tokens: ANSWER_TOKENS, ..Request::new(messages) }
}

fn clauses(request: &str) -> Vec<&str> {
    let (mut clauses, mut start) = (Vec::new(), 0);
    // Quoted text, in which a request is never split, or what splits it.
    let quote_or_break = regex!(
        r#"(?xi)`[^`]*` | "[^"]*" | (?<break> (?:[,.;]?\s+(?:and\s+then|and|then) | [,.;])\s+ )
        (?:please\s+|now\s+)? (?:start|launch|stop|kill|send|type|run|fetch|get|request|curl|check|show|tell|see|what|which|is|add|fix|change|make)\b"#
    );
    for gap in quote_or_break.captures_iter(request).filter_map(|found| found.name("break")) {
        clauses.push(request[start..gap.start()].trim());
        start = gap.end();
    }
    clauses.push(request[start..].trim());
    clauses
}

impl Guide<'_> {
    /// Carries out `request` clause by clause. `None` if it has nothing to do with shells.
    pub(crate) async fn shells(
        &self,
        request: &str,
        guard: Option<&Baseline>,
    ) -> Result<Option<Finding>, Problem> {
        let (shells, clauses) = (self.workbench.toolkit().shells(), clauses(request));
        let is_about_open_shell = |clause: &&str| {
            orders_stop(clause)
                || text_to_send(clause).is_some()
                || orders_fetch(clause)
                || asks_about_output(clause)
        };
        if !(starts_something_lasting(request)
            || !shells.is_empty() && clauses.iter().any(is_about_open_shell))
        {
            return Ok(None);
        }
        let (mut done, mut last_test) = (String::new(), None);
        for clause in clauses {
            match self.clause(clause, guard).await? {
                Finding::Done { summary, test } => {
                    (done, last_test) = (done + &summary + "\n", test)
                }
                failed => return Ok(Some(failed.after(&done))),
            }
        }
        if shells.list().iter().any(|shell| shell.status.phase == Phase::Running) {
            done += "What is still running ends when smidge does.";
        }
        Ok(Some(Finding::Done { summary: done.trim_end().to_owned(), test: last_test }))
    }

    async fn clause(&self, clause: &str, guard: Option<&Baseline>) -> Result<Finding, Problem> {
        let shells = self.workbench.toolkit().shells();
        if orders_start(clause) {
            return self.start(clause).await;
        }
        if let Some(name) = self.shell_meant_by(clause) {
            if orders_stop(clause) {
                return Ok(self.call("shell_stop", json!({ "name": name })).await.into());
            }
            if let Some(text) = text_to_send(clause) {
                let args = json!({ "name": name, "text": text });
                return Ok(self.call("shell_input", args).await.into());
            }
            let printed = shells.output(&name, 0, usize::MAX).unwrap_or_default();
            if let Some(command) = fetching_command(clause, &printed.lines) {
                return Ok(self.run_command(&command).await);
            }
        }
        match self.workbench.read_intent(clause).await? {
            intent if intent.wants_change() => self.edit(clause, guard).await,
            _ if asks_about_output(clause) => {
                self.next_iteration();
                let request = question_about_shells(shells, clause);
                let request =
                    Request { temperature: self.plain_request("").temperature, ..request };
                Ok(match self.meter.ask(&self.model, request).await?.reply.text.trim() {
                    "" => Finding::Stuck("The model gave no answer.".into()),
                    answer => Finding::Done { summary: answer.to_owned(), test: None },
                })
            }
            _ => {
                let running =
                    PROMPTS.fill("running", &[("shells", &shells.digest(DIGEST_BYTES / 2))]);
                self.command(clause, &running).await
            }
        }
    }

    async fn start(&self, clause: &str) -> Result<Finding, Problem> {
        let lower = clause.to_lowercase();
        let kind = ["server", "build", "watcher"].into_iter().find(|kind| lower.contains(kind));
        let shells = self.workbench.toolkit().shells();
        let earlier = self.shell_meant_by(clause).filter(|_| lower.contains("restart"));
        let earlier = shells.list().into_iter().find(|shell| Some(&shell.name) == earlier.as_ref());
        if let Some(shell) = earlier {
            self.call("shell_stop", json!({ "name": shell.name })).await;
            let args = json!({ "name": shell.name, "command": shell.status.command });
            return Ok(self.call("shell_start", args).await.into());
        }
        let Some(command) = self.starting_command(clause, kind == Some("server")).await? else {
            return Ok(Finding::Stuck("The model gave no whole command.".into()));
        };
        // The shell is the background.
        let command = command.trim_end_matches([' ', '&']);
        let name = shells.free_name(kind.unwrap_or("job"));
        Ok(self.call("shell_start", json!({ "name": name, "command": command })).await.into())
    }

    /// The shell that `clause` names, or else the one whose command began last.
    fn shell_meant_by(&self, clause: &str) -> Option<String> {
        let shells = self.workbench.toolkit().shells().list();
        let is_named = |name: &str| {
            clause.split(|it: char| !it.is_alphanumeric()).any(|it| it.eq_ignore_ascii_case(name))
        };
        let rank = |shell: &&smidge_tools::ShellStatus| {
            (!is_named(&shell.name), shell.status.phase != Phase::Running, shell.status.elapsed)
        };
        shells.iter().min_by_key(rank).map(|shell| shell.name.clone())
    }
}

fn orders_start(clause: &str) -> bool {
    let wording = regex!(
        r"(?xi)^(please\s+|now\s+)?( (start|launch)\s+` | (start|launch|restart|run|bring\s+up|spin\s+up)\s+(\S+\s+){0,3}(server|watcher)([\s.!]*$|\s+(on|in|with|using|at|for|again)\b)
            | (start|launch)\s+(the\s+|a\s+)?(\w+\s+)?(app|build)\b | (start|launch|run)\s.*\bin\s+(the\s+background|a\s+shell)\b )"
    );
    wording.is_match(clause)
}

fn orders_stop(clause: &str) -> bool {
    let wording =
        regex!(r"(?xi)^(please\s+|now\s+)?(stop|kill|shut\s+down)\s+(the\s+)?(\S+\s*){1,2}$");
    wording.is_match(clause)
}

fn text_to_send(clause: &str) -> Option<&str> {
    let order =
        regex!(r#"(?xi)^(?:please\s+|now\s+)?(?:send|type)\s+(?:it\s+)?(?:`([^`]*)`|"([^"]*)")"#);
    let found = order.captures(clause)?;
    Some(found.get(1).or(found.get(2))?.as_str())
}

fn orders_fetch(clause: &str) -> bool {
    regex!(r"(?xi)^(please\s+|now\s+)?(fetch|curl|request|get\s+/)").is_match(clause)
}

/// The command for "fetch /path", if the server has said where it listens.
fn fetching_command(clause: &str, printed: &str) -> Option<String> {
    let page = regex!(r"(?xi)\s`?(/([\w./?=&%-]*[\w/])?) | \b(?:front|home|index)\s?page\b");
    let address = regex!(r"(?xi)http://(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\]):(\d+)");
    let page = page.captures(clause).filter(|_| orders_fetch(clause))?;
    let port = address.captures_iter(printed).last()?[1].to_owned();
    let path = page.get(1).map_or("/", |path| path.as_str());
    Some(format!("curl -sS --fail-with-body 'http://localhost:{port}{path}'"))
}

fn asks_about_output(clause: &str) -> bool {
    let asks =
        clause.ends_with('?') || regex!(r"(?i)^(what|which|how|why|is|tell me)\b").is_match(clause);
    let output = regex!(
        r"(?xi)\b(server|watcher|build|shells?|output|logs?|logged|running|finished|port|print(ed)?|so\s+far|it)\b"
    );
    asks && output.is_match(clause) && !clause.to_lowercase().starts_with("where")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_split_at_its_verbs_but_not_inside_a_command() {
        assert_eq!(
            clauses("Start `make a and run b`, fetch /a and /b and then stop it."),
            ["Start `make a and run b`", "fetch /a and /b", "stop it."]
        );
    }

    #[test]
    fn a_page_is_fetched_from_where_the_server_says_it_is() {
        let printed = "Serving on http://0.0.0.0:8000/\n";
        let address =
            |clause| Some(fetching_command(clause, printed)?.rsplit(' ').next()?.to_owned());
        assert_eq!(address("fetch /a?b=1.").unwrap(), "'http://localhost:8000/a?b=1'");
        assert_eq!(address("request its front page").unwrap(), "'http://localhost:8000/'");
        assert_eq!((address("fetch all users"), address("delete /a")), (None, None));
    }

    #[test]
    fn only_a_plain_question_is_about_the_shells() {
        for text in ["Is the server up yet?", "what has the build printed?"] {
            assert!(is_question_about_shells(text), "{text}");
        }
        for text in ["Can you restart the server?", "Fix the build", "Why is it slow?"] {
            assert!(!is_question_about_shells(text), "{text}");
        }
    }

    #[test]
    fn only_what_runs_on_gets_a_shell() {
        let cases = [
            ("start the dev server and fetch /", true),
            ("run `make` in the background", true),
            ("Fix the typo, then start the server", true),
            ("run the tests", false),
            ("run the server tests", false),
            ("Start with the parser", false),
            ("How do I start the server?", false),
        ];
        for (request, expected) in cases {
            assert_eq!(starts_something_lasting(request), expected, "{request}");
        }
    }
}
