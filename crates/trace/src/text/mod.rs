//! Quantities and names, as findings and `nvkit report` write them for people.

mod counters;
mod kernel_names;
mod quantities;

pub use self::counters::merge_counted;
pub(crate) use self::counters::without_counters;
pub use self::kernel_names::short_kernel_names;
pub use self::quantities::{bytes, percent, time};
