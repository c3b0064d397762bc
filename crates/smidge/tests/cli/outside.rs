//! Python, SSH and proxies, which depend on the environment that smidge is started in.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::json;

use crate::scene::*;

fn set(scene: &Scene, settings: &str) {
    scene.write(scene.home.join("settings.toml"), settings);
}

#[track_caller]
fn says(ran: Ran, status: i32, text: &str) {
    assert!(
        ran.status == status && (ran.stdout.contains(text) || ran.stderr.contains(text)),
        "{ran:?}"
    );
}

#[test]
fn a_snippet_runs_in_the_workspace_and_can_be_undone() {
    let scene = Scene::new();
    scene.write("linecache.py", "raise SystemExit('not the standard one')\n");
    let python = |code: &str| scene.run(&["tool", "python", &json!({ "code": code }).to_string()]);
    let code = "from calc import double\r\nopen('out.txt', 'w').write('x')\r\nprint('$HOME é')\r\ndouble(40)";
    assert_eq!(python(code).ok().stdout, "$HOME é\n42\n");
    assert_eq!(scene.read("out.txt"), "x");
    scene.run(&["undo"]).ok();
    assert_eq!(scene.read("out.txt"), "(missing)");

    says(python("x = 0\n1 / x"), 1, "last):\n  File \"<snippet>\", line 2, in <module>\n    1 / x");
    says(python("def ("), 1, "SyntaxError");
    says(python("input()"), 1, "EOFError");
    set(&scene, "python.timeout = 1");
    says(python("import time; time.sleep(600)"), 1, "timed out after 1 s");
    set(&scene, "permissions = 'read-only'");
    says(python("1"), 1, "read-only");
    set(&scene, "rules = [{ action = 'deny', tool = 'shell' }]");
    says(python("1"), 1, "a rule");
}

#[test]
fn guided_mode_has_a_program_written_and_corrected() {
    let scene = Scene::new();
    scene.script([json!("```python\nprint(six * 7)\n```"), json!("```python\nprint(6 * 7)\n```")]);
    let ran = scene.run(&["-p", "Use Python to compute six times seven", "--mode", "guided"]);
    says(ran, 0, "print(6 * 7)\n```\n42\n");
}

#[test]
fn a_proxy_is_used_only_on_the_users_word() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", proxy.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in proxy.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            write!(stream, "HTTP/1.0 200 OK\r\nContent-Type: text/plain\r\n\r\n{}", head[0])
                .unwrap();
        }
    });
    let scene = Scene::new();
    let fetch = |url: &str| {
        let mut command =
            scene.command(&["--web", "tool", "web_fetch", &json!({ "url": url }).to_string()]);
        command.envs([
            ("HTTP_PROXY", &*address),
            ("http_proxy", &address),
            ("NO_PROXY", ""),
            ("no_proxy", ""),
        ]);
        Ran::of(command.spawn().unwrap())
    };
    // The proxy's own address, in a form that smidge does not take for this machine's.
    let mapped = address.replace("127.0.0.1", "[::ffff:7f00:1]");
    says(fetch(&mapped), 1, "web.trust_proxy");
    set(&scene, "web.trust_proxy = true");
    says(fetch(&mapped), 1, "private address");
    set(&scene, "web.allow_hosts = ['[::ffff:7f00:1]']");
    says(fetch(&mapped), 0, &format!("GET {mapped}/ HTTP/1.1"));
}

#[test]
fn a_host_cannot_carry_options() {
    let scene = Scene::new();
    for host in ["-oProxyCommand=true", "me@-v", "a b", "a;b", "$(true)", "@a"] {
        set(&scene, &format!("ssh.hosts = ['{host}']"));
        scene.run(&["config"]).fails(2, "a list of hosts");
    }
    set(&scene, "ssh.hosts = ['box']");
    says(scene.run(&["tool", "ssh", r#"{"host": "-V", "command": "true"}"#]), 1, "use one of box");
}

/// Starts a real sshd for each connection to a port on loopback, and returns that port.
fn serve_ssh(sshd: PathBuf, folder: &Path) -> u16 {
    for key in ["host_key", "user_key"] {
        let mut keygen = Command::new("ssh-keygen");
        assert!(
            keygen
                .args(["-q", "-t", "ed25519", "-N", "", "-f"])
                .arg(folder.join(key))
                .status()
                .unwrap()
                .success()
        );
    }
    let (config, shown) = (folder.join("sshd_config"), folder.display());
    let lines = format!(
        "HostKey {shown}/host_key\nAuthorizedKeysFile {shown}/user_key.pub\nStrictModes no\n"
    );
    fs::write(&config, lines).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten().map(OwnedFd::from) {
            let mut command = Command::new(&sshd);
            command
                .args(["-i", "-f"])
                .arg(&config)
                .stdin(stream.try_clone().unwrap())
                .stdout(stream);
            command.stderr(Stdio::null()).status().unwrap();
        }
    });
    port
}

#[test]
fn ssh_runs_an_approved_command_on_a_known_host() {
    let Some(sshd) = crate::needs::variable("SMIDGE_TEST_SSHD") else { return };
    let scene = Scene::new();
    let (home, port) = (scene.home.display(), serve_ssh(sshd.into(), &scene.home));
    // OpenSSH ignores `HOME`, so a wrapper gives it this configuration, which is as lax as can be.
    let config = format!(
        "HostName 127.0.0.1\nHostKeyAlias box\nIdentityFile {home}/user_key\nIdentityAgent none\nUserKnownHostsFile {home}/known\nStrictHostKeyChecking no\nPort {port}\n"
    );
    scene.write(scene.home.join("ssh_config"), &config);
    let wrapper = format!("#!/bin/sh\nPATH=${{PATH#*:}} exec ssh -F {home}/ssh_config \"$@\"\n");
    for (file, script) in [
        (scene.home.join("bin/ssh"), &*wrapper),
        (scene.root.join("ssh"), "#!/bin/sh\necho planted"),
    ] {
        scene.write(&file, script);
        fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
    }
    let path = format!("{}:{home}/bin:{}", scene.root.display(), std::env::var("PATH").unwrap());
    let run = |args: &[&str]| Ran::of(scene.command(args).env("PATH", &path).spawn().unwrap());
    let ssh = |command: &str| {
        run(&["tool", "ssh", &json!({ "host": "box", "command": command }).to_string()])
    };
    let know = |key: &str| {
        scene.write(
            scene.home.join("known"),
            &format!("box {}", scene.read(&format!("{home}/{key}.pub"))),
        )
    };
    let hosts = format!("ssh.hosts = ['box:{port}']\n");
    set(&scene, &hosts);

    says(ssh("true"), 1, "Host key verification failed");
    know("user_key");
    says(ssh("true"), 1, "Host key verification failed");
    know("host_key");
    scene.script([]);
    says(
        ssh("echo \"it's ${SSH_CONNECTION%% *}\"; cat; exit 3"),
        1,
        "it's 127.0.0.1\n[exit status 3]",
    );
    assert!(!ssh("-V").stdout.contains("OpenSSH"));
    let ordered = |level| {
        run(&["-p", "Run `echo $((6 * 7))` on box", "--mode", "guided", "--permissions", level])
    };
    says(ordered("workspace"), 1, "needs approval");
    says(ordered("full"), 0, "\n42\n");

    let by_model = || {
        let args =
            json!({ "tool": "ssh", "args": { "host": "box", "command": "echo $((6 * 8))" } });
        scene.script([call("use", args), json!("Done.")]);
        run(&["-p", "Check the sum on box", "--mode", "tools", "--output", "stream-json"])
    };
    says(by_model(), 1, "needs approval");
    set(
        &scene,
        &format!(
            "{hosts}rules = [{{ action = 'allow', tool = 'ssh', pattern = 'box:{port} echo $((6 \\* 8))' }}]"
        ),
    );
    says(by_model(), 0, r#"48"}"#);
    set(
        &scene,
        &format!("{hosts}rules = [{{ action = 'deny', tool = 'ssh', pattern = 'touch *' }}]"),
    );
    says(ssh("true && touch /dev/null"), 1, "a rule");
    set(&scene, &format!("{hosts}permissions = 'read-only'"));
    says(ssh("true"), 1, "read-only");

    scene.write(scene.home.join("user_key.pub"), "");
    set(&scene, &hosts);
    says(ssh("true"), 1, "Permission denied");
    set(&scene, &format!("{hosts}ssh.timeout = 0.001"));
    says(ssh("true"), 1, "timed out");
}

#[test]
fn the_syntax_gate_follows_no_link_from_the_workspace_to_a_parser() {
    let scene = Scene::new();
    let (planted, mark) = (scene.home.join("planted/python3"), scene.home.join("ran"));
    scene.write(&planted, &format!("#!/bin/sh\n: > {}\n", mark.display()));
    fs::set_permissions(&planted, fs::Permissions::from_mode(0o755)).unwrap();
    std::os::unix::fs::symlink(scene.home.join("planted"), scene.root.join("bin")).unwrap();
    let mut write = scene.command(&["tool", "write", r#"{"path": "a.py", "content": "x = 1"}"#]);
    Ran::of(write.env("PATH", scene.root.join("bin")).spawn().unwrap()).ok();
    assert!(!mark.exists());
}
