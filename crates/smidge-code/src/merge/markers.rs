//! The markers that git leaves in a file.

/// The file as each side would have it, with all that is merged already. `None` without whole markers.
pub fn sides(marked: &str) -> Option<[String; 2]> {
    let (mut sides, mut last, mut is_marked) = ([String::new(), String::new()], '>', false);
    for line in marked.split_inclusive('\n') {
        let is_marker = |mark: &char| {
            let rest = line.strip_prefix(&mark.to_string().repeat(7));
            rest.is_some_and(|rest| rest.trim().is_empty() || *mark != '=' && rest.starts_with(' '))
        };
        match (last, ['<', '|', '=', '>'].into_iter().find(is_marker)) {
            ('>', Some(mark @ '<'))
            | ('<', Some(mark @ '|'))
            | ('<' | '|', Some(mark @ '='))
            | ('=', Some(mark @ '>')) => {
                (last, is_marked) = (mark, true);
            }
            ('>', _) => sides.iter_mut().for_each(|side| side.push_str(line)),
            // A heading's underline can look like a marker, and then the sides are not known.
            (_, Some(_)) => return None,
            ('<', None) => sides[0] += line,
            ('=', None) => sides[1] += line,
            _ => {}
        }
    }
    (is_marked && last == '>').then_some(sides)
}

#[test]
fn each_side_is_read_with_what_is_around_it() {
    let marked = "A\n=======\n<<<<<<< HEAD\r\nb\n||||||| base\nc\n=======\r\nd\n>>>>>>> other\ne";
    assert_eq!(sides(marked).unwrap(), ["A\n=======\nb\ne", "A\n=======\nd\ne"]);
    for unclear in ["a\n", "<<<<<<< a\n=======\n", "<<<<<<< a\n=======\n=======\n>>>>>>> b\n"] {
        assert_eq!(sides(unclear), None);
    }
}
