//! The `ssh` toolset: one command on a host that the settings name, through the user's own OpenSSH.

mod order;

use std::path::Path;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use smidge_code::is_installed;
use smidge_protocol::Occupation;
use smidge_sandbox::{Command, Ending, Shell};
use smidge_settings::Settings;
use smidge_tools::{
    Action, Effect, Lack, Registry, Tool, ToolError, Toolset, Workbench, clip_middle,
};
use smidge_workspace::{Workspace, search_path_outside};

use crate::guiding::{PROMPTS, code_question, with_attachment, write_code};
use order::{Order, is_for_another_machine, listed};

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
        let hosts = &workbench.toolkit().settings().ssh_hosts;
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

    let limit = workbench.toolkit().settings().ssh_timeout;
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
    fn has_everyday_name(&self) -> bool {
        true
    }

    fn is_offered(&self, settings: &Settings) -> bool {
        !settings.ssh_hosts.is_empty()
    }

    fn is_wanted(&self, request: &str, settings: &Settings) -> bool {
        Order::in_request(request, &settings.ssh_hosts).is_some()
    }

    fn lack(&self, workbench: &Workbench<'_>) -> Option<Lack> {
        let is_here = |name: &str| has_entry_called(name, workbench.workspace());
        is_for_another_machine(workbench.request(), is_here).then_some(Lack {
            advice: "That machine is not one that the settings name. Add it to ssh.hosts. If you meant no machine, say it without \"on NAME\".",
            is_vital: true,
        })
    }

    async fn notes(&self, _: &str, workbench: &Workbench<'_>) -> String {
        PROMPTS
            .fill("ssh_notes", &[("hosts", &workbench.toolkit().settings().ssh_hosts.join(", "))])
    }

    async fn guide(&self, workbench: &Workbench<'_>) -> Option<Result<String, ToolError>> {
        let order =
            Order::in_request(workbench.request(), &workbench.toolkit().settings().ssh_hosts)?;
        Some(carry_out(order, workbench).await)
    }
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

async fn carry_out(order: Order<'_>, workbench: &Workbench<'_>) -> Result<String, ToolError> {
    let command = match order.command {
        Some(command) => command.to_owned(),
        None => {
            let question =
                PROMPTS.fill("ssh_command", &[("task", &with_attachment(order.task, workbench))]);
            let written =
                write_code(workbench, code_question(question, "sh", COMMAND_TOKENS)).await?;
            written.trim_start_matches("$ ").to_owned()
        }
    };
    let ran =
        workbench.try_call(Ssh::NAME, json!({ "host": order.host, "command": command })).await;
    let after_command = |output| format!("{}$ {command}\n{output}", order.host);
    ran.map(after_command).map_err(|error| ToolError(after_command(error.0)))
}
