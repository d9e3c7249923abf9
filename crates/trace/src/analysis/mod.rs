//! Adding events up to a summary, in memory that does not grow with their number.

mod busy;
mod gpus;
mod merge;
mod ranges;
mod readings;
mod sink;
mod tally;
mod threads;

pub use self::sink::Analysis;
