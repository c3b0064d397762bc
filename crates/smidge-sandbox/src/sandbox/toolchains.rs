//! What commands may read of the home folder.

use std::path::{Path, PathBuf};
use std::{env, fs};

use smidge_workspace::dependencies::VIRTUALENVS;

/// Toolchains and package caches, relative to the home folder.
const KNOWN: &str = ".asdf .bun .cabal .cache/Cypress .cache/bazelisk .cache/huggingface/hub \
    .cache/ms-playwright .cache/node/corepack .cache/pip .cache/puppeteer \
    .cache/pre-commit .cache/pypoetry/virtualenvs .cache/uv .conda/envs .config/git/attributes .config/git/ignore \
    .deno .dotnet .gem/ruby .ghcup .jdks \
    .local/lib .local/pipx .local/share/fnm .local/share/gem/ruby .local/share/hatch \
    .local/share/mise .local/share/pipx .local/share/pnpm .local/share/uv/python \
    .local/share/uv/tools .local/share/virtualenvs .m2/repository .m2/wrapper .nix-profile \
    .nodenv .npm/_cacache .nuget/packages .nvm .opam .pub-cache/hosted .pyenv .python-version \
    .rbenv .rustup .rvm .sdkman .tool-versions .virtualenvs .volta .yarn/berry/cache \
    Library/Caches/ms-playwright Library/Caches/pypoetry/virtualenvs Library/Python Library/pnpm \
    anaconda3 mambaforge micromamba miniconda3 miniforge3 sdk";

pub(super) const SYSTEM_LIBRARIES: [&str; 5] =
    ["/usr/include", "/usr/lib", "/usr/local/include", "/usr/local/lib", "/nix/store"];

/// Variables that name a toolchain.
const HOMES: &str = "ANDROID_HOME ASDF_DATA_DIR CONDA_PREFIX DOTNET_ROOT GOROOT JAVA_HOME NVM_DIR \
    PNPM_HOME PYENV_ROOT RUSTUP_HOME SSL_CERT_FILE VIRTUAL_ENV";

/// Hidden even when a folder above them is readable, as when the workspace is the home folder.
const CREDENTIALS: &str = ".aws .azure .config/gcloud .config/gh .docker .git-credentials .gnupg \
    .kube .m2/settings.xml .netrc .npmrc .pgpass .pypirc .ssh";

pub(super) fn home() -> PathBuf {
    env::home_dir().filter(|home| home.is_absolute()).unwrap_or_else(|| "/nonexistent".into())
}

/// The folder that a variable names.
pub(super) fn named(variable: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os(variable)?).next().filter(|path| path.is_absolute())
}

pub(super) fn cargo_home(home: &Path) -> PathBuf {
    named("CARGO_HOME").unwrap_or_else(|| home.join(".cargo"))
}

/// Where cargo builds when run in `root`, if a variable, its settings or a Cargo workspace says.
pub(crate) fn cargo_target(root: &Path) -> Option<PathBuf> {
    let configured = |folder: PathBuf| {
        let read = |name| fs::read_to_string(folder.join(name));
        let text = read("config").or_else(|_| read("config.toml")).ok()?;
        let (_, value) = (text.lines().filter_map(|line| line.split_once('=')))
            .find(|(key, _)| matches!(key.trim(), "target-dir" | "build.target-dir"))?;
        Some(folder.with_file_name(value.split(['"', '\'']).nth(1)?))
    };
    let is_workspace = |folder: &&Path| {
        let manifest = fs::read_to_string(folder.join("Cargo.toml")).unwrap_or_default();
        manifest
            .lines()
            .any(|line| line.trim_start_matches(['\u{feff}', ' ', '\t']).starts_with("[workspace"))
    };
    let mut settings = root.ancestors().map(|it| it.join(".cargo")).chain([cargo_home(&home())]);
    let variable = ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"].into_iter().find_map(env::var_os);
    (variable.map(|it| root.join(it)))
        .or_else(|| settings.find_map(configured))
        .or_else(|| Some(root.ancestors().find(is_workspace)?.join("target")))
}

pub(super) fn gradle_home(home: &Path) -> PathBuf {
    named("GRADLE_USER_HOME").unwrap_or_else(|| home.join(".gradle"))
}

pub(super) fn go_path(home: &Path) -> PathBuf {
    named("GOPATH").unwrap_or_else(|| home.join("go"))
}

pub(super) fn go_modules(home: &Path) -> PathBuf {
    named("GOMODCACHE").unwrap_or_else(|| go_path(home).join("pkg/mod"))
}

/// The user's own cache folder for a tool.
pub(super) fn cache_of(tool: &str, home: &Path) -> PathBuf {
    let usual = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
    match tool {
        "npm" => named("npm_config_cache").unwrap_or_else(|| home.join(".npm")),
        "pre-commit" => named("XDG_CACHE_HOME").unwrap_or_else(|| home.join(".cache")).join(tool),
        "uv" => named("UV_CACHE_DIR").unwrap_or_else(|| home.join(".cache/uv")),
        _ => named("XDG_CACHE_HOME").unwrap_or_else(|| home.join(usual)).join(tool),
    }
}

pub(super) fn credentials(home: &Path) -> Vec<PathBuf> {
    let cargo = ["credentials", "credentials.toml"].map(|name| cargo_home(home).join(name));
    CREDENTIALS.split(' ').map(|name| home.join(name)).chain(cargo).collect()
}

/// Paths that may not exist. `projects` are the folders in which to look for a virtualenv.
pub(super) fn find(home: &Path, projects: &[&Path]) -> Vec<PathBuf> {
    let mut found: Vec<_> = KNOWN.split(' ').map(|name| home.join(name)).collect();
    found.extend(HOMES.split(' ').filter_map(named));
    found.push(go_modules(home));
    found.extend(["caches", "jdks", "wrapper"].map(|name| gradle_home(home).join(name)));

    let cargo = cargo_home(home);
    found.extend(["bin", "git", "registry"].map(|name| cargo.join(name)));
    let has_no_token =
        |file: &PathBuf| fs::read_to_string(file).is_ok_and(|text| !text.contains("token"));
    found.extend(
        ["config", "config.toml"].map(|it| cargo.join(it)).into_iter().filter(has_no_token),
    );

    // A command could turn an entry that lies in the project into a link to anywhere.
    let path = env::var_os("PATH").unwrap_or_default();
    let programs = env::split_paths(&path)
        .filter(|entry| entry.is_absolute() && !projects.iter().any(|it| entry.starts_with(it)));
    let virtualenvs = (projects.iter())
        .flat_map(|project| VIRTUALENVS.map(|name| project.join(name)))
        .chain(named("VIRTUAL_ENV"));
    for folder in programs.chain(virtualenvs.filter_map(|it| interpreter_folder(&it))) {
        match installation(&folder, home) {
            Some(prefix) => found.push(prefix),
            None if folder.starts_with(home) => found.extend(linked_programs(&folder, home)),
            None => {}
        }
        found.push(folder);
    }
    found
}

/// The prefix that a `bin` folder belongs to, unless that also holds the user's own data.
pub(super) fn installation(bin: &Path, home: &Path) -> Option<PathBuf> {
    let prefix = bin.parent().filter(|prefix| *prefix != home && *prefix != home.join(".local"))?;
    ["lib", "libexec", "versions"].iter().any(|it| prefix.join(it).is_dir()).then(|| prefix.into())
}

/// What the links in a folder such as `~/.local/bin` lead to.
fn linked_programs(folder: &Path, home: &Path) -> Vec<PathBuf> {
    (fs::read_dir(folder).into_iter().flatten().flatten())
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
        .flat_map(|entry| fs::read_link(entry.path()))
        // A bare name stays in the folder.
        .filter(|target| target.iter().count() > 1)
        .flat_map(|target| folder.join(target).canonicalize())
        .filter(|program| program.is_file())
        .map(|program| {
            let bin = program.parent().filter(|it| it.ends_with("bin"));
            bin.and_then(|bin| installation(bin, home)).unwrap_or(program)
        })
        .collect()
}

fn interpreter_folder(virtualenv: &Path) -> Option<PathBuf> {
    let settings = fs::read_to_string(virtualenv.join("pyvenv.cfg")).ok()?;
    let folder = settings.lines().find_map(|line| line.strip_prefix("home = "))?;
    let folder = Path::new(folder.trim());
    // Commands can write that file, so it must not open a way to just any folder.
    let is_python = ["python3", "python"].iter().any(|name| folder.join(name).is_file());
    (folder.is_absolute() && is_python).then(|| folder.into())
}
