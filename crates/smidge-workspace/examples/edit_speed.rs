//! Times exact, loose and failing edits at the end of files of several sizes.

use std::time::Instant;

use smidge_workspace::{MAX_FILE_BYTES, edit};

fn main() {
    let block = "def step(state):\r\n    state.count += 1\r\n    return state\r\n\r\n";
    for bytes in [1000, 10, 1].map(|part| MAX_FILE_BYTES as usize / part) {
        let file = block.repeat(bytes / block.len()) + "def last(state):\r\n    return None\r\n";
        for (kind, old) in [
            ("exact", "def last(state):\n    return None"),
            ("loose", "def last(state):\n\treturn None"),
            ("miss", "def last(state):\n    return 0"),
        ] {
            let start = Instant::now();
            let is_made = edit::replace(file.as_bytes(), old, "def last():\n\tpass").is_ok();
            println!("{bytes:>9} bytes  {kind:5}  made: {is_made:5}  {:.1?}", start.elapsed());
        }
    }
}
