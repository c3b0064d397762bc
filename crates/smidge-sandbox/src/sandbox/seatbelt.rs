//! macOS: a profile for `sandbox-exec`. In a profile, the last rule that matches decides.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use super::guarded::RUN_LATER;
use super::view::{Access, View};
use super::{Grant, git};

const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.bsd.dirhelper"))
(allow sysctl-write (sysctl-name "kern.grade_cputype"))
(allow file-read-metadata)
(allow system-socket (socket-domain AF_UNIX))"#;

const DEVICES: &str = r#"(allow file-write* file-ioctl (literal "/dev/null") (literal "/dev/zero")
  (literal "/dev/ptmx") (subpath "/dev/fd"))
(allow file-ioctl (regex #"^/dev/ttys[0-9]+$"))
(allow file-write* (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))"#;

/// Apple's `git`, `python3` and `cc` are stubs, which note there where the real programs are.
const XCRUN: &str =
    r#"(allow file-read-data file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/T/xcrun_db"))"#;

const OWN_SERVERS: &str = r#"(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))"#;

const NETWORK: &str = r#"(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.trustd.agent")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration"))"#;

pub(super) fn shell(view: &View) -> Command {
    let mut command = Command::new("/usr/bin/sandbox-exec");
    command.args(["-p", &profile(view), crate::shell_program()]);
    command
}

pub(super) fn probe(view: &View) -> io::Result<()> {
    let output = shell(view).args(["-c", ":"]).stdin(Stdio::null()).output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    output.status.success().then_some(()).ok_or_else(|| io::Error::other(complaint.trim()))
}

fn profile(view: &View) -> String {
    let mut rules = vec![BASE.to_owned()];
    let mut add = |verdict: &str, path: &Path| {
        rules.push(format!("({verdict} (subpath {}))", quote(&path.to_string_lossy())));
    };
    for (path, access) in &view.rules {
        let verdicts = match access {
            Access::Hidden | Access::Replaced(_) => ["deny file-read-data", "deny file-write*"],
            Access::Read => ["allow file-read-data file-read-xattr", "deny file-write*"],
            Access::Write => ["allow file-read-data file-read-xattr", "allow file-write*"],
        };
        verdicts.iter().for_each(|verdict| add(verdict, path));
    }
    let root = &view.places.root;
    let named = RUN_LATER.iter().map(|name| root.join(name));
    for path in named.chain(view.hooks.iter().chain(&view.protected).cloned()) {
        add("deny file-write*", &path);
    }
    for grant in &view.grants {
        match grant {
            Grant::Write(path) if view.is_granted_in_workspace(path) && path.starts_with(root) => {
                add("allow file-write*", path);
            }
            Grant::Socket(path) => add("allow network-outbound", path),
            _ => {}
        }
    }
    add("allow network-bind network-outbound", &view.places.temp());
    let own = view.places.own.iter().filter(|folder| !folder.exists());
    for folder in view.git.iter().chain(own).chain([&root.join(".git")]) {
        add("deny file-write*", folder);
    }
    for folder in view.git.iter().filter(|_| view.changes_git) {
        let inside = |name: &str| quote(&folder.join(name).to_string_lossy());
        rules.extend(
            git::STATE
                .split(' ')
                .map(|start| format!("(allow file-write* (prefix {}))", inside(start))),
        );
        for store in git::STORES.map(inside) {
            rules.push(format!("(allow file-write-create file-write-times (subpath {store}))"));
            rules.push(format!(
                r#"(allow file-write* (require-all (subpath {store}) (regex #"/tmp_[^/]*$")))"#
            ));
        }
        rules.push(format!("(deny file-write* (subpath {}))", inside(git::ALTERNATES)));
    }
    // Moving a folder would take a protected file out from under its rule.
    let above = view.protected.iter().filter(|file| !view.is_granted_in_workspace(file));
    let above =
        above.flat_map(|file| file.ancestors().skip(1).take_while(|it| it.starts_with(root)));
    rules.extend(above.map(|folder| {
        format!("(deny file-write-unlink (literal {}))", quote(&folder.to_string_lossy()))
    }));
    rules.extend([DEVICES, XCRUN].map(String::from));
    rules.extend(view.grants.iter().filter_map(|grant| match grant {
        Grant::Port(port) => {
            Some(format!(r#"(allow network-outbound (remote ip "localhost:{port}"))"#))
        }
        Grant::OwnServers => Some(OWN_SERVERS.to_owned()),
        Grant::Network => Some(NETWORK.to_owned()),
        _ => None,
    }));
    rules.join("\n")
}

fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

#[cfg(test)]
mod tests {
    use super::super::Level;
    use super::super::view::Places;
    use super::*;

    #[test]
    fn the_profile_narrows_in_order_and_keeps_paths_as_text() {
        let folder = tempfile::tempdir().unwrap();
        let base = folder.path().canonicalize().unwrap();
        let (home, scratch) = (base.join("home"), base.join("scratch"));
        let root = home.join("a\") (allow default");
        std::fs::create_dir_all(root.join(".git")).unwrap();
        let cache = scratch.join("cache");
        let places = Places { root, home, scratch, cache, own: Vec::new() };
        let grants = [Grant::Port(5432), Grant::Write(".envrc".into())];
        let mut view = View::new(&places, Level::Seatbelt, &grants, &["data/big".into()]);
        view.open_git();

        let profile = profile(&view).replace(base.to_str().unwrap(), "");
        let root = r#""/home/a\") (allow default"#;
        let mut rest = &*profile;
        for rule in [
            "(deny default)".to_owned(),
            r#"(deny file-read-data (subpath "/home"))"#.to_owned(),
            format!(r#"(allow file-write* (subpath {root}"))"#),
            format!(r#"(deny file-write* (subpath {root}/.envrc"))"#),
            format!(r#"(deny file-write* (subpath {root}/data/big"))"#),
            format!(r#"(allow file-write* (subpath {root}/.envrc"))"#),
            format!(r#"(deny file-write* (subpath {root}/.git"))"#),
            format!(r#"(allow file-write* (prefix {root}/.git/index"))"#),
            format!(r#"(deny file-write* (subpath {root}/.git/objects/info"))"#),
            format!(r#"(deny file-write-unlink (literal {root}/data"))"#),
            r#"(allow network-outbound (remote ip "localhost:5432"))"#.to_owned(),
        ] {
            rest = rest.split_once(&rule).unwrap_or_else(|| panic!("{rule} in\n{profile}")).1;
        }
        assert!(!profile.contains("(remote ip)") && !profile.contains("localhost:*"));
    }
}
