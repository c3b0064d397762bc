use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::Duration;

use smidge_protocol::{Mode, Permissions};
use smidge_settings::Flags;

use super::*;

#[test]
fn each_layer_beats_those_below_it() {
    let files = [
        USER,
        TEAM,
        PROJECT,
        "repo/package/.smidge/settings.toml",
        LOCAL,
        "repo/package/.smidge/settings.local.toml",
        "extra.toml",
    ];
    let scratch = Scratch::new(&[("extra.toml", ""), (TEAM, "")]);
    let mut sources = Sources { trust_for_this_run: true, ..Sources::default() };
    sources.extra_file = Some(scratch.path("extra.toml"));
    let model = |sources: &Sources| scratch.load_with(sources.clone()).unwrap().model.clone();

    assert_eq!(model(&sources), None);
    for file in files {
        let extends = if file == USER { "extends = '../team'" } else { "" };
        scratch.write(file, &format!("model = '{file}'\nsandbox.allow = ['{file}']\n{extends}"));
        assert_eq!(model(&sources).unwrap(), file);
    }
    sources.environment.insert("SMIDGE_MODEL".into(), "variable".into());
    assert_eq!(model(&sources).unwrap(), "variable");
    sources.flags.model = Some("${flag}".into());
    assert_eq!(model(&sources).unwrap(), "${flag}");

    let settings = scratch.load_with(sources).unwrap();
    assert_eq!(settings.repository_root(), scratch.path("repo"));
    assert_eq!(settings.sandbox_allow().len(), files.len());
    for (grant, file) in settings.sandbox_allow().iter().zip(files) {
        assert_eq!((&*grant.text, scratch.relative(&grant.origin)), (file, format!("{file}:2")));
    }
}

#[test]
fn the_first_run_writes_a_private_file_that_shows_every_key() {
    let scratch = Scratch::new(&[]);
    let settings = scratch.load();
    assert_eq!((settings.max_turns, settings.permissions), (20, None));
    assert_eq!(settings.test_timeout, Duration::from_secs(600));
    assert_eq!(fs::metadata(scratch.path(USER)).unwrap().permissions().mode() & 0o777, 0o600);

    let written = fs::read_to_string(scratch.path(USER)).unwrap();
    for key in smidge_settings::describe_keys() {
        assert!(written.contains(&format!("## {}\n# ", key.meaning)), "{}", key.name);
    }
    scratch.write(USER, &written.replace("\n# ", "\n"));
    scratch.write("team/smidge/AGENTS.md", "");
    let home = scratch.path("");
    let sources = environment(&[("OPENAI_API_KEY", "k"), ("HOME", home.to_str().unwrap())]);
    let listing = scratch.load_with(sources).unwrap().listing().to_string();
    assert!(!listing.contains("# default"), "{listing}");
}

#[test]
fn a_home_that_cannot_be_written_is_no_error() {
    assert_eq!(Scratch::new(&[("home", "a file"), (PROJECT, "test = 'x'")]).load().max_turns, 20);
}

#[test]
fn files_work_as_people_save_them() {
    let text = "\u{feff}mode = 'Guided'\r\n\r\npermissions = 'read_only'\r\ntime_limit = 1.5\r\n\
                temperature = 1\r\n[roles.embed]\r\nmodel = ' e '\r\n";
    let settings = Scratch::new(&[(USER, text)]).load();
    assert_eq!((settings.mode, settings.permissions), (Mode::Guided, Some(Permissions::ReadOnly)));
    assert_eq!(settings.time_limit, Some(Duration::from_millis(1500)));
    assert_eq!(
        (settings.temperature, settings.role(smidge_protocol::Role::Embed).model.as_deref()),
        (Some(1.0), Some("e"))
    );
}

#[test]
fn errors_name_the_file_the_line_and_the_next_step() {
    for (text, line, expected) in [
        ("\nmodle = 'x'", 2, "did you mean `model`?"),
        ("max-turns = 3", 1, "did you mean `max_turns`?"),
        ("[sandbx]", 1, "did you mean `sandbox`?"),
        ("tier = 'none'", 1, "did you mean `sandbox.tier`?"),
        ("[undo]\r\nmax_turns = 3", 2, "above the first [section]"),
        ("zzzzzz = 1", 1, "use one of: model, base_url"),
        ("max_turns = 0", 1, "`max_turns` must be a whole number from 1"),
        ("max_turns = 99999999999999999999", 1, "`max_turns` must be a whole number"),
        ("time_limit = inf", 1, "must be a number of seconds"),
        ("temperature = nan", 1, "must be a number from 0 to 2"),
        ("mode = 'fast'", 1, r#"must be "auto", "tools" or "guided""#),
        ("base_url = 'localhost:8080'", 1, "starts with http://"),
        ("sandbox = 'none'", 1, "begins with [sandbox]"),
        ("[sandbox]\nallow = [\n'port:1',\n2]", 4, "`sandbox.allow` must be text"),
        ("[rules]\naction = 'deny'", 1, "[[rules]]"),
        ("\n[[rules]]\ntool = 'shell'", 2, "`action` must be"),
        ("[[rules]]\ntool = 'shell'\naction = 'no'", 3, "`action` must be"),
        ("[[rules]]\naction = 'allow'\npatern = 'ls'", 3, "did you mean `pattern`?"),
        ("\napi_key = planted-key", 2, "write each setting as TOML"),
        ("model = 'a'\nmodel = 'b'", 2, "duplicate"),
        ("\n\napi_key = '${NOPE}'", 3, "variable NOPE is not set"),
        ("test = 'echo ${A:+b}'", 1, "$${ for a literal"),
        ("extends = 'nowhere'", 1, "there is no folder at home/nowhere"),
        ("extends = '.'", 1, "cannot extend another folder"),
    ] {
        let scratch = Scratch::new(&[(USER, text)]);
        let problem = scratch.load_with(Sources::default()).unwrap_err();
        let message = scratch.relative(&problem);
        assert!(message.starts_with(&format!("{USER}:{line}: ")), "{text}\n{message}");
        assert!(message.contains(expected) && !message.contains("planted"), "{text}\n{message}");
        assert_eq!(problem.exit_status(), 2);
    }
}

#[test]
fn bad_flags_and_unreadable_files_are_named() {
    let scratch = Scratch::new(&[(LOCAL, "")]);
    let cause = |sources| scratch.relative(scratch.load_with(sources).unwrap_err().cause);
    let flags = Flags { max_turns: Some(0), ..Flags::default() };
    assert!(cause(Sources { flags, ..Sources::default() }).starts_with("--max-turns: "));
    let extra_file = Some(scratch.path("gone.toml"));
    assert!(cause(Sources { extra_file, ..Sources::default() }).ends_with("at gone.toml"));
    symlink(scratch.path("repo/package"), scratch.path(PROJECT)).unwrap();
    assert!(cause(Sources::default()).ends_with("it is not a regular file"));
}

#[test]
fn variables_are_filled_once_and_can_be_escaped() {
    let scratch = Scratch::new(&[(USER, "test = '${A}${A} $${A} $A $$ {A}'")]);
    let settings = scratch.load_with(environment(&[("A", "${B}")])).unwrap();
    assert_eq!(settings.test.as_deref(), Some("${B}${B} ${A} $A $$ {A}"));
}

#[test]
fn the_listing_gives_origins_and_no_secret() {
    let text = "api_key = 'planted1'\nbase_url = 'https://me:planted2@host/v1?key=planted3&v=1'\n\
                test = 'check ${CI_TOKEN} ${DB} ${PLAIN}'\nroles.embed.api_key = '${PLAIN}x'\n\
                [[rules]]\naction = 'deny'\npattern = '${CI_TOKEN}'";
    let scratch = Scratch::new(&[(USER, text), (PROJECT, "api_key = 'planted4'")]);
    let mut sources =
        environment(&[("CI_TOKEN", "planted5"), ("DB", "pg://u:planted6@db"), ("PLAIN", "fast")]);
    sources.flags.temperature = Some(0.2);
    let settings = scratch.load_with(sources).unwrap();

    let json = serde_json::to_string(&settings.listing()).unwrap();
    let text = scratch.relative(settings.listing());
    assert!(!format!("{json}{text}{settings:?}").contains("planted"), "{text}");
    let text = text.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    for line in [
        "model is not set # default",
        r#"base_url = "https://me:****@host/v1?key=****&v=1" # home/settings.toml:2"#,
        r#"test = "check **** pg://u:****@db fast" # home/settings.toml:3"#,
        "temperature = 0.2 # --temperature",
        "shell_timeout = 120 # default",
    ] {
        assert!(text.lines().any(|listed| listed == line), "{line}\n{text}");
    }
    for secret in ["planted1", "planted2", "planted3", "planted5", "planted6", "fastx"] {
        assert!(settings.secrets().iter().any(|known| known == secret), "{secret}");
    }
}

#[test]
fn the_root_marker_bounds_the_search_for_project_files() {
    let scratch = Scratch::new(&[(".smidge/settings.toml", "max_turns = 7"), (".root", "")]);
    assert_eq!(scratch.load().max_turns, 20);
    scratch.write(USER, "root_marker = '.root'");
    assert_eq!(scratch.load().max_turns, 7);
}

#[test]
fn a_role_on_the_main_provider_stays_on_its_server() {
    use smidge_protocol::Role;
    let mut values = smidge_settings::Flags {
        model: Some("openai:big".into()),
        base_url: Some("http://127.0.0.1:1/v1".into()),
        ..Flags::default()
    };
    values.roles[Role::Fast as usize].model = Some("openai:small".into());
    values.roles[Role::Edit as usize].model = Some("anthropic:other".into());
    let folder = tempfile::tempdir().unwrap();
    let sources = smidge_settings::Sources { flags: values, ..Default::default() };
    let settings = smidge_settings::Settings::load(
        &smidge_settings::Home::at(folder.path()),
        folder.path(),
        sources,
    )
    .unwrap();
    assert_eq!(
        [Role::Fast, Role::Edit].map(|role| settings.role(role).base_url),
        [settings.base_url.clone(), None]
    );
}

#[test]
fn a_projector_is_found_from_its_file_and_stays_with_its_model() {
    let scratch = Scratch::new(&[(USER, "[roles.vision]\nmodel = 'a.gguf'\nprojector = 'p.gguf'")]);
    assert_eq!(scratch.load().projector, Some(scratch.path("home/p.gguf")));
    let mut sources = Sources::default();
    sources.flags.roles[smidge_protocol::Role::Vision as usize].model = Some("b.gguf".into());
    assert_eq!(scratch.load_with(sources).unwrap().projector, None);
}
