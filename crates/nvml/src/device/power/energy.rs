//! Energy over a span of time.

use std::fmt;
use std::time::Instant;

use crate::OptionalExt;
use crate::prelude::*;

/// Measures the energy that a GPU uses from the moment that it is started, in joules. That is
/// [unsupported](Error::is_unsupported) before Volta.
///
/// ```
/// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
/// let meter = gpu.energy_meter()?;
/// // Run the work, and wait for the GPU to finish it.
/// println!("{}", meter.read()?); // 5210 J ± 70 J in 12.4 s
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct EnergyMeter {
    device: Device,
    start: (Millijoules, Instant),
    power_limit: Option<Milliwatts>,
}

records! {
    /// The energy that a whole board used, for all its processes.
    #[derive(Copy)]
    pub struct Energy {
        /// How far the driver's counter advanced.
        joules: f64,
        /// The most by which `joules` can be off for the counter's lag: one
        /// [`REFRESH`](EnergyMeter::REFRESH) at the board's power limit, if that is known. The
        /// sensor's own error comes on top.
        uncertainty: Option<f64>,
        /// The span that was measured.
        elapsed: Duration,
    }
}

impl Device {
    /// Starts measuring energy. Volta and later can.
    pub fn energy_meter(&self) -> Result<EnergyMeter> {
        Ok(EnergyMeter {
            power_limit: self.enforced_power_limit().optional()?,
            start: (self.total_energy_consumption()?, Instant::now()),
            device: self.clone(),
        })
    }
}

impl EnergyMeter {
    /// How often the driver's counter advances. A shorter span reads as nothing or as a whole
    /// step, so repeat brief work until it lasts some seconds.
    pub const REFRESH: Duration = Duration::from_millis(100);

    /// The energy since the start. This takes a few milliseconds, and the meter runs on.
    pub fn read(&self) -> Result<Energy> {
        let (first, started) = self.start;
        let last = self.device.total_energy_consumption()?;
        let elapsed = started.elapsed();
        let used = last.0.checked_sub(first.0).ok_or(Error::BadAnswer {
            function: "nvmlDeviceGetTotalEnergyConsumption",
            problem: "went backwards, as after a reset of the GPU; start a new meter",
        })?;
        let limit = (self.device.enforced_power_limit().optional()?).max(self.power_limit);
        Ok(Energy {
            joules: Millijoules(used).joules(),
            uncertainty: limit.map(|limit| limit.watts() * Self::REFRESH.as_secs_f64()),
            elapsed,
        })
    }
}

impl Energy {
    /// The mean power in watts, or `None` for a span of under a second, in which the counter's
    /// lag could be over a tenth of the result.
    pub fn mean_watts(&self) -> Option<f64> {
        (self.elapsed >= 10 * EnergyMeter::REFRESH)
            .then(|| self.joules / self.elapsed.as_secs_f64())
    }
}

impl fmt::Display for Energy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0} J", self.joules)?;
        if let Some(uncertainty) = self.uncertainty {
            write!(f, " ± {uncertainty:.0} J")?;
        }
        write!(f, " in {:.1} s", self.elapsed.as_secs_f64())
    }
}
