//! Which variables a command gets. An unknown one passes only if its value cannot be a key.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::view::{Access, View, real};
use super::{Grant, gradle, toolchains};

/// Always passed.
const ESSENTIAL: &str = "HOME LANG LOGNAME PATH SHELL TERM TZ USER";
/// Settings of tools, passed unless they look secret. A final `*` stands for any ending.
const SETTINGS: &str = "ANDROID_* AR ASAN_* ASDF_* BUNDLE_* CARGO_* CC CFLAGS CGO_* CMAKE_* \
    COLORTERM CONDA_* COREPACK_* CPATH CPPFLAGS CUDA_* CXX CXXFLAGS CLASSPATH DJANGO_SETTINGS_MODULE \
    DOTNET_* DYLD_* EDITOR FLASK_APP GEM_* GO111MODULE GOAMD64 GOARCH GODEBUG GOEXPERIMENT GOFLAGS \
    GOINSECURE GOMODCACHE GONOPROXY GONOSUMDB GOOS GOPATH GOPRIVATE GOPROXY GOROOT GOSUMDB \
    GOTOOLCHAIN GOWORK GRADLE_* HOSTNAME JAVA_* LANGUAGE LC_* LD LDFLAGS LD_* LIBRARY_PATH \
    MACOSX_* MAKEFLAGS MAVEN_* MISE_* MIX_ENV MPLBACKEND NIX_* NODE_* NPM_CONFIG_* NVM_* OMP_* \
    OPENBLAS_* PERL* PIP_* PKG_CONFIG* PNPM_* POETRY_* PYENV_* PYTEST_* PYTHON* RAILS_ENV RBENV_* \
    RUBY* RUST* SDKROOT TOX_* UV_* VIRTUAL_ENV* XDG_* YARN_*";
/// Of no use without a network, and in the way of requests to a command's own servers.
pub(super) const PROXIES: &str = "ALL_PROXY HTTP_PROXY HTTPS_PROXY NO_PROXY";
const SECRET_WORDS: &str = "AUTH COOKIE CREDENTIAL KEY PASS SECRET SESSION TOKEN";
/// Caches that `XDG_CACHE_HOME` does not move, or not everywhere.
const CACHES: &[(&str, &str)] = &[
    ("CCACHE_DIR", "ccache"),
    ("GOCACHE", "go-build"),
    ("MPLCONFIGDIR", "matplotlib"),
    ("PIP_CACHE_DIR", "pip"),
    ("UV_CACHE_DIR", "uv"),
    ("npm_config_cache", "npm"),
];
/// Downloads that commands only read, and would not find if they moved with the cache.
const KEPT_IN_CACHE: &[(&str, &str)] = &[
    ("HF_HUB_CACHE", "huggingface/hub"),
    ("PLAYWRIGHT_BROWSERS_PATH", "ms-playwright"),
    ("POETRY_VIRTUALENVS_PATH", "pypoetry/virtualenvs"),
    ("PRE_COMMIT_HOME", "pre-commit"),
];

/// Without a network, these would try again for a minute before they gave up.
const RETRIES: [&str; 4] =
    ["CARGO_NET_RETRY", "PIP_RETRIES", "UV_HTTP_RETRIES", "npm_config_fetch_retries"];

pub(crate) type Variables = BTreeMap<OsString, OsString>;

/// Those of this process's variables that cannot hold a key.
pub fn harmless_variables() -> BTreeMap<OsString, OsString> {
    Environment::new(std::env::vars_os(), &[]).passed
}

pub(super) struct Environment {
    pub(super) passed: Variables,
    pub(super) withheld: Vec<String>,
}

impl Environment {
    pub(super) fn new(all: impl Iterator<Item = (OsString, OsString)>, grants: &[Grant]) -> Self {
        let (mut passed, withheld): (BTreeMap<_, _>, _) = all.partition(|(name, value)| {
            let name = name.to_string_lossy();
            grants.iter().any(|grant| matches!(grant, Grant::Env(it) if *it == name))
                || is_harmless(&name, &value.to_string_lossy())
        });
        let withheld: Vec<_> = withheld.into_keys().flat_map(OsString::into_string).collect();
        // git does not start if one of the settings that this counts is missing.
        if withheld.iter().any(|name| is_listed("GIT_CONFIG_KEY_* GIT_CONFIG_VALUE_*", name)) {
            passed.remove(OsStr::new("GIT_CONFIG_COUNT"));
        }
        Self { passed, withheld }
    }

    /// Points tools away from what they cannot reach in `view`.
    pub(super) fn confine(&mut self, view: &View) {
        let places = &view.places;
        if !view.allows(&Grant::Network) {
            self.passed.retain(|name, _| !is_listed(PROXIES, &name.to_string_lossy()));
            self.passed.extend(RETRIES.map(|name| (name.into(), "0".into())));
        }
        let mut set = |name: &str, value: &Path| self.passed.insert(name.into(), value.into());
        for name in ["TMPDIR", "TMP", "TEMP"] {
            set(name, &places.temp());
        }
        set("XDG_CACHE_HOME", &places.cache);
        for (name, tool) in CACHES {
            let usual = real(&toolchains::cache_of(tool, &places.home));
            let is_granted = *view.access(&usual) == Access::Write;
            set(name, &if is_granted { usual } else { places.cache.join(tool) });
        }
        for (name, tool) in KEPT_IN_CACHE {
            let usual =
                toolchains::named(name).unwrap_or_else(|| toolchains::cache_of(tool, &places.home));
            if usual.exists() {
                set(name, &usual);
            }
        }
        for (name, folder) in gradle::variables(view) {
            set(name, &folder);
        }
        let target = toolchains::cargo_target(&places.root);
        if target.is_some_and(|it| *view.access(&real(&it)) != Access::Write) {
            set("CARGO_TARGET_DIR", &places.cache.join("cargo-target"));
        }
        if !view.is_visible(&real(&places.home.join(".gitconfig"))) {
            set("GIT_CONFIG_GLOBAL", &places.git_config());
        }
        self.passed.insert("GIT_OPTIONAL_LOCKS".into(), "0".into());
        self.passed.insert("npm_config_update_notifier".into(), "false".into());
        self.tell_git(view.git_settings());
        if view.changes_git {
            self.passed.insert("GIT_EDITOR".into(), "true".into());
        }
    }

    fn tell_git(&mut self, settings: Vec<(String, String)>) {
        let count = self.passed.get(OsStr::new("GIT_CONFIG_COUNT"));
        let count: usize = count.and_then(|it| it.to_str()?.parse().ok()).unwrap_or(0);
        for (at, (key, value)) in (count..).zip(settings) {
            self.passed.insert(format!("GIT_CONFIG_KEY_{at}").into(), key.into());
            self.passed.insert(format!("GIT_CONFIG_VALUE_{at}").into(), value.into());
            self.passed.insert("GIT_CONFIG_COUNT".into(), (at + 1).to_string().into());
        }
    }
}

pub(super) fn is_listed(list: &str, name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    list.split(' ').any(|it| it.strip_suffix('*').map_or(it == name, |it| name.starts_with(it)))
}

fn is_harmless(name: &str, value: &str) -> bool {
    if is_listed(ESSENTIAL, name) {
        return true;
    }
    let upper = name.to_ascii_uppercase();
    let is_switch = is_listed("0 1 FALSE NO OFF ON TRUE YES", value);
    if SECRET_WORDS.split(' ').any(|word| upper.contains(word)) {
        return is_switch;
    }
    let is_small_number = value.len() <= 5 && value.bytes().all(|byte| byte.is_ascii_digit());
    let is_setting = is_listed(SETTINGS, name) || is_listed(PROXIES, name);
    is_switch
        || is_small_number
        || is_listed("DEBUG DEV DEVELOPMENT LOCAL TEST TESTING", value)
        || value.split(':').all(|it| it.starts_with('/') && Path::new(it).exists())
        || is_setting && !holds_secret(value)
}

/// A URL with a user in it, an assignment to a secret name, or a long run of letters and digits.
fn holds_secret(value: &str) -> bool {
    let has_login = value
        .split("://")
        .skip(1)
        .any(|rest| rest.split(['/', ' ']).next().is_some_and(|authority| authority.contains('@')));
    let upper = value.to_ascii_uppercase();
    let assigns =
        SECRET_WORDS.split(' ').chain(["PASSWORD"]).any(|it| upper.contains(&format!("{it}=")));
    let is_random = |run: &str| run.len() >= 16 && run.contains(|c: char| c.is_ascii_digit());
    // Hashes are common in paths, as under /nix/store.
    let has_token = (value.split([' ', ':']).filter(|word| !is_in_existing_folder(word)))
        .any(|word| word.split(|c: char| !c.is_ascii_alphanumeric()).any(is_random));
    has_login || assigns || has_token
}

fn is_in_existing_folder(word: &str) -> bool {
    let path = word.find('/').map(|start| Path::new(&word[start..]));
    path.and_then(Path::parent).is_some_and(|it| it.parent().is_some() && it.exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gits_count_of_settings_is_withheld_with_them() {
        let all = [("GIT_CONFIG_COUNT", "1"), ("GIT_CONFIG_KEY_0", "core.pager"), ("LANG", "C")];
        let all = all.into_iter().map(|(name, value)| (name.into(), value.into()));
        assert_eq!(Vec::from_iter(Environment::new(all, &[]).passed.into_keys()), ["LANG"]);
    }
}
