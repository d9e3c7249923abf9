//! Temperatures and fans.

use nvkit_core::call;
use nvml_sys::*;

use crate::convert::{FromRaw, IntoRaw, enums};
use crate::error::Fallback;
use crate::methods::methods;
use crate::{Celsius, Device, Error, Percent, Result, Status, Value, raw, shape};

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    unsafe impl Device {
        /// The temperature at which `threshold` takes effect.
        ///
        /// NVIDIA means to drop this for Ada and later GPUs, whose limits are margins instead: see
        /// [`temperature_threshold_margin`](Self::temperature_threshold_margin).
        fn temperature_threshold(threshold: TemperatureThreshold) -> Celsius
            = get nvmlDeviceGetTemperatureThreshold;
        /// How far the GPU is below its highest operating temperature, which `nvidia-smi` calls
        /// T.Limit. It falls as the GPU heats up.
        fn temperature_margin() -> Celsius = get nvmlDeviceGetMarginTemperature;
        /// The number of fans. A board that the chassis cools has none.
        fn num_fans() -> u32 = get nvmlDeviceGetNumFans;
    }
}

impl Device {
    /// The temperature at `sensor`.
    ///
    /// Calls `nvmlDeviceGetTemperatureV` or `nvmlDeviceGetTemperature`.
    #[inline]
    pub fn temperature(&self, sensor: TemperatureSensor) -> Result<Celsius> {
        let (api, handle, sensor) = (self.api(), self.handle(), sensor.into_raw());
        let mut query = nvmlTemperature_v1_t {
            sensorType: sensor,
            ..Default::default()
        };
        // SAFETY: the first function fills in one struct, and the second writes one integer.
        unsafe {
            call!(api, nvmlDeviceGetTemperatureV(handle, &mut query))
                .map(|()| Celsius(query.temperature))
                .or_try(|| {
                    shape::get(|out| call!(api, nvmlDeviceGetTemperature(handle, sensor, out)))
                })
        }
    }

    /// The [`temperature_margin`](Self::temperature_margin) at which `threshold` takes effect, on
    /// Ada and later. It is zero or negative, such as -8 for the shutdown.
    ///
    /// The margin follows several sensors, so it cannot be turned into a temperature.
    ///
    /// Calls `nvmlDeviceGetFieldValues`.
    pub fn temperature_threshold_margin(&self, threshold: TemperatureThreshold) -> Result<Celsius> {
        let function = "nvmlDeviceGetFieldValues";
        let id = match threshold {
            TemperatureThreshold::Shutdown => NVML_FI_DEV_TEMPERATURE_SHUTDOWN_TLIMIT,
            TemperatureThreshold::Slowdown => NVML_FI_DEV_TEMPERATURE_SLOWDOWN_TLIMIT,
            TemperatureThreshold::MemoryMax => NVML_FI_DEV_TEMPERATURE_MEM_MAX_TLIMIT,
            TemperatureThreshold::GpuMax => NVML_FI_DEV_TEMPERATURE_GPU_MAX_TLIMIT,
            _ => return Err(Error::NotAvailable { function }),
        };
        let mut field = nvmlFieldValue_t {
            fieldId: id,
            ..Default::default()
        };
        // SAFETY: the function fills in as many structs as it is told of.
        unsafe {
            call!(
                self.api(),
                nvmlDeviceGetFieldValues(self.handle(), 1, &mut field)
            )
        }?;
        raw::check(function, field.nvmlReturn)?;
        let margin = Value::from_raw((field.valueType, field.value)).to_f64();
        let margin = margin.filter(|margin| margin.abs() <= f64::from(i32::MAX));
        margin
            .map(|margin| Celsius(margin.round() as i32))
            .ok_or(Error::BadAnswer {
                function,
                problem: "gave a margin that is no temperature",
            })
    }

    /// The speed that a fan is set to, as a share of its rated maximum, which it may exceed. A
    /// blocked fan still reports it. Fans count from zero.
    ///
    /// Calls `nvmlDeviceGetFanSpeed_v2` or `nvmlDeviceGetFanSpeed`.
    #[inline]
    pub fn fan_speed(&self, fan: u32) -> Result<Percent> {
        let (api, handle) = (self.api(), self.handle());
        // SAFETY: each function writes one integer.
        unsafe {
            let speed = shape::get(|out| call!(api, nvmlDeviceGetFanSpeed_v2(handle, fan, out)));
            let first_fan = || shape::get(|out| call!(api, nvmlDeviceGetFanSpeed(handle, out)));
            match speed {
                speed if fan != 0 => speed,
                // On a board with no fan, the newer function calls fan 0 a bad argument. The
                // older one says "not supported", which is what callers can act on.
                Err(error) if error.status() == Some(Status::InvalidArgument) => first_fan(),
                speed => speed.or_try(first_fan),
            }
        }
    }
}

impl FromRaw<nvmlMarginTemperature_v1_t> for Celsius {
    #[inline]
    fn from_raw(raw: nvmlMarginTemperature_v1_t) -> Self {
        Self(raw.marginTemperature)
    }
}

enums! {
    /// A place where temperature is measured.
    pub enum TemperatureSensor: nvmlTemperatureSensors_t {
        Gpu = NVML_TEMPERATURE_GPU "GPU",
        /// Only the newest drivers have it.
        GpuMax = NVML_TEMPERATURE_GPU_MAX "GPU hot spot",
    }

    /// A temperature at which the GPU acts.
    pub enum TemperatureThreshold: nvmlTemperatureThresholds_t {
        /// The GPU turns itself off.
        Shutdown = NVML_TEMPERATURE_THRESHOLD_SHUTDOWN "shutdown",
        /// The hardware cuts the clocks.
        Slowdown = NVML_TEMPERATURE_THRESHOLD_SLOWDOWN "slowdown",
        /// The driver lowers the clocks to cool the memory.
        MemoryMax = NVML_TEMPERATURE_THRESHOLD_MEM_MAX "memory maximum",
        /// The driver may go below the base clock.
        GpuMax = NVML_TEMPERATURE_THRESHOLD_GPU_MAX "GPU maximum",
        AcousticMin = NVML_TEMPERATURE_THRESHOLD_ACOUSTIC_MIN "lowest acoustic target",
        AcousticCurrent = NVML_TEMPERATURE_THRESHOLD_ACOUSTIC_CURR "acoustic target",
        AcousticMax = NVML_TEMPERATURE_THRESHOLD_ACOUSTIC_MAX "highest acoustic target",
        GpsCurrent = NVML_TEMPERATURE_THRESHOLD_GPS_CURR "GPS target",
    }
}
