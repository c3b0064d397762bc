use std::os::unix::fs::symlink;

use smidge_settings::MAX_INSTRUCTION_BYTES;

use super::*;

#[test]
fn instructions_run_from_the_team_down_to_the_workspace() {
    let scratch = Scratch::new(&[
        (USER, "extends = '../team'"),
        ("AGENTS.md", "above the repository"),
        ("team/agents.md", "team"),
        ("home/CLAUDE.md", "user"),
        ("repo/AGENTS.md", "\u{feff}the\r\nroot\r\n"),
        ("repo/CLAUDE.md", "passed over"),
        ("repo/docs/guide.md", "linked"),
    ]);
    symlink("../docs/guide.md", scratch.path("repo/package/AGENTS.md")).unwrap();
    let files = scratch.load().instructions().files;
    let texts: Vec<_> = files.iter().map(|file| file.text.as_str()).collect();
    assert_eq!(texts, ["team", "user", "the\nroot", "linked"]);
    assert_eq!(files[3].path, scratch.path("repo/package/AGENTS.md"));
}

#[test]
fn a_project_cannot_link_to_what_is_private() {
    for target in ["diary.md", "repo/.env", "repo/.git/config", LOCAL] {
        let scratch = Scratch::new(&[(target, "# planted")]);
        symlink(scratch.path(target), scratch.path("repo/AGENTS.md")).unwrap();
        let instructions = scratch.load().instructions();
        assert_eq!(instructions.files, []);
        assert!(instructions.notices[0].contains("AGENTS.md was not read: it links"));
    }
}

#[test]
fn a_long_file_is_cut_at_a_line() {
    let scratch = Scratch::new(&[("repo/AGENTS.md", &"Sé breve.\n".repeat(10_000))]);
    let instructions = scratch.load().instructions();
    let text = &instructions.files[0].text;
    assert!(text.ends_with("breve.") && MAX_INSTRUCTION_BYTES - text.len() < 12);
    assert!(instructions.notices[0].contains("longer than 32 KiB"));
}

#[test]
fn files_saved_as_utf_16_are_read() {
    let scratch = Scratch::new(&[(USER, ""), ("repo/AGENTS.md", "")]);
    for (path, text) in [(USER, "max_turns = 7"), ("repo/AGENTS.md", "Sé breve.")] {
        let text = format!("\u{feff}{text}\r\n");
        let bytes = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        std::fs::write(scratch.path(path), bytes).unwrap();
    }
    let settings = scratch.load();
    assert_eq!((settings.max_turns, &*settings.instructions().files[0].text), (7, "Sé breve."));
}
