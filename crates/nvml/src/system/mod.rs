//! The machine as a whole, and what spans its GPUs.

pub mod confidential;
mod driver;
pub mod enclosure;
mod ordinal;

pub use self::driver::*;
pub use self::ordinal::*;
