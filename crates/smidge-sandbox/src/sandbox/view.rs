//! The file system as one command may see it, whichever tier enforces that.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::repository::Repository;
use super::{Denial, Grant, Level, guarded, runs_outside_later, toolchains};
use crate::stage::Placement;

/// Where people keep their files, and programs their sockets.
const PERSONAL: &[&str] = &["/home", "/root", "/Users", "/run"];
const TEMPORARY: &[&str] = &["/tmp", "/var/tmp"];
/// Stands in for the user's git settings, which can hold tokens. Tests that commit need a name.
const GIT_CONFIG: &str = "[user]\nname = smidge\nemail = smidge@localhost\n";

/// The folders that stay the same for the life of a shell.
#[derive(Clone)]
pub(super) struct Places {
    pub(super) root: PathBuf,
    pub(super) home: PathBuf,
    /// Holds the temporary folder, and goes with the shell.
    pub(super) scratch: PathBuf,
    pub(super) cache: PathBuf,
    pub(super) own: Vec<PathBuf>,
}

impl Places {
    pub(super) fn temp(&self) -> PathBuf {
        self.scratch.join("tmp")
    }

    pub(super) fn shared_memory(&self) -> PathBuf {
        self.scratch.join("shm")
    }

    pub(super) fn git_config(&self) -> PathBuf {
        self.scratch.join("gitconfig")
    }

    pub(super) fn furnish(&self) -> io::Result<()> {
        for folder in [&self.temp(), &self.shared_memory(), &self.cache] {
            fs::create_dir_all(folder)?;
        }
        fs::write(self.git_config(), GIT_CONFIG)
    }

    /// Empty folders do not count, since mounts are made on them.
    pub(super) fn holds_temporary_files(&self) -> bool {
        let mut entries = ignore::WalkBuilder::new(self.temp()).standard_filters(false).build();
        entries.any(|entry| entry.is_ok_and(|it| it.file_type().is_some_and(|it| !it.is_dir())))
    }

    /// The absolute form of a path as a user or a command wrote it.
    pub(super) fn expand(&self, path: &Path) -> PathBuf {
        path.strip_prefix("~").map_or_else(|_| self.root.join(path), |rest| self.home.join(rest))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Access {
    Hidden,
    /// This private folder is seen in its place.
    Replaced(PathBuf),
    Read,
    Write,
}

/// All paths are free of links, except the first of each pair in `links`.
pub(super) struct View {
    pub(super) places: Places,
    pub(super) level: Level,
    /// The deepest rule above a path decides. Folders sort before what is in them.
    pub(super) rules: BTreeMap<PathBuf, Access>,
    /// Links in hidden folders, and the visible paths that they lead to.
    pub(super) links: BTreeMap<PathBuf, PathBuf>,
    pub(super) grants: Vec<Grant>,
    pub(super) git: Vec<PathBuf>,
    pub(super) changes_git: bool,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub(super) serves: bool,
    /// What runs outside later, though its name does not say so.
    pub(super) hooks: Vec<PathBuf>,
    pub(super) protected: Vec<PathBuf>,
    pub(super) stage: Option<Placement>,
}

impl View {
    pub(super) fn new(
        places: &Places,
        level: Level,
        grants: &[Grant],
        protected: &[PathBuf],
    ) -> Self {
        let Places { root, home, .. } = places;
        let repository = Repository::around(root);
        let mut hooks = repository.as_ref().map(Repository::hooks).unwrap_or_default();
        hooks.extend(guarded::RUN_LATER.iter().filter_map(|it| existing(&root.join(it))));
        hooks.retain(|hook| hook.starts_with(root) && hook != root);
        let mut view = Self {
            places: Places {
                own: places.own.iter().map(|it| real(it)).collect(),
                ..places.clone()
            },
            level,
            rules: BTreeMap::from([("/".into(), Access::Read)]),
            links: BTreeMap::new(),
            grants: Vec::new(),
            git: repository.as_ref().map(|it| it.git.clone()).unwrap_or_default(),
            hooks,
            protected: protected.iter().map(|path| root.join(path)).collect(),
            stage: None,
            changes_git: false,
            serves: false,
        };

        view.hide_personal_folders();
        view.rules.insert(root.clone(), Access::Write);
        let top = repository.as_ref().map_or(root, |it| &it.top);
        view.reveal(top);
        // A repository of dotfiles stays hidden, history and all.
        if view.is_visible(top) {
            view.git.clone().iter().for_each(|folder| view.reveal(folder));
        }
        toolchains::find(home, &[root, top]).iter().for_each(|path| view.reveal(path));
        view.reveal(Path::new("/etc/resolv.conf"));
        grants.iter().for_each(|grant| view.grant(grant));
        view.hide_credentials();
        view.shield_git_and_own_folders();
        view.rules.entry(places.scratch.clone()).or_insert(Access::Read);
        view.rules.extend([places.temp(), places.cache.clone()].map(|it| (it, Access::Write)));
        view
    }

    /// Puts a stage in the workspace's place.
    pub(super) fn move_to(&mut self, stage: &Placement) {
        self.stage = Some(stage.clone());
        self.rules.insert(stage.build(), Access::Write);
        if stage.work.is_some() {
            return;
        }
        let real = std::mem::replace(&mut self.places.root, stage.tree.clone());
        let in_real = self.rules.iter_mut().filter(|(path, _)| path.starts_with(&real));
        in_real.filter(|(_, it)| **it == Access::Write).for_each(|(_, it)| *it = Access::Read);
        let top = Repository::around(&real).map_or(real.clone(), |repository| repository.top);
        let above = real.ancestors().zip(stage.tree.ancestors()).find(|(it, _)| *it == top);
        if let Some((_, copy)) = above.filter(|_| self.is_visible(&top)) {
            self.rules.insert(copy.to_owned(), Access::Read);
        }
        self.rules.extend([(stage.python(), Access::Read), (stage.tree.clone(), Access::Write)]);
        for grant in &mut self.grants {
            if let Grant::Write(path) = grant
                && let Ok(inside) = path.strip_prefix(&real)
            {
                *path = stage.tree.join(inside);
            }
        }
    }

    pub(super) fn access(&self, path: &Path) -> &Access {
        path.ancestors().find_map(|it| self.rules.get(it)).unwrap_or(&Access::Hidden)
    }

    pub(super) fn is_visible(&self, path: &Path) -> bool {
        matches!(self.access(path), Access::Read | Access::Write)
    }

    pub(super) fn allows(&self, grant: &Grant) -> bool {
        self.grants.contains(grant)
    }

    pub(super) fn is_own(&self, path: &Path) -> bool {
        let Places { own, root, cache, .. } = &self.places;
        let stage = self.stage.iter().flat_map(|stage| [&stage.real, &stage.folder]);
        let lent = stage.chain([root, cache]);
        let is_lent = |own| lent.clone().any(|it| it.starts_with(own) && path.starts_with(it));
        own.iter().any(|own| path.starts_with(own) && !is_lent(own))
    }

    /// Why `path` may not be changed though it lies in a writable folder. With `moves`, what is
    /// under it counts too.
    pub(super) fn objection(&self, path: &Path, moves: bool) -> Option<Denial> {
        let hits = |it: &PathBuf| path.starts_with(it) || moves && it.starts_with(path);
        if self.is_own(path) || moves && self.places.own.iter().any(|it| it.starts_with(path)) {
            return Some(Denial::of_own_folder());
        }
        if self.may_change_in_git(path) {
            return None;
        }
        let relative = path.strip_prefix(&self.places.root).ok();
        let in_git = relative.is_some_and(|it| it.iter().any(|it| it.eq_ignore_ascii_case(".git")));
        if in_git || self.git.iter().any(hits) {
            let what = "changing .git, where only everyday git commands such as add, merge and switch may write, and never to hooks, settings or old objects";
            return Some(Denial::new(what, None));
        }
        let relative = relative?;
        let why = if self.protected.iter().any(hits) {
            "could not be undone"
        } else if runs_outside_later(relative) || self.hooks.iter().any(hits) {
            "later runs outside the sandbox"
        } else {
            return None;
        };
        let what = format!("changing {}, which {why}", relative.display());
        (!self.is_granted_in_workspace(path)).then(|| Denial::new(what, Grant::Write(path.into())))
    }

    /// Whether a file at `path` would be one of the workspace's own secret files.
    #[cfg(target_os = "linux")]
    pub(super) fn is_secret(&self, path: &Path) -> bool {
        let Ok(relative) = path.strip_prefix(&self.places.root) else { return false };
        let mut folders = relative.parent().into_iter().flatten();
        smidge_workspace::secrets::is_secret(path)
            && !folders.any(smidge_workspace::dependencies::is_replaceable)
    }

    /// A grant for the whole workspace, or more, says nothing of the guarded files in it.
    pub(super) fn is_granted_in_workspace(&self, path: &Path) -> bool {
        self.grants.iter().any(|grant| {
            matches!(grant, Grant::Write(it) if path.starts_with(it) && !self.places.root.starts_with(it))
        })
    }

    fn hide_personal_folders(&mut self) {
        let home = self.places.home.clone();
        for folder in PERSONAL.iter().map(Path::new).chain([&*home]) {
            if let Some(found) = existing(folder).filter(|it| it.parent().is_some()) {
                self.link(folder, &found);
                self.lower(&found, Access::Hidden);
            }
        }
        let mut temporary: Vec<_> =
            TEMPORARY.iter().filter_map(|it| existing(it.as_ref())).collect();
        if self.level == Level::Namespaces {
            let temp = self.places.temp();
            self.rules.extend(temporary.into_iter().map(|it| (it, Access::Replaced(temp.clone()))));
            let private = Access::Replaced(self.places.shared_memory());
            self.rules.extend(existing("/dev/shm".as_ref()).map(|it| (it, private)));
        } else {
            temporary.extend(self.places.scratch.parent().map(Path::to_owned));
            temporary.iter().for_each(|folder| self.lower(folder, Access::Hidden));
        }
    }

    /// Only a grant that names them, or something in them, uncovers credentials.
    fn hide_credentials(&mut self) {
        for path in toolchains::credentials(&self.places.home).iter().filter_map(|it| existing(it))
        {
            let inside = self.grants.iter().filter_map(|grant| match grant {
                Grant::Read(it) | Grant::Socket(it) => Some((it.clone(), Access::Read)),
                Grant::Write(it) => Some((it.clone(), Access::Write)),
                _ => None,
            });
            let inside: Vec<_> =
                inside.filter(|(it, _)| it.starts_with(&path) && it.exists()).collect();
            if path != self.places.root {
                self.lower(&path, Access::Hidden);
            }
            self.rules.extend(inside);
        }
    }

    fn shield_git_and_own_folders(&mut self) {
        let rules = std::mem::take(&mut self.rules).into_iter();
        let in_git = |path: &Path| self.git.iter().any(|git| path.starts_with(git));
        self.rules = (rules.filter(|(path, _)| !self.is_own(path)))
            .map(|(path, access)| match access {
                Access::Write if in_git(&path) => (path, Access::Read),
                access => (path, access),
            })
            .collect();
        for folder in self.git.clone() {
            self.lower(&folder, Access::Read);
        }
        for folder in self.places.own.clone() {
            if folder.exists() && self.is_own(&folder) {
                self.lower(&folder, Access::Hidden);
            }
        }
    }

    fn lower(&mut self, path: &Path, access: Access) {
        if self.is_visible(path) && *self.access(path) != access {
            self.rules.insert(path.to_owned(), access);
        }
    }

    /// Makes `path` readable, unless that would uncover a whole personal folder.
    fn reveal(&mut self, path: &Path) {
        let Some(found) = existing(path) else { return };
        self.link(path, &found);
        let is_cover = self.rules.contains_key(&found);
        if !self.is_visible(&found) && !is_cover && !real(&self.places.home).starts_with(&found) {
            self.rules.insert(found, Access::Read);
        }
    }

    fn link(&mut self, path: &Path, target: &Path) {
        if path != target && !self.is_visible(path) {
            self.links.insert(path.to_owned(), target.to_owned());
        }
    }

    fn grant(&mut self, grant: &Grant) {
        let (Grant::Read(given) | Grant::Write(given) | Grant::Socket(given)) = grant else {
            self.grants.push(grant.clone());
            return;
        };
        let written = self.places.expand(given);
        let path = real(&written);
        let grant = match grant {
            Grant::Socket(_) if given.to_string_lossy().starts_with('@') => grant.clone(),
            _ if self.is_own(&path) => return,
            Grant::Write(_) => {
                // What the user cannot make, the command cannot either, and it will say so.
                if *self.access(&path) != Access::Write
                    && self.objection(&path, false).is_none()
                    && create(&path, given.to_string_lossy().ends_with('/')).is_ok()
                {
                    self.rules
                        .retain(|it, access| !it.starts_with(&path) || *access != Access::Read);
                    self.rules.insert(path.clone(), Access::Write);
                }
                Grant::Write(path.clone())
            }
            Grant::Socket(_) => Grant::Socket(path.clone()),
            _ => Grant::Read(path.clone()),
        };
        if path.exists() {
            self.link(&written, &path);
            if !self.is_visible(&path) {
                self.rules.insert(path, Access::Read);
            }
        }
        self.grants.push(grant);
    }
}

/// The kernel can grant only what exists.
fn create(path: &Path, is_folder: bool) -> io::Result<()> {
    match path.parent() {
        _ if path.exists() => Ok(()),
        Some(parent) if !is_folder => fs::create_dir_all(parent).and_then(|()| fs::write(path, "")),
        _ => fs::create_dir_all(path),
    }
}

fn existing(path: &Path) -> Option<PathBuf> {
    // Most paths asked about are missing, and one call finds that out.
    path.exists().then(|| path.canonicalize().ok())?
}

/// `path` with the links resolved in as much of it as exists.
pub(super) fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => real(parent).join(name),
        _ => path.to_owned(),
    })
}
