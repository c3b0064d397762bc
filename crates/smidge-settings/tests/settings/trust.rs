use smidge_protocol::Permissions;
use smidge_settings::{Action, Rule, Subject};

use super::*;

#[test]
fn an_untrusted_project_changes_nothing_that_matters() {
    for text in [
        "test = 'make'",
        "model = 'other'",
        "base_url = 'http://localhost:1'",
        "api_key = 'theirs'",
        "roles.embed.model = 'other'",
        "roles.embed.base_url = 'http://localhost:1'",
        "mode = '${UNSET}'",
        "extends = '${UNSET}'",
        "extends = 'nowhere'",
        "root_marker = 'etc'",
        "permissions = 'workspace'",
        "sandbox.tier = 'landlock'",
        "sandbox.allow = ['port:1']",
        "sandbox.memory_mib = 999999",
        "undo.max_total_mib = 1",
        "rules = [{ action = 'allow' }]",
        "rules = [{ action = 'deny', pattern = '${UNSET}' }]",
    ] {
        for file in [PROJECT, LOCAL] {
            let scratch = Scratch::new(&[]);
            let before = scratch.load().listing().settings;
            scratch.write(file, text);
            let listing = scratch.load().listing();
            assert_eq!((listing.settings, listing.withheld.len()), (before, 1), "{text}");
        }
    }
}

#[test]
fn an_untrusted_project_may_narrow() {
    let project = "permissions = 'workspace'\nmax_turns = 5\nsandbox.processes = 10\n\
                   sandbox.tier = 'auto'\nrules = [{ action = 'deny', tool = 'shell' }]";
    let user = "permissions = 'full'\nsandbox = { processes = 20, tier = 'none' }";
    let scratch = Scratch::new(&[(USER, user), (PROJECT, project)]);
    let settings = scratch.load();
    assert_eq!(settings.withheld(), []);
    assert_eq!((settings.max_turns, settings.sandbox_processes), (5, Some(10)));
    assert_eq!(settings.permissions, Some(Permissions::Workspace));
    assert_eq!(settings.rules().verdict("shell", Subject::Command("ls")), Some(Action::Deny));

    scratch.write(USER, "permissions = 'read-only'");
    scratch.write(PROJECT, "permissions = 'ask'");
    assert_eq!(scratch.load().permissions, Some(Permissions::ReadOnly));
}

#[test]
fn trust_is_asked_again_only_when_the_trusted_parts_change() {
    let scratch = Scratch::new(&[(PROJECT, "test = 'make'\nextends = '../../team'"), (TEAM, "")]);
    let is_trusted = || scratch.load().test.is_some();
    let for_one_run = Sources { trust_for_this_run: true, ..Sources::default() };
    assert!(scratch.load_with(for_one_run).unwrap().test.is_some() && !is_trusted());

    scratch.load().trust().unwrap();
    assert!(is_trusted() && scratch.load().withheld().is_empty());
    assert!(scratch.load_in("repo", Sources::default()).unwrap().test.is_some());
    scratch.write(PROJECT, "# Ours.\nextends = \"../../team\"\nmax_turns = 3\ntest = 'make'");
    scratch.write(TEAM, "threads = 2");
    assert_eq!(scratch.load().threads, Some(2));

    for (file, text) in [(TEAM, "api_key = 'a'"), (TEAM, "api_key = 'b'"), (LOCAL, "test = 'x'")] {
        scratch.write(file, text);
        assert!(!is_trusted(), "{text}");
        assert!(scratch.load().withheld().iter().any(|part| part.to_string().contains(file)));
        scratch.load().trust().unwrap();
        assert!(is_trusted());
    }
}

#[test]
fn trust_covers_what_was_shown_and_one_folder() {
    let copy = "copy/.smidge/settings.toml";
    let scratch = Scratch::new(&[(PROJECT, "test = 'make'"), (copy, "test = 'make'")]);
    let shown = scratch.load();
    scratch.write(PROJECT, "test = 'swapped'");
    shown.trust().unwrap();
    assert_eq!(scratch.load().test, None);
    assert_eq!(scratch.load_in("copy", Sources::default()).unwrap().test, None);
}

#[test]
fn what_is_up_for_trust_is_shown_whole_and_inert() {
    let text = "test = \"a http://u:$(b)@c\\r\\u001b[2K\"\napi_key = '${AWS_SECRET}'";
    let scratch = Scratch::new(&[(PROJECT, text)]);
    let parts: Vec<_> = scratch.load().withheld().iter().map(ToString::to_string).collect();
    assert!(parts[0].starts_with(r#"test = "a http://u:$(b)@c\r\u{1b}[2K""#), "{parts:?}");
    assert!(parts[1].contains("${AWS_SECRET}"));
}

#[test]
fn approvals_are_kept_in_the_home_for_one_workspace() {
    let scratch = Scratch::new(&[]);
    let command = "rm *.o ${X} > 'log'";
    let verdict =
        |settings: &Settings, line| settings.rules().verdict("shell", Subject::Command(line));
    let mut settings = scratch.load();
    settings.remember_allow("shell", Some(&Rule::literal(command))).unwrap();
    for settings in [settings, scratch.load()] {
        assert_eq!(verdict(&settings, command), Some(Action::Allow));
        assert_eq!(verdict(&settings, "rm a.o ${X} > 'log'"), None);
    }
    assert_eq!(verdict(&scratch.load_in("repo", Sources::default()).unwrap(), command), None);
    assert_eq!(fs::read_dir(scratch.path("repo/package")).unwrap().count(), 0);
}

#[test]
fn approvals_given_at_once_are_all_kept() {
    let scratch = &Scratch::new(&[]);
    std::thread::scope(|threads| {
        for port in (1..=6).chain(1..=2) {
            threads.spawn(move || scratch.load().remember_sandbox_allow(&format!("port:{port}")));
        }
    });
    assert_eq!(scratch.load().sandbox_allow().len(), 6);
}

#[test]
fn approvals_of_version_1_are_read_and_newer_ones_refused() {
    let scratch = Scratch::new(&[]);
    scratch.load().remember_sandbox_allow("port:1").unwrap();
    let file =
        fs::read_dir(scratch.path("home/approvals")).unwrap().next().unwrap().unwrap().path();
    fs::write(&file, "version = 1\nsandbox_allow = ['env:A']\n[[rules]]\naction = 'allow'")
        .unwrap();
    let settings = scratch.load();
    assert_eq!((&*settings.sandbox_allow()[0].text, settings.rules().0.len()), ("env:A", 1));
    fs::write(&file, "version = 2\nrules = 'otherwise'").unwrap();
    assert!(scratch.load_with(Sources::default()).unwrap_err().cause.contains("newer smidge"));
}
