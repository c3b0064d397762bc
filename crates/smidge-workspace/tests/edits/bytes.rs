use smidge_workspace::edit::{Refusal, decode, overwrite, replace};

use crate::check;

#[test]
fn new_lines_take_the_endings_of_those_they_replace() {
    check(&[
        ["a\r\nb\r\n", "a\nb\n", "a\nx\ny\n", "a\r\nx\r\ny\r\n"],
        ["a\nb\r\nc\n", "b", "b\nx", "a\nb\r\nx\r\nc\n"],
        ["a\r\nb\nc\r\n", "a\nb\nc", "x\ny\nz", "x\r\ny\nz\r\n"],
        ["a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n"],
        ["a\r\n\tb", "  b\n", "  b\n  c\n", "a\r\n\tb\r\n\tc"],
    ]);
}

#[test]
fn the_final_newline_changes_only_on_request() {
    check(&[
        ["a\nb", "b", "c\n", "a\nc"],
        ["a\nb\n", "b\n", "c", "a\nc\n"],
        ["a\nb", "b\n", "", "a"],
        ["a\nb", "b", "b\n", "a\nb\n"],
    ]);
}

#[test]
fn latin_1_is_shown_matched_and_written_alike() {
    let file = b"caf\xe9 = 1\n\x81\xff\n";
    assert!(decode(file).starts_with("café = 1\n"));
    assert_eq!(replace(file, "café", "thé").unwrap(), b"th\xe9 = 1\n\x81\xff\n");
    assert_eq!(replace(file, "1", "π"), Err(Refusal::Unencodable { character: 'π' }));
    assert_eq!(overwrite(Some(file), "né\n").unwrap(), b"n\xe9\n");
}

#[test]
fn a_bom_is_hidden_and_kept() {
    assert_eq!(decode("\u{feff}a".as_bytes()), "a");
    check(&[["\u{feff}a\nb\n", "\u{feff}a\n", "", "\u{feff}b\n"]]);
    assert_eq!(
        replace(b"\xff\xfea\0\r\0\n\0", "a", "b\nc").unwrap(),
        b"\xff\xfeb\0\r\0\n\0c\0\r\0\n\0"
    );
    assert_eq!(replace(b"\xfe\xff\0a", "a", "é").unwrap(), b"\xfe\xff\0\xe9");
}

#[test]
fn overwriting_keeps_the_style_of_an_existing_file() {
    assert_eq!(overwrite(Some(b"\xef\xbb\xbfa\r\n"), "b\nc\n").unwrap(), b"\xef\xbb\xbfb\r\nc\r\n");
    assert_eq!(overwrite(Some(b"a\nb\nc\r\n"), "d\r\n").unwrap(), b"d\n");
    assert_eq!(overwrite(Some(b""), "d\r\n").unwrap(), b"d\r\n");
    assert_eq!(overwrite(None, "# rest unchanged\r\n").unwrap(), b"# rest unchanged\r\n");
}

#[test]
fn overwriting_a_damaged_file_follows_its_bom() {
    assert_eq!(overwrite(Some(b"\xff\xfea\0b"), "hi").unwrap(), b"\xff\xfeh\0i\0");
    assert_eq!(overwrite(Some(b"\xef\xbb\xbf\xe9"), "é").unwrap(), "\u{feff}é".as_bytes());
}
