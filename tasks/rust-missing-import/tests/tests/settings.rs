use envfile::Settings;

#[test]
fn values_are_converted() {
    let settings = Settings::parse("PORT = 8080\nNAME=\"demo\"\n");
    assert_eq!(settings.get("PORT"), Some(8080));
    assert_eq!(settings.get("NAME"), Some("demo".to_owned()));
}

#[test]
fn comments_are_skipped() {
    assert_eq!(Settings::parse("# DEBUG=true\nPORT=1\n").keys(), ["PORT"]);
}
