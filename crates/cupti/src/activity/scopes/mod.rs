//! Giving each piece of the GPU's work to the request that launched it.
//!
//! A thread knows the id of the scope that it is in, and a tagger carries that id from a launch to
//! its records. The consumer adds those to the scope's account. The flusher knows when an account
//! has all of its records.

mod accounts;
mod flusher;
mod scope;
mod session;
mod usage;

pub use self::scope::Scope;
pub use self::session::ScopedSession;
pub use self::usage::{Usage, WorkTotal};
