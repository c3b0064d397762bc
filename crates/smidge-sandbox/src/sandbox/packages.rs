//! What one approval gives to one package manager.

use std::path::{Path, PathBuf};

use super::environment::{PROXIES, is_listed};
use super::{Grant, toolchains};

const CERTIFICATES: &str = "CARGO_HTTP_CAINFO CURL_CA_BUNDLE GIT_SSL_CAINFO NODE_EXTRA_CA_CERTS \
    PIP_CERT REQUESTS_CA_BUNDLE SSL_CERT_DIR SSL_CERT_FILE";

struct Manager {
    name: &'static str,
    /// The subcommands that download, with commas between them.
    downloads: &'static str,
    variables: &'static str,
    /// Relative to the home folder.
    settings: &'static str,
}

const MANAGERS: &[Manager] = &[
    Manager {
        name: "pip",
        downloads: "download,install,wheel",
        variables: "PIP_*",
        settings: ".config/pip .pip",
    },
    Manager {
        name: "uv",
        downloads: "add,lock,pip compile,pip install,pip sync,remove,sync",
        variables: "UV_*",
        settings: ".config/uv",
    },
    Manager {
        name: "npm",
        downloads: "add,ci,i,install,update",
        variables: "NPM_CONFIG_*",
        settings: ".npmrc",
    },
    Manager {
        name: "pnpm",
        downloads: "add,fetch,i,install,up,update",
        variables: "NPM_CONFIG_* PNPM_*",
        settings: ".npmrc .config/pnpm",
    },
    Manager {
        name: "poetry",
        downloads: "add,install,lock,remove,sync,update",
        variables: "POETRY_*",
        settings: ".config/pypoetry",
    },
    Manager {
        name: "yarn",
        downloads: "add,install,up,upgrade",
        variables: "NPM_CONFIG_* YARN_*",
        settings: ".npmrc .yarnrc .yarnrc.yml",
    },
    Manager {
        name: "mvn",
        downloads: "dependency:get,dependency:go-offline,dependency:resolve",
        variables: "MAVEN_*",
        settings: ".m2/settings.xml",
    },
    Manager {
        name: "cargo",
        downloads: "add,fetch,generate-lockfile,update,vendor",
        variables: "CARGO_HTTP_* CARGO_NET_* CARGO_REGISTRIES_*",
        settings: ".cargo/config .cargo/config.toml",
    },
    Manager {
        name: "go",
        downloads: "get,mod download,mod tidy,mod vendor",
        variables: "GOAUTH GOPROXY",
        settings: ".config/go/env",
    },
];

/// If `line` is exactly one command of a package manager that downloads, what it needs: the
/// network, its cache, and the user's settings for proxies, registries and certificates.
pub fn package_manager_grants(line: &str) -> Option<Vec<Grant>> {
    let manager = recognise(line)?;
    let home = toolchains::home();
    let mut grants = vec![Grant::Network];
    grants.extend(caches(manager.name, &home).into_iter().map(Grant::Write));
    let settings = manager.settings.split(' ').map(|name| home.join(name));
    let certificates = CERTIFICATES.split(' ').filter_map(toolchains::named);
    grants.extend(settings.filter(|path| path.exists()).map(Grant::Read));
    for file in certificates.filter(|path| path.starts_with(&home)).map(Grant::Read) {
        if !grants.contains(&file) {
            grants.push(file);
        }
    }
    let names = std::env::vars_os().flat_map(|(name, _)| name.into_string());
    let needed =
        names.filter(|name| is_listed(PROXIES, name) || is_listed(manager.variables, name));
    grants.extend(needed.map(Grant::Env));
    Some(grants)
}

fn recognise(line: &str) -> Option<&'static Manager> {
    let line = line.trim();
    if !is_one_command(line) {
        return None;
    }
    let words = shell_words::split(line).ok()?;
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let (program, arguments) = words.split_first().filter(|(it, _)| !it.contains('='))?;
    // A path to anything but a virtualenv's program is some script that took the name.
    let name = program.rsplit_once("venv/bin/").map_or(*program, |(_, name)| name);
    let (name, arguments) = match (name.trim_end_matches(|c| "0123456789.".contains(c)), arguments)
    {
        ("python", ["-m", "pip", rest @ ..]) => ("pip", rest),
        other => other,
    };
    let manager = MANAGERS.iter().find(|manager| manager.name == name)?;
    let is_run = |download: &str| arguments.starts_with(&download.split(' ').collect::<Vec<_>>());
    manager.downloads.split(',').any(is_run).then_some(manager)
}

/// No operator, redirection or substitution, except where quotes make it text.
fn is_one_command(line: &str) -> bool {
    let mut quote = None;
    line.chars().all(|c| {
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (Some('\''), _) => {}
            (_, '$' | '`' | '\\') => return false,
            (None, '\'' | '"') => quote = Some(c),
            (None, ';' | '&' | '|' | '<' | '>' | '(' | ')' | '#' | '\n') => return false,
            _ => {}
        }
        true
    })
}

fn caches(manager: &str, home: &Path) -> Vec<PathBuf> {
    match manager {
        "cargo" => ["registry/", "git/", ".package-cache", ".package-cache-mutate"]
            .map(|name| toolchains::cargo_home(home).join(name))
            .into(),
        "go" => {
            vec![
                toolchains::go_modules(home).join(""),
                toolchains::go_path(home).join("pkg/sumdb/"),
            ]
        }
        "mvn" => vec![home.join(".m2/repository/")],
        "poetry" => vec![toolchains::cache_of("pypoetry", home).join("")],
        "pnpm" if cfg!(target_os = "macos") => vec![home.join("Library/pnpm/store/")],
        "pnpm" => vec![home.join(".local/share/pnpm/store/")],
        _ => vec![toolchains::cache_of(manager, home).join("")],
    }
}
