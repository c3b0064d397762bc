//! One search, find or map as a whole process, for timing.
//!
//!     search ROOT STATE_FOLDER grep|find|map TEXT [LIMIT]

use std::error::Error;
use std::path::Path;

use smidge_code::grep::search;
use smidge_code::index::Index;
use smidge_workspace::Workspace;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [root, state, action, text, rest @ ..] = &arguments[..] else {
        return Err("usage: search ROOT STATE_FOLDER grep|find|map TEXT [LIMIT]".into());
    };
    let limit = rest.first().map(|limit| limit.parse()).transpose()?;
    let workspace = Workspace::open(Path::new(root), Path::new(state))?;
    match action.as_str() {
        "grep" => {
            let found = search(&workspace, text, Path::new(""), limit.unwrap_or(50))?;
            for hit in found.hits {
                println!("{}:{}:{}", hit.path.display(), hit.line, hit.text);
            }
            println!("{} in all", found.total);
        }
        "find" => {
            for found in Index::open(&workspace)?.find(text, limit.unwrap_or(10)) {
                println!(
                    "{:.2} {}:{} {}",
                    found.score,
                    found.path.display(),
                    found.line,
                    found.symbol
                );
            }
        }
        "map" => print!("{}", Index::open(&workspace)?.map(text, limit.unwrap_or(1024))),
        _ => return Err(format!("{action} is not grep, find or map").into()),
    }
    Ok(())
}
