//! Tells a broken environment from a bug.
//!
//! The environment is to blame only if it explains every failure. One failure that it does not
//! explain is work to be done, whatever else the run printed.

mod accounts;
mod missing;

use std::collections::HashMap;

use bstr::ByteSlice;
use smidge_sandbox::{Denial, Grant};
use smidge_workspace::Workspace;

use self::accounts::Account;
use self::missing::Project;
use super::{Patterns, frames, lines, without_colour};
use crate::files::Locator;

/// The source of this many failing tests is read, to see whether they provoke the error.
const TESTS_READ: usize = 20;

/// Why tests fail through no fault of the code.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Breakage {
    Denied(Denial),
    /// A server is not there. This is the line that says so.
    Refused(String),
    /// `install` is the command that would mend it.
    Missing {
        name: String,
        install: String,
    },
}

static REFUSED: Patterns = Patterns::new(&[
    r"[Cc]onnection refused|ECONNREFUSED|ConnectionRefused(?:Error: \[|,)|Connect call failed",
    r"Connection to \S+ refused|Can't connect to (?:local )?(?:MySQL )?server",
    r"connection to server on socket .* failed: No such file",
    r"^(?:TypeError.*: |error: ')fetch failed",
]);
static UNREACHABLE: Patterns = Patterns::new(&[
    r"[Nn]etwork is unreachable|ENETUNREACH|EAI_AGAIN|ENOTFOUND|UnknownHostException",
    r"failure in name resolution|not translate host name|dial tcp: lookup|n't resolve host",
]);
static FORBIDDEN: Patterns =
    Patterns::new(&[r"(?i-u:permission denied|not permitted|read-only file)|EACCES|EPERM|EROFS"]);
static ADDRESS: Patterns = Patterns::new(&[r"(?:\d\.\d+|localhost|::1\]?):\d\d|port[ =]\d"]);
static ABSENT: Patterns = Patterns::new(&[r"[Nn]o such file|ENOENT|NoSuchFileException"]);

static ASSERTION: Patterns = Patterns::new(&[
    r"Assertion(?:Failed)?Error|ComparisonFailure|ERR_ASSERTION|DID NOT RAISE|Error: +Not equal",
    r"^(?:assert |assertion .*failed|expect\(|Expected[ :])",
]);
static COMPARISON: Patterns = Patterns::new(&[r"(?-u:\b)(?:want|wanted|expected)[ :]"]);
/// After a sign of breakage, these show that the code went on and then failed by itself.
static LATER_FAULT: Patterns = Patterns::new(&[
    r"^(?:Name|Type|Attribute|Key|Value|Index|Syntax|UnboundLocal|ZeroDivision|Reference|Range|)Error: ",
    r"^\S+_test\.go:\d+: |^panic: runtime error|^thread '.*panicked at",
]);

/// What a test is called when the error is the very subject.
static PROVOKED: Patterns = Patterns::new(&[
    r"(?i-u:unreach|offline|unavailable|(?:is|server|db|service)[ _]?down|retr(?:y|ies)|falls?[ _]?back|graceful)",
    r"(?i-u:(?:no|without(?:[ _](?:a|the))?)[ _]?(?:server|connection|network|database)|not[ _]?installed)",
]);
static PROVOKING_NAME: Patterns =
    Patterns::new(&[r"(?i-u:refus|connect(?:ion)?[ _]?(?:error|fail)|closed[ _]?port|unwritable)"]);
static EXPECTS_ERROR: Patterns =
    Patterns::new(&[r"[rR]aises\w*\(|[.]rejects|[tT]hrows\w*\(|toThrow|should_panic"]);
static STARTS_SERVER: Patterns = Patterns::new(&[
    r"[.][lL]isten\(|serve_forever|Popen\(|spawn\(|fork\(|httptest[.]|TcpListener|ServerSocket|HTTPServer\(|start_server\(",
]);

/// What is wrong with the environment, if that is why a test run with this `output` failed.
pub fn breakage(
    workspace: &Workspace,
    request: &str,
    output: &str,
    denials: &[Denial],
) -> Option<Breakage> {
    let output = without_colour(output);
    let lines = lines(&output);
    let locator = Locator::new(workspace);
    let project = Project { workspace, locator: &locator, request };
    let accounts = accounts::read(&lines);
    if accounts.iter().all(|account| account.name.is_empty())
        && let Some(unbuilt) = project.unbuilt(&lines)
    {
        return Some(unbuilt);
    }

    let mut judge = Judge { project, denials, verdicts: HashMap::new() };
    let causes = accounts.iter().map(|account| judge.cause(account)).collect::<Option<Vec<_>>>()?;
    let sample = accounts.iter().zip(&causes).take(TESTS_READ);
    let (provoked, unprovoked): (Vec<_>, Vec<_>) =
        sample.partition(|(account, cause)| judge.is_provoked(account, cause));
    // Among many tests that all lack their database, one is bound to have "retry" in its name.
    let (_, cause) = *unprovoked.first().filter(|_| unprovoked.len() > provoked.len())?;
    Some(cause.clone())
}

struct Judge<'a> {
    project: Project<'a>,
    denials: &'a [Denial],
    /// For each line that reports a missing module, whether that is a dependency.
    verdicts: HashMap<String, Option<Breakage>>,
}

impl Judge<'_> {
    fn cause(&mut self, account: &Account) -> Option<Breakage> {
        let said = &account.said;
        let compares = |line: &str| {
            COMPARISON.is_match(line) && !line.contains("no error") && !line.contains("nil")
        };
        if said.iter().any(|it| ASSERTION.is_match(it) || it.contains("_test.go:") && compares(it))
        {
            return None;
        }
        let has_address = said.iter().any(|line| ADDRESS.is_match(line));
        let signs: Vec<_> =
            (0..said.len()).filter(|&at| self.is_sign(said[at], has_address)).collect();
        let at = *signs.last()?;
        let (line, later) = (said[at], &said[at + 1..]);
        if signs.len() < account.failures
            || compares(line)
            || later.iter().any(|line| LATER_FAULT.is_match(line))
            || account.last_word.is_some_and(|last| last > at)
        {
            return None;
        }
        if missing::is_reported(line) {
            let verdict = self.verdicts.entry(line.to_owned());
            return verdict.or_insert_with(|| self.project.dependency(line, account.lines)).clone();
        }
        let denial = signs.iter().find_map(|&at| self.denial(said[at], has_address));
        let refused = || Breakage::Refused(said[signs[0]].to_owned());
        Some(denial.cloned().map_or_else(refused, Breakage::Denied))
    }

    fn is_sign(&self, line: &str, has_address: bool) -> bool {
        REFUSED.is_match(line)
            || missing::is_reported(line)
            || self.denial(line, has_address).is_some()
    }

    /// The denial that `line` is the symptom of. A failure that names no address may be any port's.
    fn denial(&self, line: &str, has_address: bool) -> Option<&Denial> {
        let is_barred =
            || FORBIDDEN.is_match(line) && !line.contains(" '/") && !line.contains(" /");
        let names = |name: &str| {
            let mut words = line.split(|c: char| !c.is_alphanumeric() && c != '_');
            words.any(|word| word == name)
        };
        self.denials.iter().find(|denial| match &denial.grant {
            Some(Grant::Port(port)) => {
                (REFUSED.is_match(line) || is_barred())
                    && (names(&port.to_string()) || !has_address)
            }
            Some(Grant::OwnServers) => is_barred(),
            Some(Grant::Network) => UNREACHABLE.is_match(line),
            Some(Grant::Env(name)) => names(name),
            Some(Grant::Read(path) | Grant::Write(path) | Grant::Socket(path)) => {
                (FORBIDDEN.is_match(line) || ABSENT.is_match(line))
                    && path.file_name().is_some_and(|name| line.contains(&*name.to_string_lossy()))
            }
            None => {
                denial.what.contains(".git") && line.contains(".git") && FORBIDDEN.is_match(line)
            }
        })
    }

    /// Whether the test brings the error about, or is there to see it handled.
    fn is_provoked(&self, account: &Account, cause: &Breakage) -> bool {
        if PROVOKED.is_match(account.name) || PROVOKING_NAME.is_match(account.name) {
            return true;
        }
        let Project { workspace, locator, .. } = self.project;
        let frames = frames::read(account.lines);
        let is_mocked =
            frames.first().is_some_and(|frame| frame.path.ends_with("unittest/mock.py"));
        let mut sources = frames.iter().filter_map(|frame| {
            Some((workspace.read(&locator.locate(&frame.path)?).ok()?, frame.line))
        });
        let Some(innermost) = sources.next() else { return is_mocked };
        let outermost = sources.next_back();
        let any_of =
            |(source, line): &(Vec<u8>, usize), before: usize, fits: &dyn Fn(&str) -> bool| {
                let lines = source.lines().take(*line).skip(line.saturating_sub(before + 1));
                lines.map(|line| line.to_str_lossy()).any(|line| fits(&line))
            };
        let test = outermost.as_ref().unwrap_or(&innermost);
        let is_staged = |line: &str| REFUSED.is_match(line) || missing::is_reported(line);
        is_mocked
            || any_of(&innermost, 0, &is_staged)
            || any_of(test, 1, &|line| EXPECTS_ERROR.is_match(line))
            // A server that the tests start is the project's own, and so is its failure to listen.
            || matches!(cause, Breakage::Refused(_)) && STARTS_SERVER.is_match(&test.0.to_str_lossy())
    }
}
