//! The traffic on the PCIe link.

use crate::prelude::*;

records! {
    /// The mean traffic on a PCIe link, as the GPU sees it.
    ///
    /// With GPM (Hopper and later) it covers the time since the previous poll, or the latest span
    /// of 110 ms if polls come faster. Other GPUs have 32-bit byte counters, which a fast link can
    /// wrap in under 70 ms. If a poll comes too late to rule that out, it measures for 10 ms.
    /// Drivers that have neither measure for 20 ms in each direction, at most once a second.
    #[derive(Copy)]
    pub struct PcieRates {
        /// To the host, in bytes a second.
        sent: u64,
        /// From the host, in bytes a second.
        received: u64,
        /// The span that this is the mean of.
        interval: Duration,
    }
}
