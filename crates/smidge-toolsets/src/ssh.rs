//! The `ssh` toolset: one command on a host that the settings name, through the user's own OpenSSH.

use std::path::Path;
use std::sync::LazyLock;

use async_trait::async_trait;
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use smidge_protocol::Occupation;
use smidge_settings::Settings;
use smidge_tools::{
    Action, Effect, Lack, Registry, Tool, ToolError, Toolset, Workbench, clip_middle,
};
use smidge_workspace::sandbox::search_path_outside;
use smidge_workspace::{Command, Ending, Shell};

use crate::guiding::{PROMPTS, call, code_question, opening, pattern, with_attachment, write_code};

/// On the command line, they beat the user's `ssh_config`.
const OPTIONS: [&str; 12] = [
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "NoHostAuthenticationForLocalhost=no",
    "UpdateHostKeys=no",
    "ConnectTimeout=15",
    "RequestTTY=no",
    "RemoteCommand=none",
    "PermitLocalCommand=no",
    "ControlMaster=no",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
];
/// The connection to a jump host does not get the options, so its questions go to a program that fails.
const NEVER_ASK: [&str; 2] = ["SSH_ASKPASS_REQUIRE=force", "SSH_ASKPASS=false"];
/// The status with which `ssh` itself fails.
const SSH_FAILED: i32 = 255;
const MAX_COMMAND_BYTES: usize = 16 << 10;
const COMMAND_TOKENS: usize = 96;

static ORDERS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    let host = r"(?:the\s+)?(?:host\s+|server\s+)?`?(?<host>[\w@.:\[\]-]*[\w\]])`?(?:\s+(?:host|server|machine))?";
    let task = r"(?<task>(?:run|execute|show|list|check|print|count|tail|start|stop|restart|how\s+m(?:uch|any))\b.*?)";
    [
        format!(r"ssh\s+(?:(?:in|on)?to\s+)?{host}(?:\s+(?:and|to)|[,:])\s+(?<task>.+?)[\s.?]*$"),
        format!(r"on\s+{host}[,:]?\s+{task}[\s.?]*$"),
        format!(r"{task}\s+on\s+{host}(?:\s+(?:over|via|with)\s+ssh)?[\s.?]*$"),
    ]
    .map(|source| opening(&source))
});
static LITERAL: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:(?:run|execute)\s+)?`([^`]+)`$"));
/// What tells another machine from a file or a version, as in "run `ruff` on src".
static REMOTE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\bssh\s+((in|on)?to\s|\S+\s+(and|to)\s|\S+[,:]\s) | \b(over|via|with)\s+ssh\b
          | \bon\s+(the\s+)?`?
            ((staging|prod|production)([-\d][\w-]*)? | (web|db|app|server|host|vm)-?\d+ | \w+@[\w.:-]+)
            `?([\s,:]|[.?]*$)",
    )
});

pub(crate) fn register(registry: &mut Registry) {
    registry.add(Ssh::NAME, Ssh);
    registry.add_toolset(Ssh::NAME, Ssh);
}

/// A request to do something on one of the hosts.
#[derive(Debug, PartialEq)]
struct Order<'a> {
    host: &'a str,
    task: &'a str,
    /// The command, if the task is nothing but that.
    command: Option<&'a str>,
}

impl<'a> Order<'a> {
    fn in_request(request: &'a str, hosts: &'a [String]) -> Option<Self> {
        ORDERS.iter().find_map(|order| {
            let found = order.captures(request)?;
            let task = found.name("task")?.as_str();
            let command = LITERAL.captures(task).and_then(|it| Some(it.get(1)?.as_str().trim()));
            Some(Self { host: listed(&found["host"], hosts)?, task, command })
        })
    }
}

fn is_for_another_machine(request: &str) -> bool {
    REMOTE.is_match(request) && ORDERS.iter().any(|order| order.is_match(request))
}

/// The entry that is `name`, or else the only one that is `name` with a user or a port.
fn listed<'h>(name: &str, hosts: &'h [String]) -> Option<&'h str> {
    let is_that_machine = |entry: &&String| {
        let mut parts = entry.rsplit('@').next().unwrap_or_default().split(':');
        parts.next().is_some_and(|machine| machine.eq_ignore_ascii_case(name))
    };
    let mut machines = hosts.iter().filter(is_that_machine);
    let only = machines.next().filter(|_| machines.next().is_none());
    hosts.iter().find(|entry| *entry == name).or(only).map(String::as_str)
}

struct Ssh;

#[derive(Deserialize, JsonSchema)]
struct Args {
    host: String,
    command: String,
}

impl Tool for Ssh {
    const NAME: &str = "ssh";
    const DESCRIPTION: &str = "Run one command on another machine";
    type Args = Args;

    fn prepare<'a>(&'a self, args: Args, bench: &'a Workbench) -> Result<Action<'a>, ToolError> {
        let hosts = &bench.toolkit().settings().ssh_hosts;
        let host = listed(args.host.trim(), hosts).ok_or_else(|| {
            let hint = match &hosts[..] {
                [] => "the user can name hosts under ssh.hosts in the settings".to_owned(),
                hosts => format!("use one of {}", hosts.join(", ")),
            };
            ToolError::new(format!("`{:.80}` is not a host in the settings", args.host), hint)
        })?;
        let command = args.command.trim().to_owned();
        if command.is_empty() || command.len() > MAX_COMMAND_BYTES || command.contains('\0') {
            return Err(ToolError::new(
                "the command is empty, binary or too long",
                format!("give a command of up to {MAX_COMMAND_BYTES} bytes"),
            ));
        }
        if bench.redact(&command) != command {
            return Err(ToolError::new("the command holds a secret", "leave the secret out"));
        }
        let is_ordered = bench.is_direct()
            || Order::in_request(bench.request(), hosts)
                .is_some_and(|order| order.host == host && order.command == Some(&command));
        let effect = Effect::Remote { host: host.to_owned(), command: command.clone(), is_ordered };
        Ok(Action::new(effect, async move { run(host, &command, bench).await }))
    }
}

async fn run(host: &str, command: &str, bench: &Workbench<'_>) -> Result<String, ToolError> {
    let search_path = search_path_outside(bench.workspace().root());
    let search_path = format!("PATH={}", search_path.to_string_lossy());
    // Only in this form can a destination have a port.
    let destination = if host.contains(':') { format!("ssh://{host}") } else { host.to_owned() };
    let mut words = vec!["exec", "/usr/bin/env", &search_path];
    words.extend(NEVER_ASK.into_iter().chain(["ssh"]));
    words.extend(OPTIONS.iter().flat_map(|option| ["-o", option]));
    words.extend(["--", &destination, command]);

    let limit = bench.toolkit().settings().ssh_timeout;
    let _busy = bench.events().busy(Occupation::Command);
    // A relative path in the user's `ssh_config` must not find a file that the model wrote.
    let ran =
        Shell::new(Path::new("/")).run(&Command::new(shell_words::join(words), limit)).await?;
    let output = clip_middle(bench.redact(&ran.output).trim(), bench.output_bytes());
    let failure = match ran.ending {
        Ending::Exited(0) if output.is_empty() => return Ok("(no output)".into()),
        Ending::Exited(0) => return Ok(output),
        Ending::Exited(SSH_FAILED) => format!(
            "[ssh failed]\nhint: the user can check that `ssh {destination}` knows the host's key and logs in without a question"
        ),
        Ending::Exited(status) => format!("[exit status {status}]"),
        Ending::TimedOut | Ending::Stalled => format!(
            "[timed out after {} s; the command may still be running on {host}]",
            limit.as_secs_f64()
        ),
    };
    Err(ToolError(format!("{output}\n{failure}").trim_start().to_owned()))
}

#[async_trait]
impl Toolset for Ssh {
    fn has_everyday_name(&self) -> bool {
        true
    }

    fn is_offered(&self, settings: &Settings) -> bool {
        !settings.ssh_hosts.is_empty()
    }

    fn is_wanted(&self, request: &str, settings: &Settings) -> bool {
        Order::in_request(request, &settings.ssh_hosts).is_some()
    }

    fn lack(&self, request: &str, _: &Settings) -> Option<Lack> {
        is_for_another_machine(request).then_some(Lack {
            advice: "That machine is not one that the settings name. Add it to ssh.hosts.",
            is_vital: true,
        })
    }

    async fn notes(&self, _: &str, bench: &Workbench<'_>) -> String {
        PROMPTS.fill("ssh_notes", &[("hosts", &bench.toolkit().settings().ssh_hosts.join(", "))])
    }

    async fn guide(&self, bench: &Workbench<'_>) -> Option<Result<String, ToolError>> {
        let order = Order::in_request(bench.request(), &bench.toolkit().settings().ssh_hosts)?;
        Some(carry_out(order, bench).await)
    }
}

async fn carry_out(order: Order<'_>, bench: &Workbench<'_>) -> Result<String, ToolError> {
    let command = match order.command {
        Some(command) => command.to_owned(),
        None => {
            let question =
                PROMPTS.fill("ssh_command", &[("task", &with_attachment(order.task, bench))]);
            let written = write_code(bench, code_question(question, "sh", COMMAND_TOKENS)).await?;
            written.trim_start_matches("$ ").to_owned()
        }
    };
    let ran = call(bench, Ssh::NAME, json!({ "host": order.host, "command": command })).await;
    let after_command = |output| format!("{}$ {command}\n{output}", order.host);
    ran.map(after_command).map_err(|error| ToolError(after_command(error.0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_is_told_from_a_file_without_the_settings() {
        for request in [
            "Run `rm -r cache` on production.",
            "Run `uptime` on web-2",
            "ssh to db7 and run `ls`",
            "On deploy@db.lan, show the free space",
            "Run `uptime` on db7 over ssh",
        ] {
            assert!(is_for_another_machine(request), "{request}");
        }
        for request in [
            "Run `ruff check` on src",
            "Run `yamllint` on staging.yml",
            "Run the ssh tests on Linux",
            "Why does the login fail on staging?",
        ] {
            assert!(!is_for_another_machine(request), "{request}");
        }
    }

    #[test]
    fn only_an_order_for_a_listed_host_wants_ssh() {
        let hosts = ["staging", "deploy@db.lan:2222", "a@twice", "b@twice"].map(String::from);
        let order = |request| Order::in_request(request, &hosts);
        for (request, host, task, command) in [
            ("Run `uptime` on staging.", "staging", "Run `uptime`", Some("uptime")),
            ("on DB.lan: run `df -h`", &hosts[1], "run `df -h`", Some("df -h")),
            ("ssh into a@twice and see who is there", "a@twice", "see who is there", None),
            (
                "show what is on port 80 on the staging server",
                "staging",
                "show what is on port 80",
                None,
            ),
            ("run `ls` but not `rm x` on staging", "staging", "run `ls` but not `rm x`", None),
        ] {
            assert_eq!(order(request), Some(Order { host, task, command }), "{request}");
        }
        for request in [
            "add an ssh option",
            "Fix the bug that we saw on staging",
            "Why does the login fail on staging?",
            "never run `reboot` on staging",
            "run the tests on Python 3.12",
            "run `uptime` on twice",
            "ssh to production and run `ls`",
        ] {
            assert_eq!(order(request), None, "{request}");
        }
    }
}
