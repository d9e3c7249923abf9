//! S-class units: the external enclosures that once held several Tesla GPUs.
//!
//! ```
//! use nvml::enclosure::UnitSensor;
//!
//! # let sim = nvkit_sim::NvmlSim::new()?;
//! # sim.invent_answers(1);
//! # sim.set("nvmlUnitGetCount", 1)?;
//! # let nvml = sim.init()?;
//! for index in 0..nvml.unit_count()? {
//!     let unit = nvml.unit_by_index(index)?;
//!     println!("{}: {}", unit.info()?.name, unit.temperature(UnitSensor::Intake)?);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Temperatures are in [`Celsius`], and fans' speeds in [`Rpm`]. Nearly every machine has no unit,
//! and a sensor that a unit lacks is [unsupported](crate::Error::is_unsupported).

use crate::prelude::*;

/// An enclosure. It is cheap to clone, and keeps its session alive.
#[derive(Debug, Clone)]
pub struct Unit {
    nvml: Nvml,
    handle: nvmlUnit_t,
}

// SAFETY: NVML is thread-safe, and its handles belong to no thread.
unsafe impl Send for Unit {}
// SAFETY: as for `Send`.
unsafe impl Sync for Unit {}

controllable!(Unit, "this enclosure");
into_raw! { |unit: &Unit| -> nvmlUnit_t { unit.handle } }

impl Unit {
    fn nvml(&self) -> &Nvml {
        &self.nvml
    }
}

impl FromHandle<Nvml, nvmlUnit_t> for Unit {
    fn from_handle(nvml: &Nvml, handle: nvmlUnit_t) -> Self {
        let nvml = nvml.clone();
        Self { nvml, handle }
    }
}

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    unsafe impl Nvml {
        /// The number of enclosures.
        fn unit_count(&self) -> u32 = get nvmlUnitGetCount();
        /// The enclosure at `index`, which counts from zero.
        fn unit_by_index(&self, index: u32) -> Unit = handle nvmlUnitGetHandleByIndex(index);
        /// The cards that connect enclosures to this machine.
        fn hic_versions(&self) -> Vec<HostInterfaceCard> = list nvmlSystemGetHicVersion();
    }

    unsafe impl Unit {
        /// What it is.
        fn info(&self) -> UnitInfo = get nvmlUnitGetUnitInfo(self);
        /// The GPUs in it.
        fn devices(&self) -> Vec<Device> = handles nvmlUnitGetDevices(self);
        /// The state of its light.
        fn led_state(&self) -> LedState = get nvmlUnitGetLedState(self);
        /// The state of its power supply.
        fn psu_info(&self) -> PsuInfo = get nvmlUnitGetPsuInfo(self);
        /// The temperature at `sensor`.
        fn temperature(&self, sensor: UnitSensor) -> Celsius
            = get nvmlUnitGetTemperature(self, sensor as u32);
        /// Each of its fans.
        #[doc(alias = "fan_info")]
        fn fans(&self) -> Vec<UnitFan> = get nvmlUnitGetFanSpeedInfo(self);
    }

    unsafe impl Control<'_, Unit> {
        /// Sets the colour of its light.
        fn set_led_color(&self, color: LedColor)
            = run nvmlUnitSetLedState(self.0, color),
            after ensure::reported(
                "colour", &[color], self.nvml(), self.0.led_state().map(|it| [it.color]),
            );
    }
}

/// A place in an enclosure where temperature is measured.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum UnitSensor {
    /// Where the air comes in.
    Intake = 0,
    /// Where it goes out.
    Exhaust = 1,
    /// The circuit board.
    Board = 2,
}

records! {
    /// What an enclosure is.
    pub struct UnitInfo from raw: nvmlUnitInfo_t {
        /// The product's name.
        name: String = raw.name,
        /// The product's id.
        id: String = raw.id,
        /// Its serial number.
        serial: String = raw.serial,
        /// The version of its firmware.
        firmware_version: String = raw.firmwareVersion,
    }

    /// A card that connects an enclosure to the machine.
    pub struct HostInterfaceCard from raw: nvmlHwbcEntry_t {
        /// Its id.
        id: u32 = raw.hwbcId,
        /// The version of its firmware.
        firmware_version: String = raw.firmwareVersion,
    }

    /// The state of an enclosure's light.
    pub struct LedState from raw: nvmlLedState_t {
        /// Its colour.
        color: LedColor = raw.color,
        /// Why it is amber.
        cause: String = raw.cause,
    }

    /// The state of an enclosure's power supply.
    pub struct PsuInfo from raw: nvmlPSUInfo_t {
        /// "Normal", or what is wrong.
        state: String = raw.state,
        /// Its current, in amperes.
        amperes: u32 = raw.current,
        /// Its voltage, in volts.
        volts: u32 = raw.voltage,
        /// What it draws.
        power: Milliwatts = raw.power.saturating_mul(1000),
    }

    /// One of an enclosure's fans.
    pub struct UnitFan from raw: nvmlUnitFanInfo_t {
        /// Its speed.
        speed: Rpm = raw.speed,
        /// Whether it works.
        state: FanState = raw.state,
    }
}

from_raw! { |raw: nvmlUnitFanSpeeds_t| -> Vec<UnitFan> { first(&raw.fans, raw.count) } }

enums! {
    /// The colour of an enclosure's light.
    pub enum LedColor: nvmlLedColor_t {
        Green = NVML_LED_COLOR_GREEN "green",
        Amber = NVML_LED_COLOR_AMBER "amber",
    }

    /// Whether a fan works.
    pub enum FanState: nvmlFanState_t {
        Normal = NVML_FAN_NORMAL "normal",
        Failed = NVML_FAN_FAILED "failed",
    }
}
