//! What the GPU's own power controllers observe and predict.
//!
//! ```
//! use nvml::power_model::PowerModel;
//!
//! # let sim = nvkit_sim::NvmlSim::new()?;
//! # sim.invent_answers(1);
//! # let gpu = sim.init()?.device_by_index(0)?;
//! for model in gpu.power_model_samples()?.concat() {
//!     if let PowerModel::Pfpp(Some(curve)) = model {
//!         println!("most efficient at {} kHz", curve.most_efficient.kilohertz);
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Frequencies are in kilohertz, and power in [`Milliwatts`]. Only the newest drivers have this,
//! and elsewhere it is [unsupported](crate::Error::is_unsupported).

use crate::prelude::*;

/// # The power model
///
/// See [`power_model`](crate::power_model).
impl Device {
    /// The latest samples of the power controllers, each with one entry for each controller.
    ///
    /// Calls `nvmlDevicePerfMetricsGetSamples_v1`.
    #[doc(alias = "nvmlDevicePerfMetricsGetSamples_v1")]
    pub fn power_model_samples(&self) -> Result<Vec<Vec<PowerModel>>> {
        // Over 100 kB, so it is not moved about.
        let mut raw = Box::<nvmlPerfMetricsSamples_v1_t>::default();
        let handle = self.handle();
        // SAFETY: the function writes one struct.
        unsafe {
            call!(
                self.api(),
                nvmlDevicePerfMetricsGetSamples_v1(handle, &mut *raw)
            )
        }?;
        Ok(first(&raw.samples, raw.numSamples))
    }
}

/// One sample of one power controller.
#[derive(Debug, Clone, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum PowerModel {
    /// The DLPPC controller, which weighs memory clocks.
    #[non_exhaustive]
    Dlppc {
        /// What it measured, if that is valid.
        observed: Option<RailPower>,
        /// Its valid estimates, for each memory clock that it considered.
        estimates: Vec<Vec<RailPower>>,
    },
    /// The PFPP controller, which predicts power from frequency. `None` if the sample is invalid.
    Pfpp(Option<PowerCurve>),
    /// A controller that is newer than this crate, by its number.
    #[non_exhaustive]
    Unrecognized(u32),
}

records! {
    /// The load on the supply rails, and the power that it takes.
    pub struct RailPower from raw: nvmlPwrModelMetricsDlppm1x_t | nvmlObservedMetrics_t {
        /// The rails of the cores.
        core: Vec<Rail> = shape::each(raw.coreRail.rails.into()),
        /// The rail of the memory.
        memory: Rail = raw.fbRail,
        /// The power of the whole board.
        power: Milliwatts = raw.tgpPwrTuple.pwrmW,
        /// The model's measure of speed.
        performance: Duration = Duration::from_millis(raw.perfMetrics.perfms.into()),
    }

    /// The load on one supply rail.
    pub struct Rail from raw: nvmlRailMetrics_t {
        /// Its clock, in kilohertz.
        kilohertz: u32 = raw.freqkHz,
        /// Its utilisation, in a fixed-point form that NVIDIA does not document.
        utilization: u64 = raw.utilPct,
    }

    /// Predicted power against frequency.
    pub struct PowerCurve from raw: nvmlPwrModelMetricsPfpp1x_t {
        /// The predictions.
        points: Vec<PowerEstimate> = first(&raw.estimatedMetrics, raw.numVfPoints),
        /// The point that does the most work for a watt.
        most_efficient: OperatingPoint = raw.maxPerfPerWattPoint,
        /// The highest frequency, at the highest voltage.
        fastest: OperatingPoint = raw.fmaxAtVmaxPoint,
        /// The power still to spare.
        headroom: Milliwatts = raw.tgpHeadroommW,
    }

    /// The power predicted for one set of clocks.
    pub struct PowerEstimate from raw: nvmlPwrModelMetricsSamplePfpp1x_t {
        /// Each clock, in kilohertz. The graphics clock is first.
        kilohertz: Vec<u32> = raw.freqkHz.to_vec(),
        /// The power of the whole board.
        power: Milliwatts = raw.estTgpPwrmW,
    }

    /// A frequency, and the power that it takes.
    pub struct OperatingPoint from raw: nvmlPwrModelOperatingPointPfpp1x_t {
        /// The frequency, in kilohertz.
        kilohertz: u32 = raw.freqkHz,
        /// The power.
        power: Milliwatts = raw.pwrmW,
    }
}

from_raw! {
    |raw: nvmlPerfMetricsSample_t| -> Vec<PowerModel> {
        first(&raw.controllerData, raw.numControllerData)
    }
    |raw: nvmlPwrModelMetricsDlppm1xDramclkEstimates_t| -> Vec<RailPower> {
        let used = raw.estimatedMetrics.into_iter().take(raw.numEstimatedMetrics.into());
        used.filter(|raw| raw.bValid != 0).map(FromRaw::from_raw).collect()
    }
    |raw: nvmlPerfMetricControllerSample_t| -> PowerModel {
        match raw.controllerType {
            NVML_PERF_METRICS_CONTROLLER_TYPE_DLPPC_2X => {
                // SAFETY: the union began zeroed, and holds only integers.
                let raw = unsafe { raw.data.dlppc2x.observedMetrics };
                Self::Dlppc {
                    observed: (raw.bValid != 0).then(|| FromRaw::from_raw(raw)),
                    estimates: shape::each(raw.initialDramclkEst.into()),
                }
            }
            NVML_PERF_METRICS_CONTROLLER_TYPE_PFPP_1X => {
                // SAFETY: as above.
                let raw = unsafe { raw.data.pfpp1x.estimatedMetrics };
                Self::Pfpp((raw.bValid != 0).then(|| FromRaw::from_raw(raw)))
            }
            other => Self::Unrecognized(other),
        }
    }
}
