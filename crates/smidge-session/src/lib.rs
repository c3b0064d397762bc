//! Conversations kept as append-only files, to resume, branch and export.
//!
//! A [`Store`] is a folder of sessions. A [`Session`] is one of them, locked for writing; a
//! [`Transcript`] is what one holds, and can be read while it is in use. Each entry names its
//! parent, so going back and compacting only ever append. What the model was given and what the user
//! saw are entries of the same tree, so neither can go back without the other.
//!
//! ```no_run
//! use smidge_session::Store;
//!
//! let store = Store::new("sessions");
//! let mut session = match store.newest(".".as_ref())? {
//!     Some(id) => store.open(&id)?,
//!     None => store.create(".".as_ref())?,
//! };
//! session.push_request("Fix the parser", "Fix the parser", None, None)?;
//! let history = session.messages();
//! # Ok::<(), smidge_protocol::Problem>(())
//! ```

mod appender;
mod format;
mod render;
mod session;
mod store;
mod summary;
mod transcript;
mod typed;

pub use format::{Said, Timing};
pub use session::{INTERRUPTED, Session, SharedSession};
pub use store::Store;
pub use summary::Summary;
pub use transcript::{Moment, Request, Transcript};
pub use typed::TypedHistory;
