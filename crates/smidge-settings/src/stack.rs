//! Finding the layers and putting them in order.

use std::path::{Path, PathBuf};

use smidge_protocol::Problem;
use smidge_workspace::hex_digest;

use crate::definitions::mcp_json;
use crate::home::SETTINGS_FILE;
use crate::layer::{self, Entry, Layer};
use crate::listing::spelt_out;
use crate::record::RecordFile;
use crate::resolve::{Resolved, as_written, for_review};
use crate::{Environment, Home, Listed, Origin, Sources};

const PROJECT_FILES: [&str; 2] = [".smidge/settings.toml", ".smidge/settings.local.toml"];

/// The parts of a project's settings, or one of its `.mcp.json` files, that wait for the user's trust.
#[derive(Clone)]
pub(crate) struct Untrusted {
    pub(crate) parts: Vec<Listed>,
    pub(crate) digest: String,
    pub(crate) record: RecordFile,
}

impl Untrusted {
    pub(crate) fn new(withheld: &[Entry], record: RecordFile) -> Self {
        // Lines are left out and entries sorted, so that comments and order do not matter.
        let describe = |entry: &Entry| match &entry.origin {
            Origin::File { path, .. } => format!("{path:?} {}", as_written(entry).assignment()),
            _ => as_written(entry).assignment(),
        };
        let mut lines: Vec<_> = withheld.iter().map(describe).collect();
        lines.sort();
        let digest = hex_digest(lines.join("\n").as_bytes());
        Self { parts: withheld.iter().map(for_review).collect(), digest, record }
    }

    pub(crate) fn waits(&self) -> Result<bool, Problem> {
        Ok(!self.parts.is_empty() && self.record.read()?.trusted.as_ref() != Some(&self.digest))
    }
}

/// Every layer but the team's, which depends on the others.
pub(crate) struct Layers<'a> {
    user: Layer,
    /// The project's `.mcp.json` files that are trusted.
    servers: Layer,
    project: Layer,
    /// Remembered approvals, `--settings`, `SMIDGE_MODEL` and the flags.
    top: Layer,
    environment: &'a Environment,
}

impl<'a> Layers<'a> {
    pub(crate) fn of_user(
        home: &Home,
        workspace: &Path,
        sources: &'a Sources,
    ) -> Result<Self, Problem> {
        let file = home.settings_file();
        let user = if file.exists() { layer::read(&file)? } else { None }.unwrap_or_default();
        let mut top = RecordFile::of(home, workspace).layer()?;
        if let Some(path) = &sources.extra_file {
            top.extend(layer::read(path)?.ok_or_else(|| {
                let cause = format!("there is no settings file at {}", path.display());
                Problem::usage(cause, "check the path given to --settings")
            })?);
        }
        for path in &sources.mcp_files {
            let unreadable = |cause| Problem::usage(cause, "check the file given to --mcp-config");
            top.extend(mcp_json::read(path, workspace).map_err(unreadable)?);
        }
        top.extend(layer::of_invocation(&sources.environment, &sources.flags));
        let (servers, project) = Default::default();
        Ok(Self { user, servers, project, top, environment: &sources.environment })
    }

    /// The marker by which the project's own files are found, and which they cannot affect.
    pub(crate) fn root_marker(&self) -> Result<String, Problem> {
        Ok(self.resolve()?.values.root_marker)
    }

    /// Returns the innermost folder that has settings. A file that the user named is theirs, even
    /// if it lies where a project's would.
    pub(crate) fn read_project<'w, 'f>(
        &mut self,
        workspace: &'w Path,
        marker: &str,
        own_files: impl Iterator<Item = &'f PathBuf>,
    ) -> Result<Option<&'w Path>, Problem> {
        let own_files: Vec<_> = own_files.filter_map(|file| file.canonicalize().ok()).collect();
        let folders = folders_between(root_of(workspace, marker), workspace);
        let mut innermost = None;
        for name in PROJECT_FILES {
            for (depth, folder) in folders.iter().enumerate() {
                let path = folder.join(name);
                if path.canonicalize().is_ok_and(|real| !own_files.contains(&real)) {
                    self.project.extend(layer::read(&path)?.into_iter().flatten());
                    innermost = innermost.max(Some(depth));
                }
            }
        }
        Ok(innermost.map(|depth| folders[depth]))
    }

    /// Returns the files that wait for trust, and why any cannot be read. Each is trusted apart from
    /// the settings, since other programs write it too.
    pub(crate) fn read_servers(
        &mut self,
        home: &Home,
        workspace: &Path,
        marker: &str,
        is_trusted: bool,
    ) -> Result<(Vec<Untrusted>, Vec<String>), Problem> {
        let (mut untrusted, mut unreadable) = (Vec::new(), Vec::new());
        for folder in folders_between(root_of(workspace, marker), workspace) {
            let path = folder.join(mcp_json::PROJECT_FILE);
            if !path.exists() {
                continue;
            }
            let servers = mcp_json::read(&path, folder)
                .map_err(|cause| unreadable.push(cause))
                .unwrap_or_default();
            let pending = Untrusted::new(&servers, RecordFile::of(home, &path));
            if !is_trusted && pending.waits()? {
                untrusted.push(pending);
            } else {
                self.servers.extend(servers);
            }
        }
        Ok((untrusted, unreadable))
    }

    pub(crate) fn resolve(&self) -> Result<Resolved, Problem> {
        let team = self.team([&self.user, &self.project, &self.top])?;
        self.stack([&self.user, &team, &self.servers, &self.project, &self.top])
    }

    /// The settings without the project's parts that need trust, and those parts.
    pub(crate) fn resolve_untrusted(&self) -> Result<(Resolved, Vec<Entry>), Problem> {
        let mut resolved =
            self.stack([&self.user, &self.team([&self.user, &self.top])?, &self.servers])?;
        let mut withheld = resolved.apply_untrusted(&self.project)?;
        resolved.apply(&self.top, self.environment)?;

        // Trusting `extends` is trusting the team's settings. A fault in them stops nothing until
        // they are used, and mending it changes the digest.
        let mut beneath_team = self.stack([&self.user])?;
        let extended =
            self.team([&self.project]).and_then(|team| beneath_team.apply_untrusted(&team));
        withheld.extend(extended.unwrap_or_default());
        Ok((resolved, withheld))
    }

    fn stack<const N: usize>(&self, layers: [&Layer; N]) -> Result<Resolved, Problem> {
        let mut resolved = Resolved::default();
        layers.iter().try_for_each(|layer| resolved.apply(layer, self.environment))?;
        Ok(resolved)
    }

    /// The settings of the team that the highest of `layers` extends.
    fn team<const N: usize>(&self, layers: [&Layer; N]) -> Result<Layer, Problem> {
        let Some(extends) = layers.into_iter().flatten().rfind(|entry| entry.is_extends()) else {
            return Ok(Layer::new());
        };
        let folder = self.stack([&vec![extends.clone()]])?.values.extends.unwrap_or_default();
        if !folder.is_dir() {
            return Err(extends.origin.problem(
                format!("there is no folder at {}", spelt_out(folder.display())),
                "`extends` names a team's folder, relative to the file that it is written in",
            ));
        }
        let team = layer::read(&folder.join(SETTINGS_FILE))?.unwrap_or_default();
        match team.iter().find(|entry| entry.is_extends()) {
            Some(nested) => Err(nested.origin.problem(
                "a team's settings cannot extend another folder",
                "copy that folder's settings into this file",
            )),
            None => Ok(team),
        }
    }
}

pub(crate) fn root_of<'a>(workspace: &'a Path, marker: &str) -> &'a Path {
    workspace.ancestors().find(|folder| folder.join(marker).exists()).unwrap_or(workspace)
}

/// From `root` down to `workspace`, both included.
pub(crate) fn folders_between<'a>(root: &Path, workspace: &'a Path) -> Vec<&'a Path> {
    let mut folders: Vec<_> = workspace.ancestors().take_while(|f| f.starts_with(root)).collect();
    folders.reverse();
    folders
}
