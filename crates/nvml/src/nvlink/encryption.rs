//! Setting up the encryption of NVLink traffic, which NVIDIA calls NVLE.

use crate::prelude::*;

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    /// # NVLink
    ///
    /// See [`nvlink`](crate::nvlink).
    unsafe impl Device {
        /// This GPU's address on the fabric, and the tables that translate its memory addresses.
        fn nvlink_remap_table(&self) -> RemapTable = get nvmlDeviceGetNvlinkRemapTableInfo_v1(self);
        /// The opaque bytes that this GPU adds to the derivation of a key.
        fn nvlink_encryption_info(&self) -> Vec<u8>
            = get nvmlDeviceGetNvlinkNvlePrivateInfo_v1(self);
    }

    unsafe impl Control<'_, Device> {
        /// Stops the firmware from changing the remap tables.
        fn lock_nvlink_remap_table(&self) -> RemapTableLock
            = get nvmlDeviceLockNvlinkRemapTable_v1(self.0);
        /// Derives the key between two GPUs from `secret`. Each is given as its
        /// [`RemapTable::alid`] and its [`nvlink_encryption_info`](Device::nvlink_encryption_info).
        fn set_nvlink_encryption_key(
            &self, secret: &[u8; 32], local: (u32, &[u8]), remote: (u32, &[u8]),
        ) = send nvmlDeviceSetupNvlinkNvleEncryptionKey_v1(self.0)
            with nvmlNvlinkSetupNvleEncryptionKey_v1_t {
                nvleKey: *secret,
                localGpuAlid: local.0,
                remoteGpuAlid: remote.0,
                localGpuNvlePrivateInfo: private_info(local.1)?,
                remoteGpuNvlePrivateInfo: private_info(remote.1)?,
            };
        /// Declares that the keys are in place, or no longer are.
        fn set_nvlink_encryption_ready(&self, ready: bool)
            = send nvmlDeviceSetNvlinkNvleReady_v1(self.0)
            with nvmlNvlinkSetNvleReady_v1_t { bNvleReady: ready };
    }
}

fn private_info(bytes: &[u8]) -> Result<nvmlNvlinkNvlePrivateInfo_v1_t> {
    Ok(nvmlNvlinkNvlePrivateInfo_v1_t {
        data: to_array("encryption info", bytes)?,
        size: bytes.len() as u32,
    })
}

from_raw! { |raw: nvmlNvlinkNvlePrivateInfo_v1_t| -> Vec<u8> { first(&raw.data, raw.size) } }

records! {
    /// The tables that translate addresses on the fabric.
    pub struct RemapTable from raw: nvmlNvlinkGetRemapTableInfo_v1_t {
        /// The GPU's own address on the fabric.
        alid: u32 = raw.alid,
        /// The entries for fabric linear addresses.
        fabric_linear: Vec<u32> = first(&raw.flaRemapTabAddr, raw.remapTabSize),
        /// The entries for physical addresses.
        physical: Vec<u32> = first(&raw.gpaRemapTabAddr, raw.remapTabSize),
    }

    /// What came of locking the remap tables.
    pub struct RemapTableLock from raw: nvmlNvlinkLockRemapTable_v1_t {
        /// Whether they are locked.
        is_locked: bool = raw.bRemapTableLocked,
        /// Whether this GPU has locking turned off.
        is_locking_disabled: bool = raw.bRemapTableLockDisabled,
    }
}
