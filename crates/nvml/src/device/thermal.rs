//! Temperatures.

use super::fields::FUNCTION;
use crate::FieldId;
use crate::prelude::*;

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    /// # Temperatures
    ///
    /// Temperatures and margins are in whole degrees [`Celsius`]. A sensor that the board lacks is
    /// [unsupported](Error::is_unsupported), as that of the memory is on most consumer cards.
    ///
    /// ```
    /// use nvml::{OptionalExt, TemperatureSensor};
    ///
    /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
    /// println!("chip {}", gpu.temperature(TemperatureSensor::Gpu)?);
    /// if let Some(memory) = gpu.memory_temperature().optional()? {
    ///     println!("memory {memory}");
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    unsafe impl Device {
        /// The temperature at `sensor`, in whole degrees Celsius.
        ///
        /// ```
        /// use nvml::TemperatureSensor;
        ///
        /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
        /// let temperature = gpu.temperature(TemperatureSensor::Gpu)?;
        /// println!("{temperature}"); // 39 C
        /// let degrees = f32::from(temperature);
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// - [Unsupported](Error::is_unsupported) if the GPU lacks the sensor. A driver that is
        ///   older than the sensor says [`Status::InvalidArgument`].
        /// - [`Status::GpuLost`] if the GPU has left the bus.
        fn temperature(&self, sensor: TemperatureSensor) -> Celsius
            = get nvmlDeviceGetTemperatureV(self)
            with nvmlTemperature_t { sensorType: sensor }.temperature
            or get nvmlDeviceGetTemperature(self, sensor);
        /// The temperature at which `threshold` takes effect, in degrees Celsius.
        ///
        /// NVIDIA means to drop this for Ada and later GPUs, whose limits are margins instead: see
        /// [`temperature_threshold_margin`](Self::temperature_threshold_margin).
        ///
        /// ```
        /// use nvml::{OptionalExt, TemperatureThreshold};
        ///
        /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
        /// let limit = gpu.temperature_threshold(TemperatureThreshold::Slowdown);
        /// if let Some(limit) = limit.optional()? {
        ///     println!("it slows down at {limit}");
        /// }
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// - [Unsupported](Error::is_unsupported) if the GPU lacks that threshold.
        /// - [`Status::GpuLost`] if the GPU has left the bus.
        fn temperature_threshold(&self, threshold: TemperatureThreshold) -> Celsius
            = get nvmlDeviceGetTemperatureThreshold(self, threshold);
        /// How far the GPU is below its highest operating temperature, which `nvidia-smi` calls
        /// T.Limit. It falls as the GPU heats up.
        fn temperature_margin(&self) -> Celsius
            = get nvmlDeviceGetMarginTemperature(self).marginTemperature;
        /// Each of the board's temperature sensors.
        fn thermal_sensors(&self) -> Vec<ThermalSensor>
            = get nvmlDeviceGetThermalSettings(self, NVML_THERMAL_TARGET_ALL.0.cast_unsigned());
    }
}

impl Device {
    /// The temperature of the memory.
    ///
    /// Calls `nvmlDeviceGetFieldValues`.
    #[doc(alias = "nvmlDeviceGetFieldValues")]
    pub fn memory_temperature(&self) -> Result<Celsius> {
        self.temperature_field(FieldId::MEMORY_TEMP)
    }

    /// The [`temperature_margin`](Self::temperature_margin) at which `threshold` takes effect, on
    /// Ada and later. It is zero or negative, such as -8 for the shutdown.
    ///
    /// The margin follows several sensors, so it cannot be turned into a temperature.
    ///
    /// Calls `nvmlDeviceGetFieldValues`.
    #[doc(alias = "nvmlDeviceGetFieldValues")]
    pub fn temperature_threshold_margin(&self, threshold: TemperatureThreshold) -> Result<Celsius> {
        self.temperature_field(match threshold {
            TemperatureThreshold::Shutdown => FieldId::TEMPERATURE_SHUTDOWN_TLIMIT,
            TemperatureThreshold::Slowdown => FieldId::TEMPERATURE_SLOWDOWN_TLIMIT,
            TemperatureThreshold::MemoryMax => FieldId::TEMPERATURE_MEM_MAX_TLIMIT,
            TemperatureThreshold::GpuMax => FieldId::TEMPERATURE_GPU_MAX_TLIMIT,
            _ => return Err(Error::NotAvailable { function: FUNCTION }),
        })
    }

    fn temperature_field(&self, id: FieldId) -> Result<Celsius> {
        let degrees = self.field_value(id)?.value.to_f64();
        let degrees = degrees.filter(|degrees| degrees.abs() <= f64::from(i32::MAX));
        degrees
            .map(|degrees| Celsius(degrees.round() as i32))
            .ok_or(Error::BadAnswer {
                function: FUNCTION,
                problem: "gave a number that is no temperature",
            })
    }
}

impl Control<'_, Device> {
    /// Moves a threshold, such as the acoustic target.
    ///
    /// Calls `nvmlDeviceSetTemperatureThreshold`.
    #[doc(alias = "nvmlDeviceSetTemperatureThreshold")]
    pub fn set_temperature_threshold(
        &self,
        threshold: TemperatureThreshold,
        temperature: Celsius,
    ) -> Result<()> {
        ensure::known("temperature threshold", threshold)?;
        let mut degrees = temperature.0;
        let (api, handle, which) = (self.0.api(), self.0.handle(), threshold.into_raw());
        // SAFETY: the function reads one integer.
        unsafe {
            call!(
                api,
                nvmlDeviceSetTemperatureThreshold(handle, which, &mut degrees)
            )
        }
    }
}

records! {
    /// A temperature sensor on the board.
    pub struct ThermalSensor from raw: nvmlGpuThermalSettings_t__bindgen_ty_1 {
        /// The chip that reads it.
        controller: ThermalController = raw.controller,
        /// What it measures.
        target: ThermalTarget = raw.target,
        /// Its reading.
        temperature: Celsius = raw.currentTemp,
        /// Its default range.
        range: RangeInclusive<Celsius> = (raw.defaultMinTemp, raw.defaultMaxTemp),
    }
}

from_raw! {
    |raw: nvmlGpuThermalSettings_t| -> Vec<ThermalSensor> { first(&raw.sensor, raw.count) }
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

    /// What a sensor measures.
    pub enum ThermalTarget: nvmlThermalTarget_t {
        None = NVML_THERMAL_TARGET_NONE "nothing",
        Gpu = NVML_THERMAL_TARGET_GPU "GPU",
        Memory = NVML_THERMAL_TARGET_MEMORY "memory",
        PowerSupply = NVML_THERMAL_TARGET_POWER_SUPPLY "power supply",
        Board = NVML_THERMAL_TARGET_BOARD "board",
        EnclosureBoard = NVML_THERMAL_TARGET_VCD_BOARD "enclosure's board",
        EnclosureInlet = NVML_THERMAL_TARGET_VCD_INLET "enclosure's inlet",
        EnclosureOutlet = NVML_THERMAL_TARGET_VCD_OUTLET "enclosure's outlet",
        Unknown = NVML_THERMAL_TARGET_UNKNOWN "unknown",
    }

    /// What reads a sensor.
    pub enum ThermalController: nvmlThermalController_t {
        None = NVML_THERMAL_CONTROLLER_NONE "none",
        GpuInternal = NVML_THERMAL_CONTROLLER_GPU_INTERNAL "the GPU",
        Adm1032 = NVML_THERMAL_CONTROLLER_ADM1032 "ADM1032",
        Adt7461 = NVML_THERMAL_CONTROLLER_ADT7461 "ADT7461",
        Max6649 = NVML_THERMAL_CONTROLLER_MAX6649 "MAX6649",
        Max1617 = NVML_THERMAL_CONTROLLER_MAX1617 "MAX1617",
        Lm99 = NVML_THERMAL_CONTROLLER_LM99 "LM99",
        Lm89 = NVML_THERMAL_CONTROLLER_LM89 "LM89",
        Lm64 = NVML_THERMAL_CONTROLLER_LM64 "LM64",
        G781 = NVML_THERMAL_CONTROLLER_G781 "G781",
        Adt7473 = NVML_THERMAL_CONTROLLER_ADT7473 "ADT7473",
        Sbmax6649 = NVML_THERMAL_CONTROLLER_SBMAX6649 "SBMAX6649",
        Vbiosevt = NVML_THERMAL_CONTROLLER_VBIOSEVT "VBIOSEVT",
        Os = NVML_THERMAL_CONTROLLER_OS "OS",
        NvsysconCanoas = NVML_THERMAL_CONTROLLER_NVSYSCON_CANOAS "NVSYSCON CANOAS",
        NvsysconE551 = NVML_THERMAL_CONTROLLER_NVSYSCON_E551 "NVSYSCON E551",
        Max6649R = NVML_THERMAL_CONTROLLER_MAX6649R "MAX6649R",
        Adt7473S = NVML_THERMAL_CONTROLLER_ADT7473S "ADT7473S",
        Unknown = NVML_THERMAL_CONTROLLER_UNKNOWN "unknown",
    }
}
