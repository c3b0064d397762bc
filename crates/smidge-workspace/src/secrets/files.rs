//! Which files hold secrets, and finding them.

use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::among;
use crate::dependencies::is_replaceable;

/// A search ends after this many names, which only a workspace such as `/` has.
const MAX_NAMES: usize = 1_000_000;

/// Large folders that are not searched, though a secret file in one is still guarded. Translations
/// take a folder for each language.
const UNSEARCHED: &str =
    ".git .hg .svn __pycache__ .mypy_cache .m2 .cargo .rustup .npm .terraform LC_MESSAGES";

/// Whether the file at `path` is of a kind that holds secrets. Only the name and its folder's name
/// count, in any letter case, so resolve symlinks first.
pub fn is_secret(path: &Path) -> bool {
    let Some(written) = path.file_name().map(|name| name.to_string_lossy()) else { return false };
    if is_source(written.as_bytes()) {
        return false;
    }
    let lowered = written.to_ascii_lowercase();
    let name = [".bak", ".backup", ".old", ".orig", ".swp", "~"]
        .iter()
        .fold(lowered.as_str(), |name, backup| name.strip_suffix(backup).unwrap_or(name));
    let visible = name.trim_start_matches('.');
    let (stem, extension) = visible.rsplit_once('.').unwrap_or((visible, ""));
    let folder = path.parent().and_then(Path::file_name).unwrap_or_default().to_ascii_lowercase();
    let has_word = |list| name.split(['.', '-', '_']).any(|word| among(list, word));

    let in_secret_folder = match folder.to_str().unwrap_or_default() {
        ".ssh" => !among("config known_hosts authorized_keys", name),
        ".docker" => name == "config.json",
        ".kube" => name == "config",
        "gh" => name == "hosts.yml",
        // Capitals mark a project's own files, such as LICENSE and Makefile.
        "secrets" | ".secrets" => {
            matches!(extension, "" | "txt") && written == lowered && name == visible
        }
        _ => false,
    };
    let by_extension = match extension {
        "env" | "p8" | "p12" | "pfx" | "ppk" | "jks" | "keystore" | "kdbx" | "tfstate" => true,
        "key" => !has_word("pub public"),
        "pem" if stem.contains("priv") => true,
        "pem" if has_word("pub public pubkey publickey") => false,
        "pem" => {
            stem.contains("key")
                || !has_word("ca cacert cert certs certificate chain fullchain crt")
        }
        "" | "json" | "yaml" | "yml" | "toml" | "ini" | "cfg" | "conf" | "xml" | "properties"
        | "txt" | "csv" | "tfvars" => names_credentials(stem),
        _ => false,
    };
    (in_secret_folder || by_extension || is_known_name(name, extension))
        && extension != "pub"
        && !has_word("example examples sample template tmpl tpl dist defaults schema")
}

/// A quick answer for most of a project's files.
fn is_source(name: &[u8]) -> bool {
    let extension = name.rsplit(|byte| *byte == b'.').next().unwrap_or_default();
    !name.starts_with(b".")
        && extension.len() < name.len()
        && matches!(
            extension,
            b"py"
                | b"js"
                | b"ts"
                | b"tsx"
                | b"rs"
                | b"go"
                | b"java"
                | b"c"
                | b"h"
                | b"html"
                | b"css"
        )
}

fn names_credentials(stem: &str) -> bool {
    matches!(stem.split('.').next(), Some("credentials" | "secrets" | "secret"))
        || ["-credentials", "_credentials", ".secrets"].iter().any(|end| stem.ends_with(end))
        || ["client_secret", "serviceaccountkey"].iter().any(|start| stem.starts_with(start))
}

fn is_known_name(name: &str, extension: &str) -> bool {
    if let Some(rest) = name.strip_prefix(".env") {
        return rest.is_empty()
            || rest.starts_with(['.', '-', '_']) && !among("ts js mjs cjs py md", extension);
    }
    let ssh_keys = ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
    extension.is_empty() && ssh_keys.iter().any(|key| name.starts_with(key))
        || matches!(
            name,
            ".npmrc"
                | ".netrc"
                | "_netrc"
                | ".pypirc"
                | ".pgpass"
                | ".htpasswd"
                | ".my.cnf"
                | ".s3cfg"
                | ".vault-token"
                | ".dev.vars"
                | "kubeconfig"
                | "service-account.json"
                | "service_account.json"
        )
}

/// The files to learn values from, ignored or not: commands can read all of the `repository`.
pub(super) fn find(workspace: &Path, repository: &Path) -> Vec<PathBuf> {
    let above = workspace.ancestors().skip(1).take_while(|folder| folder.starts_with(repository));
    let (mut found, mut names) = (Vec::new(), 0);
    // From the workspace outwards and breadth first, so that a search which ends early has seen the
    // likeliest places.
    for start in [workspace].into_iter().chain(above) {
        let mut level = vec![start.to_owned()];
        while !level.is_empty() {
            let listings: Vec<_> = level.par_iter().map(|folder| Listing::of(folder)).collect();
            level.clear();
            for listing in listings {
                names += listing.names;
                found.extend(listing.secrets);
                level.extend(listing.folders);
            }
            level.retain(|folder| names < MAX_NAMES && !workspace.starts_with(folder));
        }
    }
    found
}

#[derive(Default)]
struct Listing {
    names: usize,
    secrets: Vec<PathBuf>,
    folders: Vec<PathBuf>,
}

impl Listing {
    fn of(folder: &Path) -> Self {
        let mut listing = Self::default();
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            listing.names += 1;
            let name = entry.file_name();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if !is_replaceable(&name) && !among(UNSEARCHED, &name.to_string_lossy()) {
                    listing.folders.push(entry.path());
                }
            } else if !is_source(name.as_encoded_bytes()) {
                let path = entry.path();
                // `.envrc` is a script that may be read, but people export keys in it.
                if is_secret(&path) || name == ".envrc" {
                    listing.secrets.push(path);
                }
            }
        }
        listing
    }
}
