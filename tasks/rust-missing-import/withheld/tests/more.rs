use envfile::Settings;

#[test]
fn keys_are_sorted_and_the_later_value_wins() {
    let settings = Settings::parse("F=1\nB=2\nE=3\nA=4\nD=5\nC=6\nB=7\n");
    assert_eq!(settings.keys(), ["A", "B", "C", "D", "E", "F"]);
    assert_eq!(settings.get("B"), Some(7));
}
