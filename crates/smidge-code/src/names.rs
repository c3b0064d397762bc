//! The words of a request that are names from the code.

/// The names in `text` that are called, stand in backticks or have an underscore.
pub fn code_names(text: &str) -> impl Iterator<Item = &str> {
    let is_apart = |letter: char| !letter.is_alphanumeric() && letter != '_';
    text.split_inclusive(is_apart).filter_map(move |piece| {
        let name = piece.trim_end_matches(is_apart);
        let is_marked = piece.ends_with(['(', '`']) || name.contains('_');
        (is_marked && name.contains(char::is_alphanumeric)).then_some(name)
    })
}

#[test]
fn a_name_is_told_from_a_word() {
    let names: Vec<_> = code_names("Make größe() and `a.b` use max_size (see _ too)").collect();
    assert_eq!(names, ["größe", "b", "max_size"]);
}
