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
fn values_are_learned_from_utf_16() {
    let (folder, redactor) = (tree(&[]), Redactor::default());
    let units = "\u{feff}API_KEY=tanger1ne\r\n".encode_utf16();
    std::fs::write(folder.path().join(".env"), Vec::from_iter(units.flat_map(u16::to_le_bytes)))
        .unwrap();
    redactor.learn_files(folder.path(), folder.path());
    assert_eq!(redactor.redact("tanger1ne"), MARKER);
}

#[test]
fn values_are_learned_from_each_format() {
    let key =
        "-----BEGIN PRIVATE KEY-----\nTm90QVJlYWxLZXk\nc2Vjb25k==\n-----END PRIVATE KEY-----\n";
    for (name, text, secret) in [
        (".env", "\u{feff}API_KEY=tanger1ne\r\n", "tanger1ne"),
        (".env", "export DB_PASS = 'two words' # note", "two words"),
        (".env", "TOKEN=abc#def # note", "abc#def"),
        (".env", r#"PASSWORD="quo\"ted""#, "quo\"ted"),
        (".env", "# OLD_SECRET=retired-1", "retired-1"),
        (".env", "STRIPE=live_0a1b2c3d4e", "live_0a1b2c3d4e"),
        (".env", "AWS_SECRET=/k9Zq+made/up7Value==", "/k9Zq+made/up7Value=="),
        (".env", "DATABASE_URL=postgres://app:p%40ssw0rd@db/x", "p%40ssw0rd"),
        (".env", "DATABASE_URL=postgres://app:p%40ssw0rd@db/x", "p@ssw0rd"),
        (".env", "REDIS=redis://:sl/ash@ed@db:6379/0", "sl/ash@ed"),
        (".env", "HOOK_URL=https://chat.test/a/x1y2z3x1y2z3x1y2z3x1y2", "x1y2z3x1y2z3x1y2z3x1y2"),
        (".env", "DB=Server=db;Password=tanger1ne;", "tanger1ne"),
        (".env", &format!("KEY=\"{key}\""), "c2Vjb25k=="),
        (".env", &format!("KEY={key:?}"), "Tm90QVJlYWxLZXk"),
        (".env", &format!("KEY='{}'", key.replace('\n', " ")), "Tm90QVJlYWxLZXk"),
        (".env", "CERT=-----BEGIN CERTIFICATE-----...\nTOKEN=tanger1ne", "tanger1ne"),
        (".env", "OPENAI=sk-only-letters", "sk-only-letters"),
        (".env", "VALUE=my-secret-words", "my-secret-words"),
        ("id_rsa", key, "c2Vjb25k=="),
        ("credentials.json", &format!("{{\"a\":[{{\"privateKey\":{key:?}}}]}}"), "Tm90QVJlYWxLZXk"),
        ("secrets.yaml", "db:\n  password: a=tanger1ne\n", "a=tanger1ne"),
        (".aws/credentials", "[default]\naws_secret_access_key = tanger1ne", "tanger1ne"),
        (".npmrc", "//registry.test/:_authToken=tanger1ne", "tanger1ne"),
        (".netrc", "machine a login me password tanger1ne", "tanger1ne"),
        (".pgpass", "db:5432:*:me:tanger:ine", "tanger:ine"),
        (".git-credentials", "https://me:tanger1ne@git.test\n", "tanger1ne"),
        ("secrets/db_password", "tanger1ne\n", "tanger1ne"),
        (".envrc", "export TOKEN=tanger1ne", "tanger1ne"),
    ] {
        let redacted = learned_from(name, text).redact(&format!("got {secret}."));
        assert_eq!(redacted, format!("got {MARKER}."), "{name}: {text}");
    }
}

#[test]
fn a_secret_files_values_go_whatever_their_names_and_form() {
    for (name, shown) in [
        (".env", "DBPASS=«Winter2031!»\rPORT=8000\rKENNWORT=«bookshop»\rPW=«hunt2»\r"),
        (
            "secrets.yaml",
            "a: >-\n  «bookshop»\n\nb:\n  - c: |\n      «two words»\n    port: 8000\n",
        ),
        (
            "secrets.xml",
            "<?xml version='1.0'?>\n<r><s name='pw'>«bookshop»</s><a key='k' value='«lantern»'/></r>",
        ),
        ("credentials.json", r#"{"parola": "«bookshop»", "region": "eu-west-1"}"#),
    ] {
        let redactor = learned_from(name, &shown.replace(['«', '»'], ""));
        check(&redactor, &[shown, "import bookshop, lantern"]);
    }
}

#[test]
fn a_value_goes_when_it_is_shortened_or_printed_in_utf_16() {
    let redactor = learned_from(".env", "ONE=Winter2031!and+much+more\nSITE=site2031");
    check(&redactor, &["assert '«Winter20»...«ch+more»' == 'site2031'", "wait... Winter"]);
    let printed: String = "X=Winter2031!and+much+more".chars().flat_map(|it| [it, '\0']).collect();
    assert_eq!(redactor.redact(&printed), format!("X={MARKER}"));
    assert_eq!(redactor.redact("a\0b"), "a\0b");
}

#[test]
fn a_value_goes_when_it_is_escaped_or_coloured() {
    let redactor = learned_from(".env", "ONE='Kd8\\Wm1Rt9'\nTWO=pässWörd9Xq7");
    check(&redactor, &[r"['«Kd8\\Wm1Rt9»']", r#"{"a": "«p\u00e4ssW\u00f6rd9Xq7»"}"#]);
    assert_eq!(redactor.redact("\x1b[01;31m\x1b[Kpäss\x1b[m\x1b[KWörd9Xq7"), MARKER);
}

#[test]
fn ordinary_values_stay() {
    let text = "DEBUG=true\nPORT=5432\nHOST=localhost\nNODE_ENV=development\nDB_PASSWORD=postgres\n\
        USE_AUTH=false\nSECRET=\nTOKEN_TTL=86400000\nMAX_TOKENS=10000000\nKEY_FILE=keys/app2.json\n\
        TZ=America/New_York\nMODEL=qwen2.5-coder-7b\nURL=http://localhost:8080/@me/v1\nIP=10.0.0.12\n\
        DB=postgres://postgres:postgres@db:5432/app_development\nTLS_KEY=/etc/ssl/app.key\n\
        API_KEY=${OTHER_KEY}\nAPP_NAME=my_billing_service\n# Ask for the key: on the wiki\nPW=xxxxxxxx";
    assert_eq!(learned_from(".env", text).redact(text), text);
}

/// Each line has its secrets between `«` and `»`.
fn check(redactor: &Redactor, lines: &[&str]) {
    for line in lines {
        let parts = line.split(['«', '»']).enumerate();
        let expected: String = parts.map(|(at, part)| [part, MARKER][at % 2]).collect();
        assert_eq!(redactor.redact(&line.replace(['«', '»'], "")), expected);
    }
}

#[test]
fn a_plain_word_goes_only_where_it_stands_as_a_secret() {
    let text = "POSTGRES_PASSWORD=bookshop\nCACHE_KEY=session\nJWT_TOKEN_LOCATION=headers\n\
        COOKIE=accessToken\nSALT=book_shop";
    check(
        &learned_from(".env", text),
        &[
            "bookshop",
            "bookshop/app.py:3: key = session.get(headers, accessToken) or book_shop",
            "cache_key = session; CACHE_KEY=sessions",
            "POSTGRES_DB=bookshop\r\nPOSTGRES_PASSWORD=«bookshop»\r\nCACHE_KEY=«session»",
            "{'CACHE_KEY': '«session»'} PGPASSWORD=«bookshop» psql bookshop",
            "postgres://bookshop:«bookshop»@host/bookshop",
        ],
    );
    check(
        &learned_from(".netrc", "login bookshop password bookshop"),
        &["login bookshop password «bookshop»"],
    );
    check(&learned_from(".pgpass", "db:1:*:me:bookshop"), &["«db:1:*:me:bookshop»", "bookshop/"]);
    check(&learned_from("secrets/db", "bookshop\n"), &["«bookshop»\n", "bookshop\nsrc\n"]);
}

/// Made up, and kept apart from any prefix so that no scanner takes it for a key.
const TAIL: &str = "q7Zk2Lw9Xc4Vb8Nm1Rt5Yh3Jd6Fg0PsA2eUi";
const HASH: &str = "9f2c41d07be35a68c1d4e7f0a3b6c9d2e5f8a1b4";
const UUID: &str = "3f2b8c1e-7a4d-4e9b-a1c6-5d8e2f7b9a30";

#[test]
fn unknown_secrets_go_by_their_shape() {
    let header = |edge| format!("-----{edge} RSA PRIVATE KEY-----");
    let (begin, end) = (header("BEGIN"), header("END"));
    check(
        &Redactor::default(),
        &[
            &format!("origin\thttps://me:«{TAIL}»@git.test/a.git (fetch)"),
            &format!("url = https://«{HASH}»@git.test/a.git"),
            &format!("(https://api.test/v1?page=2&token=«{TAIL}»)"),
            "redis://:«hunter22»@cache:6379",
            &format!("use «ghp_{TAIL}», «sk-proj-{TAIL}» or «eyJ{TAIL}.{TAIL}.{TAIL}»."),
            concat!("«AKIA", "Q7ZK2LW9XC4VB8NM»"),
            &format!("-MAIL_KEY=«{HASH}»\r\n+API_KEY=\"«{UUID}»\"\n-DB_PASSWORD=«k9$Tr0!b4d&r3x»"),
            &format!("client_secret: «{TAIL}==»\n\"apiKey\": \"«{HASH}»\","),
            &format!("Authorization: Bearer «{TAIL}»"),
            &format!("-{begin}\n-«{TAIL}»\n-«{TAIL}»\n-«c2Vj==»\n-{end}\nnext line"),
            &format!("\"{begin}\\n«{TAIL}»\\n«c2Vj»\\n{end}\\n\""),
            &format!("{begin}\n«{TAIL}»\n(cut short)"),
        ],
    );
}

#[test]
fn code_hashes_and_placeholders_stay() {
    check(
        &Redactor::default(),
        &[
            "http://user:pass@host postgres://app:password@db amqp://me:hunter22@example.com",
            "f'postgres://{user}:{db_pw}@db' https://ci:$DEPLOY_PW@git.io ssh://deploy-user-01@git.io",
            "http://localhost:${port}/@vite/client https://api.io/?key=YOUR_API_KEY&token={token}",
            "sk-test-1234567890abcdef hf_hub_download_with_retries task-q7Zk2Lw9Xc4Vb8Nm1",
            "API_KEY=your-api-key-here TOKEN=ghp_xxxxxxxxxxxxxxxxxxxxxxxx SECRET=${OAUTH2_S3_V4}",
            "token = self.oauth2_client.fetch_token(url); secret = base64UrlDecodeV2String(raw)",
            "password = 'correct_password_123'; TOKEN_PATTERN = '[A-Za-z0-9_]{20,40}'",
            &format!("commit {HASH}\nkey = \"{HASH}\"\nchecksum = \"{HASH}\"\nCACHE_KEY={HASH}"),
            &format!("token = '{UUID}'; PUBLIC_KEY={TAIL} password = 'pbkdf2_sha256$1${TAIL}'"),
            &format!("\"js-tokens\": \"^4.0.0\", \"integrity\": \"sha512-{TAIL}/AIza{TAIL}==\""),
            "if line == \"-----BEGIN PRIVATE KEY-----\" { read_until(\"-----END PRIVATE KEY-----\") }",
        ],
    );
}

#[test]
fn the_search_covers_the_whole_repository_and_can_be_repeated() {
    let folder = tree(&[
        (".env", "KEY=outside1"),
        ("repo/.env", "KEY=enclosing1"),
        ("repo/lib/deep/.env", "KEY=sibling1"),
        ("repo/app/.gitignore", "*"),
        ("repo/app/a/b/.env", "KEY=ignored1"),
        ("repo/app/node_modules/x/.env", "KEY=dependency1"),
    ]);
    let (repository, redactor) = (folder.path().join("repo"), Redactor::default());
    redactor.learn_files(&repository.join("app"), &repository);
    fs::write(repository.join(".env"), "KEY=rotated1").unwrap();
    redactor.learn_files(&repository.join("app"), &repository);
    let redacted = redactor.redact("outside1 dependency1 enclosing1 ignored1 rotated1 sibling1");
    assert_eq!(redacted, format!("outside1 dependency1 {MARKER} {MARKER} {MARKER} {MARKER}"));
}

#[test]
fn variables_and_given_values_are_learned() {
    let redactor = Redactor::default();
    let kept =
        [("PWD", "/home/me/app2000"), ("SSH_AUTH_SOCK", "agent.1"), ("GIT_AUTHOR", "Someone")];
    redactor.learn_environment(kept);
    redactor.learn_environment([("HF_TOKEN", "first-1"), ("PROXY", "http://me:second2@proxy")]);
    redactor.learn_values(["third-3", "none", ""]);
    let redacted = redactor.redact("first-1 second2 third-3 none");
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
    fn any_text_can_be_redacted(
        text in r#"(://|TOKEN|sk-|-----BEGIN PRIVATE KEY-----|-----END|(q7Zk){8}|[é:@=" \\\n]){0,16}"#,
    ) {
        let redacted = Redactor::default().redact(&text);
        prop_assert!(redacted == text || text.contains("q7Zk") || text.contains("://"));
    }

    #[test]
    fn any_text_can_be_read(text in r#"(://|key=|-----BEGIN|[é1:@/?&;='"\\ \n]){0,16}"#) {
        let credentials = url_credentials(&text);
        prop_assert!(credentials.windows(2).all(|pair| pair[0].end <= pair[1].start));
        prop_assert!(credentials.into_iter().all(|at| text.get(at).is_some()));
        prop_assert!(parse::secrets_in(".env", &text).iter().all(|secret| !secret.value.is_empty()));
    }
}
