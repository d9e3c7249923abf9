//! Whether a virtual machine can move to another GPU.

use std::marker::PhantomData;
use std::mem::offset_of;

use super::VgpuInstance;
use crate::prelude::*;

/// A C struct whose last field runs on past its end. There is always a whole `H` in it.
#[derive(Debug, Clone)]
struct Blob<H> {
    /// Words, for the alignment of `H`.
    words: Vec<u32>,
    size: usize,
    header: PhantomData<H>,
}

impl<H: Copy> Blob<H> {
    fn new(bytes: &[u8]) -> Self {
        let mut words = vec![0; bytes.len().max(size_of::<H>()).div_ceil(4)];
        for (word, chunk) in words.iter_mut().zip(bytes.chunks(4)) {
            let mut padded = [0; 4];
            padded[..chunk.len()].copy_from_slice(chunk);
            *word = u32::from_ne_bytes(padded);
        }
        Self {
            words,
            size: bytes.len(),
            header: PhantomData,
        }
    }

    /// Calls a function that takes a buffer and its size in bytes, and sets the size only if it
    /// needs more.
    fn read(
        function: &'static str,
        mut call: impl FnMut(*mut H, &mut u32) -> Result<()>,
    ) -> Result<Self> {
        let mut size = 0;
        let words = shape::list(function, 1024, |count, to: *mut u32| {
            size = *count * 4;
            let result = call(to.cast(), &mut size);
            // One short of a full buffer, which would be taken for a list that was cut.
            *count = result.as_ref().map_or(size.div_ceil(4), |()| *count - 1);
            result
        })?;
        let size = (size as usize).min(words.len() * 4);
        let header = PhantomData;
        Ok(Self {
            words,
            size,
            header,
        })
    }

    /// # Safety
    ///
    /// Any bytes must be a valid `H`.
    unsafe fn header(&self) -> H {
        // SAFETY: there are enough words, and the caller's promise.
        unsafe { self.words.as_ptr().cast::<H>().read_unaligned() }
    }

    fn to_bytes(&self) -> Vec<u8> {
        let bytes = self.words.iter().flat_map(|word| word.to_ne_bytes());
        bytes.take(self.size).collect()
    }
}

/// Declares one of the two kinds of metadata.
macro_rules! metadata {
    ($(#[$meta:meta])* $name:ident($header:ty)) => {
        $(#[$meta])*
        #[derive(Debug, Clone)]
        pub struct $name(Blob<$header>);

        impl $name {
            /// The bytes to store, or to send to another host.
            pub fn to_bytes(&self) -> Vec<u8> {
                self.0.to_bytes()
            }

            /// Takes back what [`to_bytes`](Self::to_bytes) gave.
            ///
            /// # Safety
            ///
            /// The bytes must be those, unchanged. Only their length can be checked here, and the
            /// driver parses the rest.
            pub unsafe fn from_bytes(bytes: &[u8]) -> Result<Self> {
                Self::checked(Blob::new(bytes)).ok_or(Error::BadArgument {
                    argument: "vGPU metadata",
                    problem: "is cut short",
                })
            }

            /// The version of the host's driver.
            pub fn host_driver_version(&self) -> String {
                String::from_raw(self.header().hostDriverVersion)
            }

            fn header(&self) -> $header {
                // SAFETY: the struct holds only integers.
                unsafe { self.0.header() }
            }

            fn read(
                function: &'static str,
                call: impl FnMut(*mut $header, &mut u32) -> Result<()>,
            ) -> Result<Self> {
                Self::checked(Blob::read(function, call)?).ok_or(Error::BadAnswer {
                    function,
                    problem: "claims more data than it gave",
                })
            }

            /// Cuts the blob to the size that it claims, unless it is shorter than that.
            fn checked(blob: Blob<$header>) -> Option<Self> {
                let mut this = Self(blob);
                let size = offset_of!($header, opaqueData) + this.header().opaqueDataSize as usize;
                (size <= std::mem::replace(&mut this.0.size, size)).then_some(this)
            }
        }
    };
}

metadata! {
    /// What a running vGPU needs of a GPU.
    VgpuMetadata(nvmlVgpuMetadata_t)
}

metadata! {
    /// What a GPU and its driver offer a vGPU.
    HostMetadata(nvmlVgpuPgpuMetadata_t)
}

impl VgpuMetadata {
    /// The version of the guest's driver, once that has loaded.
    pub fn guest_driver_version(&self) -> Option<String> {
        Some(String::from_raw(self.with_guest()?.guestDriverVersion))
    }

    /// The version of the guest's vGPU protocol, once its driver has loaded.
    pub fn guest_vgpu_version(&self) -> Option<u32> {
        Some(self.with_guest()?.guestVgpuVersion)
    }

    fn with_guest(&self) -> Option<nvmlVgpuMetadata_t> {
        let raw = self.header();
        (raw.guestInfoState != NVML_VGPU_INSTANCE_GUEST_INFO_STATE_UNINITIALIZED).then_some(raw)
    }

    /// Whether the vGPU can migrate at all.
    pub fn supports_migration(&self) -> bool {
        self.header().vgpuVirtualizationCaps & NVML_VGPU_VIRTUALIZATION_CAP_MIGRATION_YES != 0
    }
}

impl HostMetadata {
    /// The versions of the vGPU protocol that the host speaks.
    pub fn supported_versions(&self) -> RangeInclusive<u32> {
        FromRaw::from_raw(self.header().hostSupportedVgpuRange)
    }

    /// Whether the GPU can take part in a migration at all.
    pub fn supports_migration(&self) -> bool {
        self.header().pgpuVirtualizationCaps & NVML_VGPU_PGPU_VIRTUALIZATION_CAP_MIGRATION_YES != 0
    }
}

impl VgpuInstance {
    /// What this vGPU needs of a GPU.
    ///
    /// Calls `nvmlVgpuInstanceGetMetadata`.
    #[doc(alias = "nvmlVgpuInstanceGetMetadata")]
    pub fn metadata(&self) -> Result<VgpuMetadata> {
        // SAFETY: the function writes up to that many bytes.
        VgpuMetadata::read("nvmlVgpuInstanceGetMetadata", |to, size| unsafe {
            call!(
                self.nvml().api(),
                nvmlVgpuInstanceGetMetadata(self.id(), to, size)
            )
        })
    }
}

impl Device {
    /// What this GPU and its driver offer a vGPU.
    ///
    /// Calls `nvmlDeviceGetVgpuMetadata`.
    #[doc(alias = "nvmlDeviceGetVgpuMetadata")]
    pub fn vgpu_host_metadata(&self) -> Result<HostMetadata> {
        // SAFETY: the function writes up to that many bytes.
        HostMetadata::read("nvmlDeviceGetVgpuMetadata", |to, size| unsafe {
            call!(
                self.api(),
                nvmlDeviceGetVgpuMetadata(self.handle(), to, size)
            )
        })
    }
}

impl Nvml {
    /// From which states a vGPU could resume on a host's GPU, room there aside.
    ///
    /// Calls `nvmlGetVgpuCompatibility`.
    #[doc(alias = "nvmlGetVgpuCompatibility")]
    pub fn vgpu_compatibility(
        &self,
        vgpu: &VgpuMetadata,
        host: &HostMetadata,
    ) -> Result<Compatibility> {
        // Copies, because the function is declared as free to write to them.
        let [mut vgpu, mut host] = [vgpu.0.words.clone(), host.0.words.clone()];
        let (vgpu, host) = (vgpu.as_mut_ptr().cast(), host.as_mut_ptr().cast());
        // SAFETY: each blob is as long as it claims, and the function writes one struct.
        shape::get(|to| unsafe { call!(self.api(), nvmlGetVgpuCompatibility(vgpu, host, to)) })
    }
}

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    unsafe impl Device {
        /// The properties that decide migration, as one string to compare between GPUs.
        fn vgpu_host_metadata_string(&self) -> String
            = sized_text nvmlDeviceGetPgpuMetadataString(self);
    }

    unsafe impl Nvml {
        /// The versions of the vGPU protocol that this host speaks.
        fn vgpu_versions(&self) -> VgpuVersions = pair nvmlGetVgpuVersion();
    }

    unsafe impl Control<'_, Nvml> {
        /// Narrows the versions that guests are offered. No guest may be running.
        fn set_vgpu_versions(&self, versions: RangeInclusive<u32>) = send nvmlSetVgpuVersion()
            with nvmlVgpuVersion_t { minVersion: *versions.start(), maxVersion: *versions.end() },
            after ensure::ascending("range of versions", &versions);
    }
}

from_raw! { |raw: nvmlVgpuVersion_t| -> RangeInclusive<u32> { raw.minVersion..=raw.maxVersion } }

records! {
    /// The versions of the vGPU protocol on a host.
    pub struct VgpuVersions from (supported, current): (nvmlVgpuVersion_t, nvmlVgpuVersion_t) {
        /// Those that its driver has.
        supported: RangeInclusive<u32> = supported,
        /// Those that it offers.
        current: RangeInclusive<u32> = current,
    }

    /// How well a vGPU suits a GPU.
    pub struct Compatibility from raw: nvmlVgpuPgpuCompatibility_t {
        /// The states from which its machine could resume there. Empty if it cannot run.
        resumable_from: VmStates = raw.vgpuVmCompatibility.0,
        /// What rules out the others.
        limits: CompatibilityLimits = raw.compatibilityLimitCode.0,
    }
}

flags! {
    /// States of a virtual machine.
    pub struct VmStates: u32 {
        /// Powered off.
        COLD = NVML_VGPU_VM_COMPATIBILITY_COLD.0;
        /// Hibernated.
        HIBERNATE = NVML_VGPU_VM_COMPATIBILITY_HIBERNATE.0;
        /// Asleep.
        SLEEP = NVML_VGPU_VM_COMPATIBILITY_SLEEP.0;
        /// Running or paused.
        LIVE = NVML_VGPU_VM_COMPATIBILITY_LIVE.0;
    }

    /// What stands in the way of a migration.
    pub struct CompatibilityLimits: u32 {
        /// The host's driver.
        HOST_DRIVER = NVML_VGPU_COMPATIBILITY_LIMIT_HOST_DRIVER.0;
        /// The guest's driver.
        GUEST_DRIVER = NVML_VGPU_COMPATIBILITY_LIMIT_GUEST_DRIVER.0;
        /// The GPU.
        GPU = NVML_VGPU_COMPATIBILITY_LIMIT_GPU.0;
        /// Something else.
        OTHER = NVML_VGPU_COMPATIBILITY_LIMIT_OTHER.0;
    }
}
