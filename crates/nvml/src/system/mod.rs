//! The machine as a whole, and what spans its GPUs.

mod bus;
mod cgroup;
pub mod confidential;
mod driver;
pub mod enclosure;
mod ordinal;

pub use self::bus::*;
pub use self::cgroup::*;
pub use self::driver::*;
pub use self::ordinal::*;
