//! The `ssh` toolset: one command on a host that the settings name, through the user's own OpenSSH.

use std::path::Path;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use smidge_code::is_installed;
use smidge_protocol::{Occupation, Problem};
use smidge_sandbox::{Command, Ending, Shell};
use smidge_settings::Settings;
use smidge_tools::{
    Action, Effect, Guided, Registry, Ticket, Tool, ToolError, Toolset, Wording, Workbench,
    clip_middle,
};
use smidge_workspace::{Workspace, search_path_outside};

use crate::guiding::{PROMPTS, QUESTIONS, bare_words, code_question, with_attachment, write_code};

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

pub(crate) fn register(registry: &mut Registry) {
    registry.add(Ssh::NAME, Ssh);
    registry.add_toolset(Ssh::NAME, Ssh);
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

    fn prepare<'a>(
        &'a self,
        args: Args,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let hosts = &workbench.settings().ssh_hosts;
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
        if workbench.redact(&command) != command {
            return Err(ToolError::new("the command holds a secret", "leave the secret out"));
        }
        let is_direct = workbench.is_direct();
        let effect = Effect::Remote { host: host.to_owned(), command: command.clone(), is_direct };
        Ok(Action::new(effect, async move { run(host, &command, workbench).await }))
    }
}

async fn run(host: &str, command: &str, workbench: &Workbench<'_>) -> Result<String, ToolError> {
    let search_path = search_path_outside(workbench.workspace().root());
    let search_path = format!("PATH={}", search_path.to_string_lossy());
    // Only in this form can a destination have a port.
    let destination = if host.contains(':') { format!("ssh://{host}") } else { host.to_owned() };
    let mut words = vec!["exec", "/usr/bin/env", &search_path];
    words.extend(NEVER_ASK.into_iter().chain(["ssh"]));
    words.extend(OPTIONS.iter().flat_map(|option| ["-o", option]));
    words.extend(["--", &destination, command]);

    let limit = workbench.settings().ssh_timeout;
    let _busy = workbench.events().busy(Occupation::Command);
    // A relative path in the user's `ssh_config` must not find a file that the model wrote.
    let ran =
        Shell::new(Path::new("/")).run(&Command::new(shell_words::join(words), limit)).await?;
    let output = clip_middle(workbench.redact(&ran.output).trim(), workbench.output_bytes());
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
    fn is_offered(&self, settings: &Settings) -> bool {
        !settings.ssh_hosts.is_empty()
    }

    /// Also with no host, since a command for another machine must not run on this one.
    fn purpose(&self, _: &Settings) -> Option<&'static Wording> {
        Some(&QUESTIONS["for_ssh"])
    }

    fn is_named_in(&self, request: &str, settings: &Settings) -> bool {
        bare_words(request).any(|word| listed(word, &settings.ssh_hosts).is_some())
    }

    async fn lack(&self, ticket: &Ticket<'_>) -> Result<Option<&'static str>, Problem> {
        let is_unknown = |name: &&str| {
            listed(name, &ticket.toolkit().settings().ssh_hosts).is_none()
                && !has_entry_called(name, ticket.workspace())
        };
        let advice = "That machine is not one that the settings name. Add it to ssh.hosts. If you meant no machine, leave its name out.";
        Ok(ticket.quote(&QUESTIONS["host"]).await?.filter(is_unknown).map(|_| advice))
    }

    async fn notes(&self, ticket: &Ticket<'_>) -> String {
        PROMPTS.fill("ssh_notes", &[("hosts", &ticket.toolkit().settings().ssh_hosts.join(", "))])
    }

    async fn guide(&self, ticket: &Ticket<'_>) -> Guided {
        let name = ticket.quote(&QUESTIONS["host"]).await?;
        let Some(host) = name.and_then(|name| listed(name, &ticket.toolkit().settings().ssh_hosts))
        else {
            return Ok(None);
        };
        let command = match ticket.spelled_out_command(ticket.request()).await? {
            Some(command) => command.to_owned(),
            None => {
                let question = PROMPTS
                    .fill("ssh_command", &[("task", &with_attachment(ticket.request(), ticket))]);
                let written =
                    write_code(ticket, code_question(question, "sh", COMMAND_TOKENS)).await?;
                written.trim_start_matches("$ ").to_owned()
            }
        };
        let ran = ticket.try_call(Self::NAME, json!({ "host": host, "command": command })).await;
        let after_command = |output| format!("{host}$ {command}\n{output}");
        ran.map(|it| Some(after_command(it))).map_err(|error| ToolError(after_command(error.0)))
    }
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

/// Whether any file or folder has this name, with or without its extension.
fn has_entry_called(name: &str, workspace: &Workspace) -> bool {
    let is_it = |path: &Path| {
        [path.file_name(), path.file_stem()]
            .iter()
            .flatten()
            .any(|it| it.eq_ignore_ascii_case(name))
    };
    let walk = workspace.walk_where(Path::new(""), |entry| {
        entry.depth() == 0 || !is_installed(entry.file_name().as_ref())
    });
    workspace.root().join(name).exists() || walk.build().flatten().any(|entry| is_it(entry.path()))
}

#[test]
fn a_host_is_known_by_its_entry_or_by_a_name_that_only_one_has() {
    let hosts = ["deploy@db.lan:2222", "a@twice", "b@twice"].map(String::from);
    let found = ["DB.lan", "a@twice", "twice"].map(|name| listed(name, &hosts));
    assert_eq!(found, [Some(&*hosts[0]), Some("a@twice"), None]);
}
