//! The `web` toolset, and all else that sends the model's words over the network.
//!
//! `outgoing` says what may go out, and `address` where a page may come from. The services in the
//! settings are the user's own choice, so their addresses are not checked.

mod address;
mod excerpt;
mod fetch;
mod guided;
mod html;
mod http;
mod image;
mod outgoing;
mod scout;
mod search;
mod tools;

use smidge_tools::{IMAGES_TOOLSET, Registry, ToolError};

const TOOLSET: &str = "web";

type Result<T> = std::result::Result<T, ToolError>;

pub(crate) fn register(registry: &mut Registry) {
    let known = outgoing::KnownUrls::default();
    registry.add(TOOLSET, tools::Search(known.clone()));
    registry.add(TOOLSET, tools::Fetch(known.clone()));
    registry.add(TOOLSET, tools::Research(known.clone()));
    registry.add(TOOLSET, tools::Scout(known));
    registry.add_toolset(TOOLSET, guided::Web);
    registry.add(IMAGES_TOOLSET, image::Generate);
    registry.add_toolset(IMAGES_TOOLSET, image::Generate);
}
