//! The table of keys that hold one value. A new key is one line in it.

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

macro_rules! keys {
    ($(
        $(#[$doc:meta])*
        $name:literal, $kind:ident, $policy:ident => $field:ident: $type:ty $(= $default:expr)?;
    )*) => {
        /// The value of each key, after all layers. It has no `Debug`, which would print API keys.
        #[derive(Clone)]
        pub struct Values {
            $($(#[$doc])* pub $field: by_default!(type $type $(, $default)?),)*
            roles: [RoleValues; Role::ALL.len()],
        }

        /// The highest layer: what the command line sets.
        #[derive(Clone, Default)]
        pub struct Flags {
            $($(#[$doc])* pub $field: Option<$type>,)*
            /// By `Role as usize`. The entry for `Main` is not read.
            pub roles: [RoleValues; Role::ALL.len()],
        }

        impl Default for Values {
            fn default() -> Self {
                Self { $($field: by_default!(value $($default)?),)* roles: Default::default() }
            }
        }

        static GENERAL_KEYS: &[Key] = &[$(key!($name, $kind, $policy, $type, $field),)*];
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
keys! {
    "model", TEXT, needs_trust => model: String;
    "base_url", ADDRESS, needs_trust => base_url: String;
    "api_key", SECRET, needs_trust => api_key: String;
    "mode", MODE, harmless => mode: Mode = Mode::Auto;
    "pack", TEXT, harmless => pack: String;
    "permissions", PERMISSIONS, may_restrict => permissions: Permissions;
    "test", TEXT, needs_trust => test: String;
    "test_first", SWITCH, harmless => test_first: bool = true;
    /// The files whose tests or checks may be changed for a pass.
    "allow_test_changes", GLOBS, needs_trust => allow_test_changes: Vec<String> = Vec::new();
    "check", TEXT, needs_trust => check: String;
    "formatter", TEXT, needs_trust => formatter: String;
    "max_turns", POSITIVE, harmless => max_turns: usize = 20;
    "attempts", POSITIVE, harmless => attempts: usize = 1;
    "time_limit", SECONDS, harmless => time_limit: Duration;
    "context", POSITIVE, harmless => context: usize;
    "temperature", TEMPERATURE, harmless => temperature: f32;
    "max_tokens", POSITIVE, harmless => max_tokens: usize;
    "router", SWITCH, harmless => router: bool = true;
    "retries", COUNT, may_lower => retries: usize = 4;
    "stream_timeout", SECONDS, harmless => stream_timeout: Duration = Duration::from_secs(600);
    "threads", POSITIVE, harmless => threads: usize;
    "thinking_tokens", COUNT, harmless => thinking_tokens: usize;
    "thinking_seconds", SECONDS, harmless => thinking_time: Duration;
    "shell_timeout", SECONDS, harmless => shell_timeout: Duration = Duration::from_secs(120);
    "test_timeout", SECONDS, harmless => test_timeout: Duration = Duration::from_secs(600);
    "mcp_timeout", SECONDS, harmless => mcp_timeout: Duration = Duration::from_secs(60);
    "approval_timeout", SECONDS, harmless => approval_timeout: Duration = Duration::from_secs(120);
    /// Of the files that are not UTF-8 and name no encoding of their own.
    "encoding", TEXT, harmless => encoding: String;
    "root_marker", TEXT, needs_trust => root_marker: String = ".git".to_owned();
    /// The team's folder, as an absolute path.
    "extends", FOLDER, needs_trust => extends: PathBuf;
    /// As absolute paths.
    "skill_folders", FOLDERS, needs_trust => extra_skill_folders: Vec<PathBuf>;
    /// The file through which an embedded vision model sees, as an absolute path.
    "roles.vision.projector", FILE, needs_trust => projector: PathBuf;
    "sandbox.tier", TIER, may_lower => sandbox_tier: SandboxTier = SandboxTier::Auto;
    "sandbox.memory_mib", AMOUNT, may_lower => sandbox_memory_mib: u64;
    "sandbox.processes", AMOUNT, may_lower => sandbox_processes: u64;
    // Neither direction is harmless: higher fills the disk, and lower discards the user's history.
    "undo.max_file_mib", AMOUNT, needs_trust => undo_max_file_mib: u64;
    "undo.max_total_mib", AMOUNT, needs_trust => undo_max_total_mib: u64;
    "web.enabled", SWITCH, may_lower => web_enabled: bool = false;
    "web.research_first", SWITCH, may_lower => web_research_first: bool = false;
    "web.timeout", SECONDS, may_lower => web_timeout: Duration = Duration::from_secs(20);
    /// Hosts that may be fetched though their address is private, as `NAME` or `NAME:PORT`.
    "web.allow_hosts", HOSTS, needs_trust => web_allow_hosts: Vec<String> = Vec::new();
    "web.trust_proxy", SWITCH, may_lower => web_trust_proxy: bool = false;
    "web.searxng.base_url", ADDRESS, needs_trust => searxng_url: String;
    "web.mojeek.base_url", ADDRESS, needs_trust => mojeek_url: String = "https://api.mojeek.com".to_owned();
    "web.mojeek.api_key", SECRET, needs_trust => mojeek_key: String;
    "web.exa.base_url", ADDRESS, needs_trust => exa_url: String = "https://api.exa.ai".to_owned();
    "web.exa.api_key", SECRET, needs_trust => exa_key: String;
    "web.pollinations.base_url", ADDRESS, needs_trust => pollinations_url: String = "https://gen.pollinations.ai".to_owned();
    "web.pollinations.api_key", SECRET, needs_trust => pollinations_key: String;
    "web.pollinations.timeout", SECONDS, may_lower => pollinations_timeout: Duration = Duration::from_secs(120);
    "ssh.hosts", LOGINS, needs_trust => ssh_hosts: Vec<String> = Vec::new();
    "ssh.timeout", SECONDS, may_lower => ssh_timeout: Duration = Duration::from_secs(120);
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
