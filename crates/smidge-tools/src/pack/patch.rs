//! Applies a patch in Codex's format as a whole or not at all, under the rules for `edit` and `write`.

use std::path::{Path, PathBuf};

use serde_json::json;
use smidge_protocol::ToolCall;
use smidge_workspace::edit::codex_patch::{self, Operation, Section};
use smidge_workspace::{Change, Error, Moves, edit};

use crate::{Action, Effect, ToolError, Workbench};

/// The files as the sections so far would leave them.
struct Draft<'a> {
    workbench: &'a Workbench<'a>,
    changes: Vec<Change>,
    moves: Moves,
    /// What the patch does, each under the core tool that could have done it.
    uses: Vec<(&'static str, PathBuf)>,
}

pub(super) fn prepare<'a>(
    patch: &str,
    folder: &str,
    workbench: &'a Workbench,
) -> Result<Action<'a>, ToolError> {
    let mut draft = Draft { workbench, changes: Vec::new(), moves: Moves::new(), uses: Vec::new() };
    for section in codex_patch::parse(patch).map_err(|error| ToolError(error.to_string()))? {
        draft.add(section, Path::new(folder))?;
    }
    draft.changes.retain(|change| change.before != change.after);
    draft.changes.iter().try_for_each(|change| workbench.ticket.vet(change))?;

    let mut proposals = draft.proposals().into_iter();
    let nothing =
        || ToolError::new("the patch leaves every file as it is", "go on to the next step");
    let (call, effect) = proposals.next().ok_or_else(nothing)?;
    let work = async move {
        for (call, effect) in proposals {
            workbench.permit(&call, &effect).await?;
        }
        let done: Vec<_> = draft.changes.iter().map(crate::tool::summary).collect();
        workbench.ticket.apply_moving(draft.changes, &draft.moves)?;
        Ok(done.join("\n"))
    };
    Ok(Action::new(effect, work).standing_for(call))
}

impl Draft<'_> {
    fn add(
        &mut self,
        Section { path, operation }: Section,
        folder: &Path,
    ) -> Result<(), ToolError> {
        let workbench = self.workbench;
        let written = folder.join(path);
        let path = workbench.workspace().resolve(&written)?;
        let missing = || Error::Missing(path.clone());
        let removes =
            matches!(operation, Operation::Delete | Operation::Update { move_to: Some(_), .. });
        // A resolved path is that of the link's target, which is not what was named.
        if removes && workbench.workspace().root().join(&written).is_symlink() {
            let cause = format!("{} is a symbolic link", written.display());
            return Err(ToolError::new(cause, "remove or move it with a command"));
        }
        match operation {
            Operation::Add(text) => {
                let file = self.file("write", &path)?;
                let after = edit::overwrite(file.as_deref(), &text);
                *file =
                    Some(after.map_err(|refusal| workbench.ticket.refuse_edit(&path, &refusal))?);
            }
            Operation::Delete => drop(self.file("edit", &path)?.take().ok_or_else(missing)?),
            Operation::Update { move_to, hunks } => {
                let before = self.file("edit", &path)?.take().ok_or_else(missing)?;
                let after = codex_patch::update(&before, &hunks);
                let after =
                    after.map_err(|refusal| workbench.ticket.refuse_edit(&path, &refusal))?;
                let target =
                    move_to.map(|to| workbench.workspace().resolve(folder.join(to))).transpose()?;
                let file = match target.filter(|target| *target != path) {
                    None => self.file("edit", &path)?,
                    Some(target) => {
                        let source = self.moves.remove(&path).unwrap_or(path.clone());
                        self.moves.insert(target.clone(), source);
                        // Under another name, a file would escape the rules on reading it.
                        self.uses.push(("read", path));
                        self.file("write", &target)?
                    }
                };
                if file.replace(after).is_some() {
                    let cause = format!("{} exists already", move_to.unwrap_or_default());
                    return Err(ToolError::new(cause, "delete it first, or choose another name"));
                }
            }
        }
        Ok(())
    }

    fn file(&mut self, tool: &'static str, path: &Path) -> Result<&mut Option<Vec<u8>>, ToolError> {
        self.uses.push((tool, path.to_owned()));
        let known = self.changes.iter().position(|change| change.path == path);
        if known.is_none() {
            let before = self.workbench.workspace().read_if_present(path)?;
            self.changes.push(Change { path: path.to_owned(), after: before.clone(), before });
        }
        let at = known.unwrap_or(self.changes.len() - 1);
        Ok(&mut self.changes[at].after)
    }

    /// What the gate must allow.
    fn proposals(&self) -> Vec<(ToolCall, Effect)> {
        let changing = ["edit", "write"].into_iter().filter_map(|tool| {
            let is_its = |change: &&Change| self.uses.contains(&(tool, change.path.clone()));
            let changes: Vec<_> = self.changes.iter().filter(is_its).cloned().collect();
            let paths: Vec<_> = changes.iter().map(|it| it.path.to_string_lossy()).collect();
            let call = ToolCall::new(tool, json!({ "paths": paths }));
            (!changes.is_empty()).then_some((call, Effect::Change(changes)))
        });
        let reading = self.uses.iter().filter(|(tool, _)| *tool == "read").map(|(tool, path)| {
            let call = ToolCall::new(*tool, json!({ "path": path.to_string_lossy() }));
            (call, Effect::Read(path.clone()))
        });
        changing.chain(reading).collect()
    }
}
