//! The crate against the simulator.

mod decoding;
mod events;
mod fields;
mod lists;
mod mig;
mod monitor;
mod ordinal;
mod rates;
mod readings;
mod samples;
mod series;
mod session;
mod snapshot;
mod sweep;

use nvkit_tests::recorded::{machine, set};
