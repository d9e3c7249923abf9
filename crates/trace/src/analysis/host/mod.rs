//! What each process's threads did, as far as it can explain a GPU's gaps and steps.

mod log;
mod names;
mod samples;

pub(super) use self::log::{Caller, Cursor, Entry, LaunchCall, Log, Transfer};
pub(super) use self::names::{Action, Function, RangeName, StepRange};
pub(super) use self::samples::Samples;
