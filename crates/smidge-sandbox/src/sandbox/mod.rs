//! Confines commands.
//!
//! A [`Policy`] and the [`Grant`]s in force become, for each command, one view of the file system
//! and one environment. The [`Tier`] enforces them, and what it refuses comes back as [`Denial`]s.

mod cache;
mod environment;
mod git;
mod gradle;
mod grant;
mod guarded;
mod hints;
#[cfg(target_os = "linux")]
pub(crate) mod linux;
mod packages;
mod policy;
mod project;
mod repository;
mod scratch;
mod seatbelt;
mod toolchains;
mod view;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::{io, thread};

use smidge_workspace::MAX_FILE_BYTES;

pub(crate) use self::cache::Cache;
use self::environment::Environment;
pub(crate) use self::environment::Variables;
pub use self::environment::harmless_variables;
pub use self::grant::{BadGrant, Denial, Grant};
pub use self::guarded::runs_outside_later;
pub use self::packages::package_manager_grants;
pub use self::policy::{Level, Policy, Tier};
pub use self::project::project_programs;
pub use self::repository::{Checkout, is_obeyed_by_git};
pub use self::scratch::Scratch;
pub(crate) use self::scratch::remove;
pub(crate) use self::toolchains::cargo_target;
use self::view::{Access, Places, View};
use crate::process::Job;
use crate::stage::Placement;
use crate::{Command, Ran};

/// `rm -rf` can be denied thousands of times; nobody reads more than this.
const MAX_DENIALS: usize = 12;

pub(crate) struct Sandbox {
    root: PathBuf,
    policy: Policy,
    grants: Mutex<Vec<Grant>>,
    pub(crate) is_read_only: AtomicBool,
    ready: OnceLock<Ready>,
}

struct Ready {
    tier: Tier,
    confinement: Option<Confinement>,
}

struct Confinement {
    backend: Backend,
    places: Places,
    _scratch: Scratch,
    _cache: Option<Cache>,
}

enum Backend {
    #[cfg(target_os = "linux")]
    Linux(linux::Backend),
    Seatbelt,
}

impl Sandbox {
    pub(crate) fn new(root: &Path, mut policy: Policy) -> Self {
        let grants = Mutex::new(std::mem::take(&mut policy.grants));
        Self {
            root: root.to_owned(),
            policy,
            grants,
            is_read_only: false.into(),
            ready: OnceLock::new(),
        }
    }

    pub(crate) fn tier(&self) -> Tier {
        self.ready().tier.clone()
    }

    pub(crate) fn allow(&self, grant: Grant) {
        self.grants.lock().unwrap().push(grant);
    }

    pub(crate) fn caches(&self) -> Option<&Path> {
        self.policy.cache.as_deref()
    }

    pub(crate) fn lent_file(&self, path: &Path) -> Option<PathBuf> {
        let Ready { tier, confinement } = self.ready();
        let places = &confinement.as_ref()?.places;
        let view = View::new(places, tier.level, &self.grants.lock().unwrap(), &[]);
        let path = places.expand(path).canonicalize().ok()?;
        let granted = view.grants.iter().filter_map(|grant| match grant {
            Grant::Read(folder) | Grant::Write(folder) => Some(folder.clone()),
            _ => None,
        });
        let mut lent = toolchains::find(&places.home, &[&places.root]);
        lent.extend(
            granted.chain([places.temp()]).chain(toolchains::SYSTEM_LIBRARIES.map(PathBuf::from)),
        );
        let is_small = path.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_FILE_BYTES);
        let is_lent = lent.iter().any(|folder| path.starts_with(view::real(folder)));
        (is_small && is_lent && view.is_visible(&path)).then_some(path)
    }

    /// Whether commands have had nothing in common so far but the workspace: no server, no port,
    /// no other folder.
    pub(crate) fn keeps_commands_apart(&self) -> bool {
        let is_shared = |grant: &Grant| !matches!(grant, Grant::Read(_) | Grant::Env(_));
        let Some(Confinement { backend, places, .. }) = &self.ready().confinement else {
            return false;
        };
        let has_served = match backend {
            #[cfg(target_os = "linux")]
            Backend::Linux(backend) => backend.has_served(),
            Backend::Seatbelt => false,
        };
        !(has_served
            || places.holds_temporary_files()
            || self.grants.lock().unwrap().iter().any(is_shared))
    }

    pub(crate) fn plan<'a>(
        &'a self,
        command: &'a Command,
        placement: Option<&Placement>,
    ) -> io::Result<Launch<'a>> {
        let ready = self.ready();
        let is_read_only = self.is_read_only.load(Ordering::Relaxed);
        let mut grants = [&self.grants.lock().unwrap()[..], &command.grants].concat();
        grants.retain(|grant| !(is_read_only && matches!(grant, Grant::Write(_))));
        let mut environment = Environment::new(std::env::vars_os(), &grants);
        project::activate(&self.root, &mut environment.passed);
        let mut confined = None;
        if let Some(Confinement { backend, places, .. }) = &ready.confinement {
            let mut places = places.clone();
            // What earlier commands have left there, such as a server's socket, may be needed.
            if let Some(placement) = placement.filter(|_| !places.holds_temporary_files()) {
                places.scratch.clone_from(&placement.scratch);
                places.furnish()?;
            }
            let mut view = View::new(&places, ready.tier.level, &grants, &command.protected);
            view.serves = command.serves && placement.is_none();
            if command.changes_git && !is_read_only {
                view.open_git();
            }
            environment.confine(&view);
            match placement {
                Some(placement) => view.move_to(placement),
                None if is_read_only => drop(view.rules.insert(places.root, Access::Read)),
                None => {}
            }
            confined = Some((backend, Arc::new(view)));
        }
        placement.iter().try_for_each(|it| it.adjust(&mut environment.passed))?;
        Ok(Launch { command, environment, confined })
    }

    fn ready(&self) -> &Ready {
        self.ready.get_or_init(|| {
            let mut missed = Vec::new();
            let levels: &[Level] = if cfg!(target_os = "macos") {
                &[Level::Seatbelt]
            } else {
                &[Level::Namespaces, Level::Landlock]
            };
            for &level in levels {
                if level > self.policy.max_level {
                    missed.push((level, "turned off in the settings".to_owned()));
                    continue;
                }
                match self.confine(level) {
                    Ok(it) => return Ready { tier: Tier { level, missed }, confinement: Some(it) },
                    Err(error) => missed.push((level, error.to_string())),
                }
            }
            Ready { tier: Tier { level: Level::None, missed }, confinement: None }
        })
    }

    fn confine(&self, level: Level) -> io::Result<Confinement> {
        let (root, scratch) = (self.root.canonicalize()?, Scratch::new()?);
        // A cache that cannot be made costs warm builds, and must not cost the sandbox.
        let cache = self.policy.cache.as_ref().and_then(|caches| Cache::open(caches, &root).ok());
        let places = self.places(root, &scratch, cache.as_ref())?;
        let view = View::new(&places, level, &[], &[]);
        let backend = match level {
            #[cfg(target_os = "linux")]
            Level::Namespaces | Level::Landlock => {
                Backend::Linux(linux::Backend::probe(view, &self.policy)?)
            }
            _ => seatbelt::probe(&view).map(|()| Backend::Seatbelt)?,
        };
        let (temporary, caches) = (scratch.path.with_file_name(""), self.policy.cache.clone());
        thread::spawn(move || {
            scratch::sweep_abandoned(&temporary);
            caches.as_deref().inspect(|caches| cache::sweep_idle(caches));
        });
        Ok(Confinement { backend, places, _scratch: scratch, _cache: cache })
    }

    fn places(
        &self,
        root: PathBuf,
        scratch: &Scratch,
        cache: Option<&Cache>,
    ) -> io::Result<Places> {
        let scratch = scratch.path.clone();
        let cache = cache.map_or_else(|| scratch.join("cache"), |cache| cache.path.clone());
        let own = self.policy.own_folders.iter().map(std::path::absolute);
        let own = own.collect::<io::Result<_>>()?;
        let places = Places { root, home: toolchains::home(), scratch, cache, own };
        places.furnish().map(|()| places)
    }
}

/// How one command is confined.
pub(crate) struct Launch<'a> {
    command: &'a Command,
    environment: Environment,
    confined: Option<(&'a Backend, Arc<View>)>,
}

impl Launch<'_> {
    /// `sh`, still without arguments.
    pub(crate) fn shell(&self) -> std::process::Command {
        let mut shell = match &self.confined {
            Some((Backend::Seatbelt, view)) => seatbelt::shell(view),
            _ => std::process::Command::new(crate::shell_program()),
        };
        shell.env_clear().envs(&self.environment.passed);
        shell
    }

    pub(crate) fn start(&self, shell: std::process::Command) -> io::Result<Job> {
        match &self.confined {
            #[cfg(target_os = "linux")]
            Some((Backend::Linux(backend), view)) => {
                backend.start(shell, view, self.command.witness.clone()).map(Job::Supervised)
            }
            _ => self.command.start_unobserved(shell),
        }
    }

    pub(crate) fn hints(self) -> Hints {
        Hints {
            line: self.command.line.clone(),
            withheld: self.environment.withheld,
            view: self.confined.map(|(_, view)| view),
        }
    }
}

/// What is needed of a [`Launch`] when its command has ended.
pub(crate) struct Hints {
    line: String,
    withheld: Vec<String>,
    view: Option<Arc<View>>,
}

impl Hints {
    /// Adds the denials that show only in the command's line and output.
    pub(crate) fn explain(&self, ran: &mut Ran) {
        let line = &self.line;
        let mut found = hints::variables(line, ran, &self.withheld);
        if let Some(view) = &self.view {
            found.extend(hints::paths(line, ran, view));
            found.extend(hints::network(ran, view));
        }
        for denial in found {
            if !ran.denials.iter().any(|known| known.covers(&denial)) {
                ran.denials.push(denial);
            }
        }
        ran.denials.truncate(MAX_DENIALS);
    }
}
