use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use crate::Project;

/// A shop whose files are old enough for their times to be trusted, and its saved index.
fn indexed_shop() -> (Project, PathBuf) {
    let shop = Project::shop();
    thread::sleep(Duration::from_millis(50));
    shop.index();
    let stored = shop.workspace.state_dir().join("index");
    (shop, stored)
}

#[test]
fn the_index_follows_edits_removals_and_ignore_files() {
    let (shop, _) = indexed_shop();
    let mail = shop.workspace.root().join("shop/web/mail.py");
    let modified = mail.metadata().unwrap().modified().unwrap();
    // The same size and the same time, as `cp -p` can leave.
    fs::write(&mail, fs::read_to_string(&mail).unwrap().replace("receipt", "invoice")).unwrap();
    fs::File::options().write(true).open(&mail).unwrap().set_modified(modified).unwrap();
    assert_eq!(shop.find("invoice receipt"), ["shop/web/mail.py:1 send_invoice"]);
    fs::remove_file(mail).unwrap();
    assert_eq!(shop.find("invoice"), [""; 0]);
    shop.write(".gitignore", "*.lua\n");
    assert_eq!(shop.find("rotate"), [""; 0]);
}

#[test]
fn a_changed_file_is_appended_and_an_unchanged_project_writes_nothing() {
    let (shop, stored) = indexed_shop();
    let before = fs::read(&stored).unwrap();
    shop.index();
    assert_eq!(fs::read(&stored).unwrap(), before);
    shop.write("deploy.lua", "print('hello')\n");
    shop.index();
    let after = fs::read(&stored).unwrap();
    assert!(after.starts_with(&before) && after.len() > before.len());
    assert!(after.len() - before.len() < before.len() / 7);
    assert_eq!(stored.metadata().unwrap().mode() & 0o777, 0o600);
}

#[test]
fn many_edits_do_not_grow_the_index() {
    let (shop, stored) = indexed_shop();
    let before = stored.metadata().unwrap().len();
    for edit in 0..100 {
        shop.write("deploy.lua", format!("print('edit{edit}')\n"));
        assert_eq!(shop.find(&format!("edit{edit}")), ["deploy.lua:1 "]);
    }
    assert!(stored.metadata().unwrap().len() < 2 * before);
}

#[test]
fn damage_anywhere_is_repaired() {
    let (shop, stored) = indexed_shop();
    let (sound, expected) = (fs::read(&stored).unwrap(), shop.index().find("cart money", 10));
    for at in (0..sound.len()).step_by(29) {
        let mut flipped = sound.clone();
        flipped[at] ^= 0x41;
        for damaged in [&flipped[..], &sound[..at]] {
            fs::write(&stored, damaged).unwrap();
            assert_eq!(shop.index().find("cart money", 10), expected, "byte {at}");
            assert_eq!(stored.metadata().unwrap().len(), sound.len() as u64, "byte {at}");
        }
    }
}

#[test]
fn an_index_that_cannot_be_saved_still_answers() {
    let shop = Project::shop();
    fs::create_dir(shop.workspace.state_dir().join("index")).unwrap();
    assert_eq!(shop.find("receipt"), ["shop/web/mail.py:1 send_receipt"]);
}

#[test]
fn writers_at_the_same_time_each_see_their_own_change() {
    let shop = &Project::shop();
    thread::scope(|scope| {
        for name in ["alpha", "beta", "gamma"] {
            scope.spawn(move || {
                for line in 1..15 {
                    shop.write(&format!("{name}.txt"), "\n".repeat(line - 1) + name);
                    assert_eq!(shop.find(name), [format!("{name}.txt:{line} ")]);
                }
            });
        }
    });
}
