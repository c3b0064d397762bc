//! It may be killed at any point: smidge resumes the download, and reports whatever is wrong.

use smidge_llama::Store;
use smidge_protocol::{Events, Problem};
use smidge_settings::{Home, Settings, Sources};

#[tokio::main]
async fn main() -> Result<(), Problem> {
    let home = Home::locate()?;
    if Settings::load(&home, ".".as_ref(), Sources::from_process())?.model.is_none() {
        Store::in_cache(&home.cache, home.relocated).obtain("auto", &Events::new(drop)).await?;
    }
    Ok(())
}
