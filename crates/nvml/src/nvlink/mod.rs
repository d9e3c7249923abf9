//! NVLink: the direct links between GPUs, and the fabric of switches that they join.
//!
//! ```
//! # let sim = nvkit_sim::NvmlSim::new()?;
//! # sim.gpu(0)?.link_to_switch(1)?;
//! # let gpu = sim.init()?.device_by_index(0)?;
//! for link in gpu.nvlinks()? {
//!     if link.is_active()? {
//!         println!("link {} leads to a {}", link.index(), link.remote_device_type()?);
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Links count from zero. A link's traffic is in its [fields](NvLink::field_value), as a running
//! total of KiB. A GPU with no NVLink has an empty list, and the rest is
//! [unsupported](crate::Error::is_unsupported) there.

mod encryption;
mod fabric;
mod link;
mod registers;

pub use self::encryption::*;
pub use self::fabric::*;
pub use self::link::*;
pub use self::registers::*;
use crate::prelude::*;

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    unsafe impl Device {
        /// The links' encryption and firmware.
        fn nvlink_info(&self) -> NvLinkInfo
            = get nvmlDeviceGetNvLinkInfo_v3(self)
            or get nvmlDeviceGetNvLinkInfo(self)
            or cast nvmlDeviceGetNvLinkInfo(self) with nvmlNvLinkInfo_v1_t {};
        /// The mode in which the links trade bandwidth for power.
        fn nvlink_bandwidth_mode(&self) -> BandwidthMode = get nvmlDeviceGetNvlinkBwMode(self);
        /// The numbers of the modes that can be set.
        fn supported_nvlink_bandwidth_modes(&self) -> Vec<u8>
            = get nvmlDeviceGetNvlinkSupportedBwModes(self);
    }

    unsafe impl Nvml {
        /// The number of the bandwidth mode that all GPUs share.
        fn nvlink_bandwidth_mode(&self) -> u32 = get nvmlSystemGetNvlinkBwMode();
    }

    unsafe impl Control<'_, Device> {
        /// Sets the bandwidth mode by its number, or the best one for `None`.
        fn set_nvlink_bandwidth_mode(&self, mode: Option<u8>)
            = send nvmlDeviceSetNvlinkBwMode(self.0)
            with nvmlNvlinkSetBwMode_t { bSetBest: mode.is_none(), bwMode: mode.unwrap_or(0) };
        /// Begins that change, and returns for how long to watch
        /// [`fabric_info`](Device::fabric_info) for its completion.
        fn request_nvlink_bandwidth_mode(&self, mode: Option<u8>) -> Duration
            = get nvmlDeviceSetNvlinkBwModeAsync_v1(self.0)
            with nvmlNvlinkSetBwModeAsync_v1_t {
                bSetBest: mode.is_none(),
                bwMode: u32::from(mode.unwrap_or(0)),
            };
        /// Sets for how long a link idles before it sleeps, or the default for `None`. The unit
        /// is in the field `NVLINK_GET_POWER_THRESHOLD_UNITS`, and is 100 µs on a driver that
        /// lacks that field.
        fn set_nvlink_low_power_threshold(&self, threshold: Option<u32>)
            = send nvmlDeviceSetNvLinkDeviceLowPowerThreshold(self.0)
            with nvmlNvLinkPowerThres_t {
                lowPwrThreshold: threshold.unwrap_or(NVML_NVLINK_LOW_POWER_THRESHOLD_RESET),
            };
    }

    unsafe impl Control<'_, Nvml> {
        /// Sets the bandwidth mode that all GPUs share, by its number.
        fn set_nvlink_bandwidth_mode(&self, mode: u32) = run nvmlSystemSetNvlinkBwMode(mode);
    }
}

records! {
    /// What a GPU's links have in common.
    pub struct NvLinkInfo from raw: nvmlNvLinkInfo_v3_t {
        /// Whether their traffic is encrypted.
        is_encrypted: bool = raw.isNvleEnabled,
        /// Whether the encryption has its keys. Older drivers do not say.
        is_encryption_ready: Option<bool> = Some(raw.isNvleReady != 0),
        /// Their firmware. Older drivers do not say.
        firmware: Option<Vec<FirmwareVersion>> = raw.firmwareInfo,
    }

    /// The version of one part of the links' firmware.
    pub struct FirmwareVersion from raw: nvmlNvlinkFirmwareVersion_t {
        /// The part.
        firmware: Firmware = raw.ucodeType,
        /// The major, minor and patch numbers.
        version: [u32; 3] = [raw.major, raw.minor, raw.subMinor],
    }

    /// The mode in which links trade bandwidth for power.
    pub struct BandwidthMode from raw: nvmlNvlinkGetBwMode_t {
        /// Whether the driver is choosing the best one.
        is_best: bool = raw.bIsBest,
        /// Its number.
        mode: u8 = raw.bwMode,
    }
}

from_raw! {
    |raw: nvmlNvlinkFirmwareInfo_t| -> Option<Vec<FirmwareVersion>> {
        Some(first(&raw.firmwareVersion, raw.numValidEntries))
    }
    |raw: nvmlNvLinkInfo_v2_t| -> NvLinkInfo {
        let firmware = FromRaw::from_raw(raw.firmwareInfo);
        Self { is_encrypted: raw.isNvleEnabled != 0, is_encryption_ready: None, firmware }
    }
    |raw: nvmlNvLinkInfo_v1_t| -> NvLinkInfo {
        Self { is_encrypted: raw.isNvleEnabled != 0, is_encryption_ready: None, firmware: None }
    }
    |raw: nvmlNvlinkSupportedBwModes_t| -> Vec<u8> { first(&raw.bwModes, raw.totalBwModes) }
    |raw: nvmlNvlinkSetBwModeAsync_v1_t| -> Duration {
        Self::from_millis(raw.asyncPollTimeoutMs.into())
    }
}

enums! {
    /// A part of the links' firmware.
    pub enum Firmware: u32 {
        Mse = NVML_NVLINK_FIRMWARE_UCODE_TYPE_MSE "MSE",
        Netir = NVML_NVLINK_FIRMWARE_UCODE_TYPE_NETIR "NETIR",
        NetirUphy = NVML_NVLINK_FIRMWARE_UCODE_TYPE_NETIR_UPHY "NETIR UPHY",
        NetirCln = NVML_NVLINK_FIRMWARE_UCODE_TYPE_NETIR_CLN "NETIR CLN",
        NetirDln = NVML_NVLINK_FIRMWARE_UCODE_TYPE_NETIR_DLN "NETIR DLN",
    }
}
