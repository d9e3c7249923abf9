//! The licences that vGPU software needs.

use crate::prelude::*;

methods! {
    // SAFETY: the function writes one struct.
    /// # Virtual GPUs
    ///
    /// See [`vgpu`](crate::vgpu).
    unsafe impl Device {
        /// The features that a licence can unlock, or `None` if this system needs no licence.
        fn licensable_features(&self) -> Option<Vec<LicensableFeature>>
            = get nvmlDeviceGetGridLicensableFeatures_v4(self);
    }
}

from_raw! {
    |raw: nvmlGridLicensableFeatures_t| -> Option<Vec<LicensableFeature>> {
        (raw.isGridLicenseSupported != 0)
            .then(|| first(&raw.gridLicensableFeatures, raw.licensableFeaturesCount))
    }
}

records! {
    /// A feature that a licence can unlock.
    pub struct LicensableFeature from raw: nvmlGridLicensableFeature_t {
        /// Which one.
        feature: LicenseFeature = raw.featureCode,
        /// The name that it is sold under.
        product_name: String = raw.productName,
        /// Whether it has a licence now.
        is_licensed: bool = raw.featureState,
        /// Whether it is turned on.
        is_enabled: bool = raw.featureEnabled,
        /// When the licence ends.
        expiry: LicenseExpiry = raw.licenseExpiry,
    }

    /// The state of a vGPU's licence.
    pub struct LicenseInfo from raw: nvmlVgpuLicenseInfo_t {
        /// Whether it has one.
        is_licensed: bool = raw.isLicensed,
        /// What follows from that.
        state: LicenseState = raw.currentState,
        /// When it ends.
        expiry: LicenseExpiry = raw.licenseExpiry,
    }

    /// When a licence ends.
    pub struct LicenseExpiry from raw: nvmlGridLicenseExpiry_t | nvmlVgpuLicenseExpiry_t {
        /// Whether it does, and whether that is known.
        status: ExpiryStatus = raw.status,
        /// The moment, if the status is `Valid`.
        date_time: Option<DateTime> = (u32::from(raw.status) == NVML_GRID_LICENSE_EXPIRY_VALID)
            .then(|| DateTime::from_raw(raw)),
    }

    /// A date and a time of day, in a zone that NVML does not name.
    #[derive(Copy, Eq, PartialOrd, Ord, Hash)]
    pub struct DateTime from raw: nvmlGridLicenseExpiry_t | nvmlVgpuLicenseExpiry_t {
        /// The year.
        year: u32 = raw.year,
        /// The month.
        month: u16 = raw.month,
        /// The day of the month.
        day: u16 = raw.day,
        /// The hour.
        hour: u16 = raw.hour,
        /// The minute.
        minute: u16 = raw.min,
        /// The second.
        second: u16 = raw.sec,
    }
}

enums! {
    /// Something that a licence unlocks.
    pub enum LicenseFeature: nvmlGridLicenseFeatureCode_t {
        Unknown = NVML_GRID_LICENSE_FEATURE_CODE_UNKNOWN "unknown",
        Vgpu = NVML_GRID_LICENSE_FEATURE_CODE_VGPU "vGPU",
        Rtx = NVML_GRID_LICENSE_FEATURE_CODE_NVIDIA_RTX "RTX workstation",
        Gaming = NVML_GRID_LICENSE_FEATURE_CODE_GAMING "gaming",
        Compute = NVML_GRID_LICENSE_FEATURE_CODE_COMPUTE "compute",
        GameDev = NVML_GRID_LICENSE_FEATURE_CODE_VGAMEDEV "game development",
    }

    /// Whether a vGPU has a licence, and what follows if not.
    pub enum LicenseState: u32 {
        Unknown = NVML_GRID_LICENSE_STATE_UNKNOWN "unknown",
        Uninitialized = NVML_GRID_LICENSE_STATE_UNINITIALIZED "not yet checked",
        UnlicensedUnrestricted = NVML_GRID_LICENSE_STATE_UNLICENSED_UNRESTRICTED
            "unlicensed, at full speed",
        UnlicensedRestricted = NVML_GRID_LICENSE_STATE_UNLICENSED_RESTRICTED
            "unlicensed, slowed down",
        Unlicensed = NVML_GRID_LICENSE_STATE_UNLICENSED "unlicensed",
        Licensed = NVML_GRID_LICENSE_STATE_LICENSED "licensed",
    }

    /// What is known of a licence's end.
    pub enum ExpiryStatus: u32 {
        NotAvailable = NVML_GRID_LICENSE_EXPIRY_NOT_AVAILABLE "not known",
        Invalid = NVML_GRID_LICENSE_EXPIRY_INVALID "could not be read",
        Valid = NVML_GRID_LICENSE_EXPIRY_VALID "on a date",
        NotApplicable = NVML_GRID_LICENSE_EXPIRY_NOT_APPLICABLE "not applicable",
        Permanent = NVML_GRID_LICENSE_EXPIRY_PERMANENT "never",
    }
}
