//! One GPU's work in the order of time, with every nanosecond accounted for.
//!
//! Work waits in `order` until nothing earlier can come. Then `launches` looks up the call behind
//! each piece, a block of those is searched for steps, and `sweep` adds up the time.

mod absences;
mod backlog;
mod blocking;
mod causes;
mod drawing;
mod late;
mod launchers;
mod launches;
mod order;
mod outcome;
mod pace;
mod shares;
mod sweep;
mod work;

pub(super) use self::drawing::Slices;
pub(super) use self::order::{Logs, Timeline};
pub(super) use self::outcome::Outcome;
pub(super) use self::work::{CopyName, KernelName, Piece, WorkName};
