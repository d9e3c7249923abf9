//! Living in somebody else's process, which may fork, close our descriptors and handle signals.

mod descriptor;
mod per_process;
mod thread;

pub(crate) use self::descriptor::Descriptor;
pub(crate) use self::per_process::PerProcess;
pub(crate) use self::thread::{spawn, without_signals};
