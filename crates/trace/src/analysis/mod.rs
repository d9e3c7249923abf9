//! Adding events up to a summary, in memory that does not grow with their number.
//!
//! Totals are added as events come. The rest needs them in order, so each GPU has a `timeline`
//! that sorts its work, finds `steps` in it, and explains each gap by the calls of the `host`.

mod counters;
mod findings;
mod gpus;
mod history;
mod host;
mod line_sums;
mod lines;
mod merge;
mod ranges;
mod readings;
mod sink;
mod spans;
mod steps;
mod tally;
mod threads;
mod throttling;
mod timeline;
mod totals;

pub use self::sink::Analysis;
