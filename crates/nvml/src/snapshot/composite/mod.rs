//! The readings that take several calls, or that remember something between polls.

pub(super) mod fallbacks;
mod mig;
mod nvlink;
mod pcie;
mod processes;
mod state;

pub use self::mig::{MigDevice, MigInstance};
pub use self::nvlink::{NvLinkHealth, NvLinkTraffic};
pub use self::pcie::PcieRates;
pub use self::processes::NamedProcess;
pub(super) use self::state::State;
