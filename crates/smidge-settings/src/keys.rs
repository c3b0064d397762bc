//! The table of keys that hold one value. A new key is one line in it.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smidge_protocol::{Mode, Permissions};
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

macro_rules! keys {
    ($(
        $(#[$doc:meta])*
        $name:literal, $kind:ident, $policy:ident => $field:ident: $type:ty $(= $default:expr)?;
    )*) => {
        /// The value of each key, after all layers. It has no `Debug`, which would print API keys.
        #[derive(Clone)]
        pub struct Values {
            $($(#[$doc])* pub $field: by_default!(type $type $(, $default)?),)*
        }

        /// The highest layer: what the command line sets.
        #[derive(Clone, Default)]
        pub struct Flags {
            $($(#[$doc])* pub $field: Option<$type>,)*
        }

        impl Default for Values {
            fn default() -> Self {
                Self { $($field: by_default!(value $($default)?),)* }
            }
        }

        pub(crate) static KEYS: &[Key] = &[$(Key {
            name: $name,
            expected: $kind.expected,
            secrecy: $kind.secrecy,
            get: |values| Option::<&$type>::from(&values.$field).map($kind.write),
            flag: |flags| flags.$field.as_ref().map($kind.write),
            set: |values, value| ($kind.read)(value).map(|value| values.$field = value.into()),
            is_harmless: |values, value| {
                Some($policy(&($kind.read)(value)?, Option::<&$type>::from(&values.$field)))
            },
        },)*];
    };
}

// Name in files, kind of value, what an untrusted project may do => field, type and default.
keys! {
    "model", TEXT, needs_trust => model: String;
    "base_url", ADDRESS, needs_trust => base_url: String;
    "api_key", SECRET, needs_trust => api_key: String;
    "mode", MODE, harmless => mode: Mode = Mode::Auto;
    "permissions", PERMISSIONS, may_restrict => permissions: Permissions;
    "test", TEXT, needs_trust => test: String;
    "max_turns", POSITIVE, harmless => max_turns: usize = 20;
    "time_limit", SECONDS, harmless => time_limit: Duration;
    "context", POSITIVE, harmless => context: usize;
    "temperature", TEMPERATURE, harmless => temperature: f32;
    "threads", POSITIVE, harmless => threads: usize;
    "thinking_tokens", COUNT, harmless => thinking_tokens: usize = 1024;
    "shell_timeout", SECONDS, harmless => shell_timeout: Duration = Duration::from_secs(120);
    "test_timeout", SECONDS, harmless => test_timeout: Duration = Duration::from_secs(600);
    "approval_timeout", SECONDS, harmless => approval_timeout: Duration = Duration::from_secs(120);
    "root_marker", TEXT, needs_trust => root_marker: String = ".git".to_owned();
    /// The team's folder, as an absolute path.
    "extends", FOLDER, needs_trust => extends: PathBuf;
    "roles.embed.model", TEXT, needs_trust => embed_model: String;
    "roles.embed.base_url", ADDRESS, needs_trust => embed_base_url: String;
    "roles.embed.api_key", SECRET, needs_trust => embed_api_key: String;
    "sandbox.tier", TIER, may_lower => sandbox_tier: SandboxTier = SandboxTier::Auto;
    "sandbox.memory_mib", AMOUNT, may_lower => sandbox_memory_mib: u64;
    "sandbox.processes", AMOUNT, may_lower => sandbox_processes: u64;
    // Neither direction is harmless: higher fills the disk, and lower discards the user's history.
    "undo.max_file_mib", AMOUNT, needs_trust => undo_max_file_mib: u64;
    "undo.max_total_mib", AMOUNT, needs_trust => undo_max_total_mib: u64;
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
