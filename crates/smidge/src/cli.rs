//! The command line. Scripts depend on it.

use std::error::Error;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};
use smidge_protocol::{Mode, Permissions, Role};
use smidge_settings::Flags;

const EXAMPLES: &str = "\
Examples:
  smidge                 talk to it in this terminal
  smidge -p 'Fix the failing test' --test 'pytest -q'
  smidge -p 'Where are retries handled?'
  smidge undo

Exit status: 0 done, 1 not done, 2 wrong usage or settings, 3 no model, 130 cancelled.";

/// A coding agent that gets real work out of small local models.
#[derive(Parser)]
#[command(name = "smidge", version, after_help = EXAMPLES)]
pub(crate) struct Cli {
    /// Do one task, with piped input attached to it
    #[arg(short, long, value_name = "TASK", allow_hyphen_values = true, value_parser = not_blank)]
    pub prompt: Option<String>,
    /// The command that must pass for the task to be done
    #[arg(long, value_name = "CMD", value_parser = not_blank)]
    pub test: Option<String>,
    /// Let a pass rest on changes to failing tests, or on a check that is switched off; with GLOB, only in those files
    #[arg(long, global = true, value_name = "GLOB", num_args = 0..=1, require_equals = true, default_missing_value = "**")]
    allow_test_changes: Option<Vec<String>>,
    /// Make a plan first, and change nothing until it is accepted
    #[arg(long)]
    pub plan: bool,
    /// Go on with this folder's newest session
    #[arg(long = "continue", group = "session")]
    pub continue_newest: bool,
    /// Go on with a session
    #[arg(long, value_name = "ID", group = "session")]
    pub resume: Option<String>,
    /// Keep no session
    #[arg(long, group = "session")]
    pub no_session: bool,
    #[command(flatten)]
    pub options: Options,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Args)]
#[command(next_help_heading = "Options for every command")]
pub(crate) struct Options {
    /// The workspace
    #[arg(short = 'C', global = true, value_name = "DIR", default_value = ".", value_hint = ValueHint::DirPath)]
    pub folder: PathBuf,
    /// auto, a catalog name, FILE.gguf, hf:OWNER/REPO[:QUANT], mock:SCRIPT or PROVIDER:NAME
    #[arg(short, long, global = true)]
    model: Option<String>,
    /// The provider's address, as http://127.0.0.1:8080/v1
    #[arg(long, global = true, value_name = "URL")]
    base_url: Option<String>,
    /// Who picks the steps
    #[arg(long, global = true, ignore_case = true)]
    #[arg(value_parser = one_of::<Mode>(&["auto", "tools", "guided"]))]
    mode: Option<Mode>,
    /// Another harness's tools in place of smidge's: claude, codex or grok
    #[arg(long, global = true, value_name = "NAME")]
    pack: Option<String>,
    /// What needs no approval; by default ask in a conversation, else workspace. full has no sandbox
    #[arg(long, global = true, value_name = "LEVEL", ignore_case = true)]
    #[arg(value_parser = one_of::<Permissions>(&["read-only", "ask", "workspace", "full"]))]
    permissions: Option<Permissions>,
    /// Stop after this many requests to the model
    #[arg(long, global = true, value_name = "N")]
    max_turns: Option<usize>,
    /// Start again from the same files until the tests pass, at most this often in all
    #[arg(long, global = true, value_name = "N")]
    attempts: Option<usize>,
    /// Stop after this long
    #[arg(long, global = true, value_name = "SECONDS", value_parser = seconds)]
    time_limit: Option<Duration>,
    /// The model's window
    #[arg(long, global = true, value_name = "TOKENS")]
    context: Option<usize>,
    /// How varied the model's replies are, from 0 to 2
    #[arg(long, global = true, value_name = "T")]
    temperature: Option<f32>,
    /// Threads for the embedded model
    #[arg(long, global = true, value_name = "N")]
    threads: Option<usize>,
    /// A model for main, fast, edit, complete, vision, embed or fallback
    #[arg(long, global = true, value_name = "NAME=MODEL", value_parser = role)]
    role: Vec<(Role, String)>,
    /// Send every request to the main model
    #[arg(long, global = true)]
    no_router: bool,
    /// The form of the result on standard output
    #[arg(long, global = true, value_name = "FORM", default_value = "text", ignore_case = true)]
    pub output: Format,
    /// More settings, above the project's
    #[arg(long, global = true, value_name = "FILE")]
    pub settings: Option<PathBuf>,
    /// More MCP servers, in the form of .mcp.json
    #[arg(long, global = true, value_name = "FILE")]
    pub mcp_config: Vec<PathBuf>,
    /// Trust this folder's settings for this run
    #[arg(long, global = true)]
    pub trust: bool,
    /// Allow the tools that search, fetch pages and generate images
    #[arg(long, global = true)]
    web: bool,
    /// Show each decision that smidge makes
    #[arg(long, global = true)]
    pub debug: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
    StreamJson,
    Patch,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Mend what is red: merge conflicts, type errors, failing tests and lint
    Fix {
        /// Only in these files and folders
        paths: Vec<PathBuf>,
        /// A command that prints `path:line: message`, in place of the project's own checks
        #[arg(long, value_name = "CMD", value_parser = not_blank)]
        check: Vec<String>,
        /// The tests, in place of the project's usual command
        #[arg(long, value_name = "CMD", value_parser = not_blank)]
        test: Option<String>,
    },
    /// Write tests for the lines of a file that no test runs
    Cover {
        path: PathBuf,
        /// The tests, in place of the project's usual command
        #[arg(long, value_name = "CMD", value_parser = not_blank)]
        test: Option<String>,
    },
    /// Serve fix, cover, find and suspects to another agent, over the Model Context Protocol
    Mcp,
    /// Work in the browser
    Web(crate::commands::web::Options),
    /// Run one tool, exactly as the agent would
    Tool {
        name: String,
        /// The arguments, as a JSON object
        #[arg(default_value = "{}")]
        json: String,
    },
    /// Take back what the latest request changed
    Undo(Undo),
    /// List, show, export and delete sessions, or go back in one
    Sessions {
        #[command(subcommand)]
        action: Option<Sessions>,
    },
    /// List, pull and remove models, or stop their workers
    Models {
        #[command(subcommand)]
        action: Option<Models>,
    },
    /// Show each setting and where it comes from
    Config {
        #[command(subcommand)]
        action: Option<Config>,
    },
    /// Show the most relevant files and signatures
    Map {
        /// Rank them for this task
        task: Vec<String>,
        /// The size of the map
        #[arg(long, default_value_t = 1000)]
        tokens: usize,
    },
    /// Find the code that a query, or a failing test run, is about
    Find {
        query: Vec<String>,
        /// Run this command, and list the functions that may be to blame
        #[arg(long, value_name = "CMD", value_parser = not_blank)]
        test: Option<String>,
        /// The most places to list
        #[arg(long, default_value_t = 10)]
        limit: usize,
    },
    /// Print the code that belongs at a position
    Complete {
        file: PathBuf,
        /// From 1
        #[arg(long)]
        line: usize,
        /// From 1, in characters; the code goes before the character in this column
        #[arg(long)]
        column: usize,
    },
    /// Be an editor's agent, over the Agent Client Protocol
    Acp,
    /// Serve inline completion to an editor
    Lsp {
        /// Standard input and output are the only transport; editors pass this anyway
        #[arg(long, hide = true)]
        stdio: bool,
    },
    /// Measure how many tasks are solved, and compare runs
    Bench {
        #[command(subcommand)]
        action: crate::commands::bench::Action,
    },
    /// Check the build, the machine, the model and the sandbox
    Doctor,
    /// Print the script that completes smidge's command line in a shell
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder
    Man {
        #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
        pages: PathBuf,
    },
    #[command(hide = true)]
    Worker { assignment: String },
}

#[derive(Args)]
pub(crate) struct Undo {
    /// A request or an undo, by its number in --list
    #[arg(group = "which")]
    pub id: Option<u64>,
    /// Take back the latest undo
    #[arg(long, group = "which")]
    pub redo: bool,
    /// List what can be undone
    #[arg(long, group = "which")]
    pub list: bool,
    /// Say what would be restored, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Subcommand)]
pub(crate) enum Sessions {
    /// List this folder's sessions
    List {
        /// Those of every folder
        #[arg(long)]
        all: bool,
    },
    /// Print a session's numbered requests and their results
    Show { id: String },
    /// Print a whole session as Markdown, or as JSON with --output json
    Export { id: String },
    /// Delete a session
    Delete { id: String },
    /// Branch a session from just before one of its requests
    Back {
        id: String,
        /// The request's number in `show`
        request: usize,
        /// Undo what that request and the later ones changed, too
        #[arg(long)]
        restore: bool,
    },
}

#[derive(Subcommand)]
pub(crate) enum Models {
    /// List the catalog, what is on disk, and what local servers offer
    List,
    /// Download a model
    Pull {
        #[arg(default_value = "auto")]
        name: String,
    },
    /// Delete a downloaded model
    #[command(alias = "rm")]
    Remove { name: String },
    /// Stop the workers, which frees their memory
    Stop,
}

#[derive(Subcommand)]
pub(crate) enum Config {
    /// Trust this folder's settings until the parts that need trust change
    Trust,
}

impl Cli {
    pub(crate) fn flags(&self) -> Flags {
        let options = &self.options;
        let mut flags = Flags {
            model: options.model.clone(),
            base_url: options.base_url.clone(),
            mode: options.mode,
            pack: options.pack.clone(),
            permissions: options.permissions,
            test: self.test.clone(),
            allow_test_changes: self.allow_test_changes.clone(),
            max_turns: options.max_turns,
            attempts: options.attempts,
            time_limit: options.time_limit,
            context: options.context,
            temperature: options.temperature,
            threads: options.threads,
            router: options.no_router.then_some(false),
            web_enabled: options.web.then_some(true),
            ..Flags::default()
        };
        for (role, model) in options.role.iter().cloned() {
            *if role == Role::Main {
                &mut flags.model
            } else {
                &mut flags.roles[role as usize].model
            } = Some(model);
        }
        flags
    }
}

/// Names the choices to clap, for the help and the shells.
fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err: Error + Send + Sync + 'static> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}

fn not_blank(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("it is empty") } else { Ok(text.to_owned()) }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("give a number of seconds")
}

fn role(text: &str) -> Result<(Role, String), String> {
    let (role, model) = text.split_once('=').ok_or("write it as NAME=MODEL")?;
    Ok((role.parse().map_err(|error| format!("{error}"))?, model.to_owned()))
}
