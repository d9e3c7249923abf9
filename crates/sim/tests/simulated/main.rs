//! Scripts, faults and captures.

mod captures;
mod scripts;

use nvkit_tests::recorded::{machine, set};
