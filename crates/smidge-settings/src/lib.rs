//! Layered settings and folder trust, resolved once into types.
//!
//! [`Settings::load`] reads every layer and gives typed [`Values`], the permission [`Rules`] and a
//! listing of where each came from. What a project may not set until the user trusts it is left
//! out and reported by [`Settings::withheld`].
//!
//! ```no_run
//! use smidge_settings::{Home, Settings, Sources};
//!
//! let settings = Settings::load(&Home::locate()?, ".".as_ref(), Sources::from_process())?;
//! println!("{} turns at most\n{}", settings.max_turns, settings.listing());
//! # Ok::<(), smidge_protocol::Problem>(())
//! ```

mod definitions;
mod fill;
mod home;
mod instructions;
mod keys;
mod kinds;
mod layer;
mod listing;
mod record;
mod resolve;
mod rules;
mod settings;
mod skill_folders;
mod stack;

pub use definitions::{
    CustomTool, Database, Engine, MCP_PREFIX, McpServer, McpTransport, Parameter, ParameterType,
};
pub use home::Home;
pub use instructions::{InstructionFile, Instructions, MAX_INSTRUCTION_BYTES};
pub use keys::{Flags, KeyDescription, Leeway, RoleValues, SandboxTier, Values, describe_keys};
pub use listing::{Listed, Listing, Origin};
pub use resolve::Grant;
pub use rules::{Action, Rule, Rules, Subject};
pub use settings::{Environment, Settings, Sources};
pub use skill_folders::{PROJECT_SKILLS, SkillFolder};
