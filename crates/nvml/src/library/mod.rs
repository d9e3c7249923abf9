//! The loaded library: finding it, its session and host, and how it numbers fields.

mod control;
pub(crate) mod files;
mod numbering;
mod search;
mod session;
pub(crate) mod simulator;

pub use self::control::Control;
pub(crate) use self::control::controllable;
pub use self::files::HostFiles;
pub(crate) use self::numbering::Numbering;
pub use self::search::SkippedLibrary;
pub use self::session::*;
