//! Finding the steps of a job in its sequence of launches, and following them.

mod durations;
mod launch;
mod nesting;
mod pattern;
mod phase;
mod phases;
mod recurrence;
mod weight;
mod work;

pub(super) use self::launch::{Launch, Role, Symbol};
pub(super) use self::phase::{Phase, StepSums};
pub(super) use self::phases::{Ending, Phases};
pub(super) use self::weight::Weight;
pub(super) use self::work::WorkSums;
