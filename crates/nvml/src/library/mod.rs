//! The loaded library: finding it, its session, and how it numbers fields.

mod control;
mod numbering;
mod search;
mod session;

pub use self::control::Control;
pub(crate) use self::control::controllable;
pub(crate) use self::numbering::Numbering;
pub use self::session::*;
