//! The table of keys that hold one value. A new key is one line in it, under its description.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smidge_protocol::{Mode, Permissions, Role};
use toml::Value;

use crate::kinds::*;

/// Which sandbox to use, from the strictest down.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SandboxTier {
    Auto,
    Landlock,
    None,
}

/// One line of the table, with its type erased.
pub(crate) struct Key {
    pub(crate) name: &'static str,
    pub(crate) expected: &'static str,
    pub(crate) secrecy: Secrecy,
    pub(crate) get: fn(&Values) -> Option<Value>,
    pub(crate) flag: fn(&Flags) -> Option<Value>,
    /// `None` if the value is not of the expected kind; so too for `is_harmless`.
    pub(crate) set: fn(&mut Values, &Value) -> Option<()>,
    pub(crate) reset: fn(&mut Values),
    /// Whether an untrusted project may put this value over the present one.
    pub(crate) is_harmless: fn(&Values, &Value) -> Option<bool>,
}

/// A key with a default always has a value; one without is an `Option`.
macro_rules! by_default {
    (type $type:ty) => { Option<$type> };
    (type $type:ty, $default:expr) => { $type };
    (value) => { None };
    (value $default:expr) => { $default };
}

/// What the settings say of one role's model. It has no `Debug`, which would print the key.
#[derive(Clone, Default)]
pub struct RoleValues {
    pub model: Option<String>,
    pub base_url: Option<String>,
    pub api_key: Option<String>,
    pub context: Option<usize>,
    pub max_tokens: Option<usize>,
    pub temperature: Option<f32>,
}

impl Values {
    /// The top-level keys are those of `Main`. Another role takes the temperature from them, and
    /// the address and key if it names the same provider and no address of its own.
    pub fn role(&self, role: Role) -> RoleValues {
        let mut own = match role {
            Role::Main => RoleValues {
                model: self.model.clone(),
                base_url: self.base_url.clone(),
                api_key: self.api_key.clone(),
                context: self.context,
                max_tokens: self.max_tokens,
                temperature: None,
            },
            other => self.roles[other as usize].clone(),
        };
        // Another model of the main one's provider is on the same server, not at the hosted service.
        let provider = |model: &Option<String>| model.as_deref().and_then(provider_of);
        if own.base_url.is_none()
            && provider(&own.model).is_some()
            && provider(&own.model) == provider(&self.model)
        {
            (own.base_url, own.api_key) =
                (self.base_url.clone(), own.api_key.or(self.api_key.clone()));
        }
        RoleValues { temperature: own.temperature.or(self.temperature), ..own }
    }
}

pub(crate) fn provider_of(model: &str) -> Option<String> {
    Some(model.split_once(':')?.0.trim().to_lowercase())
}

/// A key whose value is at `$place`, in both [`Values`] and [`Flags`].
macro_rules! key {
    ($name:expr, $kind:ident, $policy:ident, $type:ty, $($place:tt)+) => {
        Key {
            name: $name,
            expected: $kind.expected,
            secrecy: $kind.secrecy,
            get: |values| Option::<&$type>::from(&values.$($place)+).map($kind.write),
            flag: |flags| flags.$($place)+.as_ref().map($kind.write),
            set: |values, value| ($kind.read)(value).map(|value| values.$($place)+ = value.into()),
            reset: |values| values.$($place)+.clone_from(&Values::default().$($place)+),
            is_harmless: |values, value| {
                Some($policy(&($kind.read)(value)?, Option::<&$type>::from(&values.$($place)+)))
            },
        }
    };
}

macro_rules! role_keys {
    ($($section:literal => $role:ident),*) => {
        static ROLE_KEYS: &[Key] = &[$(
            key!(concat!($section, ".model"), TEXT, needs_trust, String, roles[Role::$role as usize].model),
            key!(concat!($section, ".base_url"), ADDRESS, needs_trust, String, roles[Role::$role as usize].base_url),
            key!(concat!($section, ".api_key"), SECRET, needs_trust, String, roles[Role::$role as usize].api_key),
            key!(concat!($section, ".context"), POSITIVE, harmless, usize, roles[Role::$role as usize].context),
            key!(concat!($section, ".max_tokens"), POSITIVE, harmless, usize, roles[Role::$role as usize].max_tokens),
            key!(concat!($section, ".temperature"), TEMPERATURE, harmless, f32, roles[Role::$role as usize].temperature),
        )*];
    };
}

/// A key as the manual presents it.
pub struct KeyDescription {
    pub name: &'static str,
    pub meaning: &'static str,
    pub default: Option<Value>,
    pub untrusted: Leeway,
}

/// What a project may do with a key before the user trusts it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Leeway {
    None,
    Lower,
    Set,
}

#[rustfmt::skip]
macro_rules! leeway {
    (needs_trust) => { Leeway::None };
    (may_lower) => { Leeway::Lower };
    (may_restrict) => { Leeway::Lower };
    (harmless) => { Leeway::Set };
}

macro_rules! keys {
    ($(
        #[doc = $doc:literal]
        $name:literal, $kind:ident, $policy:ident => $field:ident: $type:ty $(= $default:expr)?;
    )*) => {
        /// The value of each key, after all layers. It has no `Debug`, which would print API keys.
        #[derive(Clone)]
        pub struct Values {
            $(#[doc = $doc] pub $field: by_default!(type $type $(, $default)?),)*
            roles: [RoleValues; Role::ALL.len()],
        }

        /// The highest layer: what the command line sets.
        #[derive(Clone, Default)]
        pub struct Flags {
            $(#[doc = $doc] pub $field: Option<$type>,)*
            /// By `Role as usize`. The entry for `Main` is not read.
            pub roles: [RoleValues; Role::ALL.len()],
        }

        impl Default for Values {
            fn default() -> Self {
                Self { $($field: by_default!(value $($default)?),)* roles: Default::default() }
            }
        }

        static GENERAL_KEYS: &[Key] = &[$(key!($name, $kind, $policy, $type, $field),)*];

        /// Each key that holds one value, but for those that every role has.
        pub fn describe_keys() -> Vec<KeyDescription> {
            let defaults = Values::default();
            vec![$(KeyDescription {
                name: $name,
                meaning: $doc.trim_start(),
                default: Option::<&$type>::from(&defaults.$field).map($kind.write),
                untrusted: leeway!($policy),
            },)*]
        }
    };
}

pub(crate) fn all_keys() -> impl Iterator<Item = &'static Key> + Clone {
    GENERAL_KEYS.iter().chain(ROLE_KEYS)
}

role_keys! {
    "roles.fast" => Fast, "roles.edit" => Edit, "roles.complete" => Complete,
    "roles.vision" => Vision, "roles.embed" => Embed, "roles.fallback" => Fallback
}

// Name in files, kind of value, what an untrusted project may do => field, type and default.
// The descriptions also go into the manual and the user's first settings file. Paths are absolute.
keys! {
    /// The main model, as for `--model`.
    "model", TEXT, needs_trust => model: String;
    /// The provider's address.
    "base_url", ADDRESS, needs_trust => base_url: String;
    /// The provider's key.
    "api_key", SECRET, needs_trust => api_key: String;
    /// Who picks the steps: `auto`, `tools` or `guided`.
    "mode", MODE, harmless => mode: Mode = Mode::Auto;
    /// Another harness's tools: `claude`, `codex` or `grok`.
    "pack", TEXT, harmless => pack: String;
    /// What needs no approval: `read-only`, `ask`, `workspace` or `full`.
    "permissions", PERMISSIONS, may_restrict => permissions: Permissions;
    /// The command that decides whether a task is done.
    "test", TEXT, needs_trust => test: String;
    /// Whether a bug report or a feature gets a test first.
    "test_first", SWITCH, harmless => test_first: bool = true;
    /// Globs of files whose failing tests may change, or checks be switched off.
    "allow_test_changes", GLOBS, needs_trust => allow_test_changes: Vec<String> = Vec::new();
    /// A command in place of the project's type checker, or `none`.
    "check", TEXT, needs_trust => check: String;
    /// A formatter from standard input to output, or `none`; `{file}` is the path.
    "formatter", TEXT, needs_trust => formatter: String;
    /// Model turns for one request; unless set, a fast model goes on while it makes progress.
    "max_turns", POSITIVE, harmless => max_turns: usize = 20;
    /// How often a failing task is started.
    "attempts", POSITIVE, harmless => attempts: usize = 1;
    /// Seconds for one request.
    "time_limit", SECONDS, harmless => time_limit: Duration;
    /// The model's window, in tokens.
    "context", POSITIVE, harmless => context: usize;
    /// How varied replies are, from 0 to 2.
    "temperature", TEMPERATURE, harmless => temperature: f32;
    /// Tokens in one reply, besides thinking; unless set, a quarter of the window, up to 8,192.
    "max_tokens", POSITIVE, harmless => max_tokens: usize;
    /// Whether requests may go to the roles' models.
    "router", SWITCH, harmless => router: bool = true;
    /// How often a server is asked again after a fault.
    "retries", COUNT, may_lower => retries: usize = 4;
    /// Seconds of silence within a reply.
    "stream_timeout", SECONDS, harmless => stream_timeout: Duration = Duration::from_secs(600);
    /// Threads for an embedded model; unless set, one a physical core, up to 32.
    "threads", POSITIVE, harmless => threads: usize;
    /// Tokens of thinking in one reply.
    "thinking_tokens", COUNT, harmless => thinking_tokens: usize;
    /// Seconds of thinking in one reply.
    "thinking_seconds", SECONDS, harmless => thinking_time: Duration;
    /// Seconds for one command; unless set, the model may ask for five times as long.
    "shell_timeout", SECONDS, harmless => shell_timeout: Duration = Duration::from_secs(120);
    /// Seconds for one run of the tests.
    "test_timeout", SECONDS, harmless => test_timeout: Duration = Duration::from_secs(600);
    /// Seconds for an MCP server to start or answer.
    "mcp_timeout", SECONDS, harmless => mcp_timeout: Duration = Duration::from_secs(60);
    /// Seconds until silence counts as no; unless set, a conversation waits.
    "approval_timeout", SECONDS, harmless => approval_timeout: Duration = Duration::from_secs(120);
    /// The encoding of files that are not UTF-8 and declare none, such as `gbk`.
    "encoding", TEXT, harmless => encoding: String;
    /// The name that marks a repository's root.
    "root_marker", TEXT, needs_trust => root_marker: String = ".git".to_owned();
    /// A team's folder, with its own settings, `AGENTS.md` and skills.
    "extends", FOLDER, needs_trust => extends: PathBuf;
    /// More folders of skills.
    "skill_folders", FOLDERS, needs_trust => extra_skill_folders: Vec<PathBuf>;
    /// The file through which an embedded model sees.
    "roles.vision.projector", FILE, needs_trust => projector: PathBuf;
    /// `auto`, `landlock` or `none`.
    "sandbox.tier", TIER, may_lower => sandbox_tier: SandboxTier = SandboxTier::Auto;
    /// Memory for one command; unless set, half the machine's.
    "sandbox.memory_mib", AMOUNT, may_lower => sandbox_memory_mib: u64;
    /// Processes and threads for one command; unless set, 4,096.
    "sandbox.processes", AMOUNT, may_lower => sandbox_processes: u64;
    // Neither direction is harmless: higher fills the disk, and lower discards the user's history.
    /// The largest file that undo saves; unless set, 128.
    "undo.max_file_mib", AMOUNT, needs_trust => undo_max_file_mib: u64;
    /// The size of a workspace's undo history; unless set, 1,024.
    "undo.max_total_mib", AMOUNT, needs_trust => undo_max_total_mib: u64;
    /// As `--web`, for every run.
    "web.enabled", SWITCH, may_lower => web_enabled: bool = false;
    /// Whether to search before each change.
    "web.research_first", SWITCH, may_lower => web_research_first: bool = false;
    /// Seconds for a search or a page.
    "web.timeout", SECONDS, may_lower => web_timeout: Duration = Duration::from_secs(20);
    /// Private hosts that may be fetched, as `NAME` or `NAME:PORT`.
    "web.allow_hosts", HOSTS, needs_trust => web_allow_hosts: Vec<String> = Vec::new();
    /// Whether pages may go through the environment's proxy.
    "web.trust_proxy", SWITCH, may_lower => web_trust_proxy: bool = false;
    /// Your SearXNG's address.
    "web.searxng.base_url", ADDRESS, needs_trust => searxng_url: String;
    /// Mojeek's address.
    "web.mojeek.base_url", ADDRESS, needs_trust => mojeek_url: String = "https://api.mojeek.com".to_owned();
    /// Mojeek's key.
    "web.mojeek.api_key", SECRET, needs_trust => mojeek_key: String;
    /// Exa's address.
    "web.exa.base_url", ADDRESS, needs_trust => exa_url: String = "https://api.exa.ai".to_owned();
    /// Exa's key.
    "web.exa.api_key", SECRET, needs_trust => exa_key: String;
    /// Pollinations' address.
    "web.pollinations.base_url", ADDRESS, needs_trust => pollinations_url: String = "https://gen.pollinations.ai".to_owned();
    /// Pollinations' secret key.
    "web.pollinations.api_key", SECRET, needs_trust => pollinations_key: String;
    /// Seconds for one picture.
    "web.pollinations.timeout", SECONDS, may_lower => pollinations_timeout: Duration = Duration::from_secs(120);
    /// The hosts that commands may run on.
    "ssh.hosts", LOGINS, needs_trust => ssh_hosts: Vec<String> = Vec::new();
    /// Seconds for one remote command.
    "ssh.timeout", SECONDS, may_lower => ssh_timeout: Duration = Duration::from_secs(120);
    /// Seconds for one snippet.
    "python.timeout", SECONDS, harmless => python_timeout: Duration = Duration::from_secs(30);
}

fn harmless<T>(_new: &T, _present: Option<&T>) -> bool {
    true
}

fn needs_trust<T>(_new: &T, _present: Option<&T>) -> bool {
    false
}

/// With no value to compare it to, a limit may be above the one that smidge would choose.
fn may_lower<T: Ord>(new: &T, present: Option<&T>) -> bool {
    present.is_some_and(|present| new <= present)
}

/// No front end starts below `ask`.
fn may_restrict(new: &Permissions, present: Option<&Permissions>) -> bool {
    may_lower(new, present.or(Some(&Permissions::Ask)))
}
