use std::fs;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::*;
use crate::Workspace;

fn tree(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (path, text) in files {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

fn learned_from(name: &str, text: &str) -> Redactor {
    let (folder, redactor) = (tree(&[(name, text)]), Redactor::default());
    redactor.learn_files(folder.path(), folder.path());
    redactor
}

#[test]
fn secret_files_are_told_from_their_lookalikes() {
    let secret = ".env a/.env.local .ENV.Production prod.env .env.bak .env~ id_rsa id_ed25519_work \
        .ssh/deploy server.key privkey.pem app.pem cert-key.pem store.p12 .npmrc .netrc .pgpass \
        .git-credentials .aws/credentials credentials.json secrets.yaml client_secret_1.json \
        .docker/config.json .kube/config secrets/db_password terraform.tfstate.backup";
    let ordinary = ".env.example .env.local.sample example.env .env.d.ts .envrc .env/lib/a.py env \
        .environment id_rsa.pub .ssh/known_hosts public.pem fullchain.pem cacert.pem secrets.py \
        keys.rs credentials.ts secrets.md secrets/mod.rs secrets/LICENSE secrets/.gitignore \
        secrets.example.yaml config.json id_rsa.go key env.py";
    secret.split(' ').for_each(|path| assert!(is_secret(path.as_ref()), "{path}"));
    ordinary.split(' ').for_each(|path| assert!(!is_secret(path.as_ref()), "{path}"));
}

#[test]
fn a_walk_leaves_secret_files_out() {
    let (folder, state) = (tree(&[(".env", ""), ("secrets/a.py", "")]), tree(&[]));
    let workspace = Workspace::open(folder.path(), state.path()).unwrap();
    let walk = workspace.walk(Path::new("")).build().skip(1);
    let names: Vec<_> = walk.map(|entry| entry.unwrap().file_name().to_owned()).collect();
    assert_eq!(names, ["secrets", "a.py"]);
}

#[test]
fn values_are_learned_from_each_format() {
    let key =
        "-----BEGIN PRIVATE KEY-----\nTm90QVJlYWxLZXk\nc2Vjb25k==\n-----END PRIVATE KEY-----\n";
    for (name, text, secret) in [
        (".env", "\u{feff}API_KEY=tangerine\r\n", "tangerine"),
        (".env", "export DB_PASS = 'two words' # note", "two words"),
        (".env", "TOKEN=abc#def # note", "abc#def"),
        (".env", r#"PASSWORD="quo\"ted""#, "quo\"ted"),
        (".env", "# OLD_SECRET=retired-one", "retired-one"),
        (".env", "STRIPE=live_0a1b2c3d4e", "live_0a1b2c3d4e"),
        (".env", "AWS_SECRET=/k9Zq+made/up7Value==", "/k9Zq+made/up7Value=="),
        (".env", "DATABASE_URL=postgres://app:p%40ssw0rd@db/x", "p%40ssw0rd"),
        (".env", "DATABASE_URL=postgres://app:p%40ssw0rd@db/x", "p@ssw0rd"),
        (".env", "REDIS=redis://:sl/ash@ed@db:6379/0", "sl/ash@ed"),
        (".env", "HOOK_URL=https://chat.test/a/x1y2z3x1y2z3x1y2z3x1y2", "x1y2z3x1y2z3x1y2z3x1y2"),
        (".env", "DB=Server=db;Password=tangerine;", "tangerine"),
        (".env", &format!("KEY=\"{key}\""), "c2Vjb25k=="),
        (".env", &format!("KEY={key:?}"), "Tm90QVJlYWxLZXk"),
        (".env", &format!("KEY='{}'", key.replace('\n', " ")), "Tm90QVJlYWxLZXk"),
        (".env", "CERT=-----BEGIN CERTIFICATE-----...\nTOKEN=tangerine", "tangerine"),
        (".env", "OPENAI=sk-only-letters", "sk-only-letters"),
        (".env", "VALUE=my-secret-words", "my-secret-words"),
        ("id_rsa", key, "c2Vjb25k=="),
        ("credentials.json", &format!("{{\"a\":[{{\"privateKey\":{key:?}}}]}}"), "Tm90QVJlYWxLZXk"),
        ("secrets.yaml", "db:\n  password: a=tangerine\n", "a=tangerine"),
        (".aws/credentials", "[default]\naws_secret_access_key = tangerine", "tangerine"),
        (".npmrc", "//registry.test/:_authToken=tangerine", "tangerine"),
        (".netrc", "machine a login me password tangerine", "tangerine"),
        (".pgpass", "db:5432:*:me:tanger:ine", "tanger:ine"),
        (".git-credentials", "https://me:tangerine@git.test\n", "tangerine"),
        ("secrets/db_password", "tangerine\n", "tangerine"),
        (".envrc", "export TOKEN=tangerine", "tangerine"),
    ] {
        let redacted = learned_from(name, text).redact(&format!("got {secret}."));
        assert_eq!(redacted, format!("got {MARKER}."), "{name}: {text}");
    }
}

#[test]
fn ordinary_values_stay() {
    let text = "DEBUG=true\nPORT=5432\nHOST=localhost\nNODE_ENV=development\nDB_PASSWORD=postgres\n\
        USE_AUTH=false\nSECRET=\nTOKEN_TTL=86400000\nMAX_TOKENS=10000000\nKEY_FILE=keys/app2.json\n\
        TZ=America/New_York\nMODEL=qwen2.5-coder-7b\nURL=http://localhost:8080/@me/v1\nIP=10.0.0.12\n\
        DB=postgres://postgres:postgres@db:5432/app_development\nTLS_KEY=/etc/ssl/app.key\n\
        API_KEY=${OTHER_KEY}\nAPP=my_billing_service\n# Ask for the key: on the wiki\nPW=xxxxxxxx";
    assert_eq!(learned_from(".env", text).redact(text), text);
    let redactor = learned_from(".env", "PASSWORD=monkey");
    assert_eq!(redactor.redact("monkeypatch monkey"), format!("monkeypatch {MARKER}"));
}

#[test]
fn the_search_covers_the_folders_above_and_can_be_repeated() {
    let folder = tree(&[
        (".env", "KEY=outside"),
        ("repo/.env", "KEY=enclosing"),
        ("repo/app/.gitignore", "*"),
        ("repo/app/a/b/.env", "KEY=ignored"),
        ("repo/app/node_modules/x/.env", "KEY=dependency"),
    ]);
    let (repository, redactor) = (folder.path().join("repo"), Redactor::default());
    redactor.learn_files(&repository.join("app"), &repository);
    fs::write(repository.join(".env"), "KEY=rotated").unwrap();
    redactor.learn_files(&repository.join("app"), &repository);
    let redacted = redactor.redact("outside dependency enclosing ignored rotated");
    assert_eq!(redacted, format!("outside dependency {MARKER} {MARKER} {MARKER}"));
}

#[test]
fn variables_and_given_values_are_learned() {
    let redactor = Redactor::default();
    let kept =
        [("PWD", "/home/me/app2000"), ("SSH_AUTH_SOCK", "agent.1"), ("GIT_AUTHOR", "Someone")];
    redactor.learn_environment(kept);
    redactor.learn_environment([("HF_TOKEN", "first-1"), ("PROXY", "http://me:second@proxy")]);
    redactor.learn_values(["third-3", "none", ""]);
    let redacted = redactor.redact("first-1 second third-3 none");
    assert_eq!(redacted, format!("{MARKER} {MARKER} {MARKER} none"));
    assert!(contains_marker(redacted.as_bytes()) && !contains_marker(b"[redacted]"));
    kept.iter().for_each(|(_, value)| assert_eq!(redactor.redact(value), *value));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn no_part_of_overlapping_values_is_left(a in "1[a-c]{3}", b in "2[a-c]{3}", c in "3[a-c]{3}") {
        let redactor = Redactor::default();
        redactor.learn_values([format!("{a}{b}"), format!("{b}{c}")]);
        prop_assert_eq!(redactor.redact(&format!("é{a}{b}{c}é")), format!("é{MARKER}é"));
    }

    #[test]
    fn any_text_can_be_read(text in r#"(://|key=|-----BEGIN|[é1:@/?&;='"\\ \n]){0,16}"#) {
        let credentials = url_credentials(&text);
        prop_assert!(credentials.windows(2).all(|pair| pair[0].end <= pair[1].start));
        prop_assert!(credentials.into_iter().all(|at| text.get(at).is_some()));
        prop_assert!(parse::secrets_in(".env", &text).iter().all(|secret| !secret.is_empty()));
    }
}
