//! The crate against the simulator.

mod decoding;
mod events;
mod fields;
mod health;
mod host;
mod lists;
mod mig;
mod monitor;
mod old_drivers;
mod ordinal;
mod other_places;
mod possible;
mod rates;
mod readings;
mod samples;
mod series;
mod session;
mod setters;
mod snapshot;
mod sweep;
mod waking;

use nvkit_tests::recorded::{machine, set};
