//! `shell`, with the options that other harnesses give it.

use serde::Deserialize;
use serde_json::{Value, json};
use smidge_protocol::ToolCall;
use smidge_workspace::edit::codex_patch::BEGIN;

use crate::registry::Prepared;
use crate::{Action, ToolError, Workbench};

#[derive(Deserialize)]
pub(super) struct Args {
    command: String,
    #[serde(default)]
    folder: String,
    timeout_ms: Option<u64>,
    #[serde(default)]
    background: bool,
}

pub(super) fn prepare<'a>(
    Args { command, folder, timeout_ms, background }: Args,
    core: impl Fn(&str, Value) -> Prepared<Action<'a>>,
    workbench: &'a Workbench,
) -> Prepared<Action<'a>> {
    if let Some(patch) = patch_in(&command) {
        return Ok(super::patch::prepare(patch, &folder, workbench));
    }
    let line = match in_folder(command, &folder, workbench) {
        Ok(line) => line,
        Err(error) => return Ok(Err(error)),
    };
    if background {
        let name = workbench.ticket.toolkit.shells().free_name("job");
        return core("shell_start", json!({ "name": name, "command": line }));
    }
    let call = ToolCall::new("shell", json!({ "command": line }));
    let timeout = timeout_ms.map(|limit| limit as f64 / 1000.0);
    let action = core("shell", json!({ "command": line, "timeout": timeout }))?;
    Ok(action.map(|action| action.standing_for(call)))
}

fn in_folder(command: String, folder: &str, workbench: &Workbench) -> Result<String, ToolError> {
    let workspace = workbench.workspace();
    match workspace.resolve(folder)? {
        root if root.as_os_str().is_empty() => Ok(command),
        inside if workspace.root().join(&inside).is_dir() => {
            let path = format!("./{}", inside.display());
            Ok(format!("cd {} && {command}", crate::custom::quoted(&path)))
        }
        _ => Err(ToolError::new(format!("{folder} is not a folder"), "name one that exists")),
    }
}

/// The patch in `apply_patch <<'EOF' ... EOF`, which Codex also takes for a call of that tool.
fn patch_in(command: &str) -> Option<&str> {
    let opened = command.trim().strip_prefix("apply_patch")?.trim_start().strip_prefix("<<")?;
    let (mark, rest) = opened.split_once('\n')?;
    let patch = rest.strip_suffix(mark.trim().trim_matches(['\'', '"']))?;
    patch.trim_start().starts_with(BEGIN).then_some(patch)
}
