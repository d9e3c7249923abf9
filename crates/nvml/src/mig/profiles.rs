//! The shapes that an instance can have.

use crate::OptionalExt;
use crate::prelude::*;

records! {
    /// Counts of the engines in an instance.
    pub struct Engines from raw: nvmlGpuInstanceProfileInfo_t
        | nvmlGpuInstanceProfileInfo_v2_t
        | nvmlGpuInstanceProfileInfo_v3_t
    {
        /// Streaming multiprocessors.
        multiprocessors: u32 = raw.multiprocessorCount,
        /// Copy engines.
        copy: u32 = raw.copyEngineCount,
        /// Video decoders.
        decoders: u32 = raw.decoderCount,
        /// Video encoders.
        encoders: u32 = raw.encoderCount,
        /// JPEG decoders.
        jpeg: u32 = raw.jpegCount,
        /// Optical flow engines.
        optical_flow: u32 = raw.ofaCount,
    }

    /// A shape that a GPU instance can have.
    pub struct GpuInstanceProfile from raw: nvmlGpuInstanceProfileInfo_t
        | nvmlGpuInstanceProfileInfo_v2_t
        | nvmlGpuInstanceProfileInfo_v3_t
    {
        /// The id to create it by, as `nvidia-smi mig -lgip` shows.
        id: u32 = raw.id,
        /// Its name, such as "MIG 1g.18gb". The oldest drivers give none.
        name: Option<String> = Extras::name(&raw),
        /// The slices of the GPU that it takes.
        slices: u32 = raw.sliceCount,
        /// How many of it fit into the GPU.
        max_instances: u32 = raw.instanceCount,
        /// Its engines.
        engines: Engines = raw,
        /// Its memory, in bytes.
        memory: u64 = mebibytes(raw.memorySizeMB),
        /// Whether it can reach another GPU's memory.
        supports_p2p: bool = raw.supports_p2p(),
        /// Whether it can run graphics. Older drivers do not say.
        supports_graphics: Option<bool> = raw.supports_graphics(),
    }

    /// A shape that a compute instance can have.
    pub struct ComputeInstanceProfile from raw: nvmlComputeInstanceProfileInfo_t
        | nvmlComputeInstanceProfileInfo_v2_t
        | nvmlComputeInstanceProfileInfo_v3_t
    {
        /// The id to create it by.
        id: u32 = raw.id,
        /// Its name, such as "MIG 1c.3g.71gb". The oldest drivers give none.
        name: Option<String> = Extras::name(&raw),
        /// The slices of the GPU instance that it takes.
        slices: u32 = raw.sliceCount,
        /// How many of it fit into the GPU instance.
        max_instances: u32 = raw.instanceCount,
        /// Its own multiprocessors, and the engines that it shares.
        engines: Engines = raw,
        /// Whether it can run graphics. Older drivers do not say.
        supports_graphics: Option<bool> = raw.supports_graphics(),
    }
}

/// Where an instance lies: among the memory slices of its GPU, or the compute slices of its GPU
/// instance.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Placement {
    /// Its first slice.
    pub start: u32,
    /// The number of slices.
    pub size: u32,
}

from_raw! {
    |raw: nvmlGpuInstancePlacement_t| -> Placement { Self { start: raw.start, size: raw.size } }
    |raw: nvmlComputeInstancePlacement_t| -> Placement { Self { start: raw.start, size: raw.size } }
}

macro_rules! shared_engines {
    ($($raw:ty),+) => {
        from_raw! {$(
            |raw: $raw| -> Engines {
                Self {
                    multiprocessors: raw.multiprocessorCount,
                    copy: raw.sharedCopyEngineCount,
                    decoders: raw.sharedDecoderCount,
                    encoders: raw.sharedEncoderCount,
                    jpeg: raw.sharedJpegCount,
                    optical_flow: raw.sharedOfaCount,
                }
            }
        )+}
    };
}
shared_engines!(
    nvmlDeviceAttributes_t,
    nvmlComputeInstanceProfileInfo_t,
    nvmlComputeInstanceProfileInfo_v2_t,
    nvmlComputeInstanceProfileInfo_v3_t
);

/// What only some versions of a profile's struct have.
trait Extras {
    fn name(&self) -> Option<String> {
        None
    }
    fn supports_p2p(&self) -> bool {
        false
    }
    fn supports_graphics(&self) -> Option<bool> {
        None
    }
}

impl Extras for nvmlGpuInstanceProfileInfo_t {
    fn supports_p2p(&self) -> bool {
        self.isP2pSupported != 0
    }
}

impl Extras for nvmlGpuInstanceProfileInfo_v2_t {
    fn name(&self) -> Option<String> {
        Some(String::from_raw(self.name))
    }
    fn supports_p2p(&self) -> bool {
        self.isP2pSupported != 0
    }
}

impl Extras for nvmlGpuInstanceProfileInfo_v3_t {
    fn name(&self) -> Option<String> {
        Some(String::from_raw(self.name))
    }
    fn supports_p2p(&self) -> bool {
        self.capabilities & NVML_GPU_INSTANCE_PROFILE_CAPS_P2P != 0
    }
    fn supports_graphics(&self) -> Option<bool> {
        Some(self.capabilities & NVML_GPU_INSTANCE_PROFILE_CAPS_GFX != 0)
    }
}

impl Extras for nvmlComputeInstanceProfileInfo_t {}

impl Extras for nvmlComputeInstanceProfileInfo_v2_t {
    fn name(&self) -> Option<String> {
        Some(String::from_raw(self.name))
    }
}

impl Extras for nvmlComputeInstanceProfileInfo_v3_t {
    fn name(&self) -> Option<String> {
        Some(String::from_raw(self.name))
    }
    fn supports_graphics(&self) -> Option<bool> {
        Some(self.capabilities & NVML_COMPUTE_INSTANCE_PROFILE_CAPS_GFX != 0)
    }
}

/// A profile whose function takes the second or the third version of its struct.
pub(super) trait Versioned: FromRaw<Self::Second> + FromRaw<Self::Third> {
    type Second: Default;
    type Third: Default;

    fn name_mut(&mut self) -> &mut Option<String>;
}

impl Versioned for GpuInstanceProfile {
    type Second = nvmlGpuInstanceProfileInfo_v2_t;
    type Third = nvmlGpuInstanceProfileInfo_v3_t;

    fn name_mut(&mut self) -> &mut Option<String> {
        &mut self.name
    }
}

impl Versioned for ComputeInstanceProfile {
    type Second = nvmlComputeInstanceProfileInfo_v2_t;
    type Third = nvmlComputeInstanceProfileInfo_v3_t;

    fn name_mut(&mut self) -> &mut Option<String> {
        &mut self.name
    }
}

/// Reads the third version where there is one. Driver 580 leaves the name out of that, and has it
/// in the second.
pub(super) fn versioned<T: Versioned>(
    function: &str,
    call: impl Fn(*mut T::Second) -> Result<()>,
) -> Result<T> {
    let second = || shape::get::<T::Second, T>(&call);
    let third = shape::get::<T::Third, T>(|to| call(to.cast()));
    let mut profile = third.or_older_struct(function, second)?;
    if profile.name_mut().as_deref() == Some("") {
        *profile.name_mut() = second()
            .optional()?
            .and_then(|mut old| old.name_mut().take());
    }
    Ok(profile)
}

/// Asks for every kind of profile, so that those newer than this crate are found too. A GPU lacks
/// most kinds, and the driver calls the one past its last an invalid argument.
pub(super) fn every<T>(profile: impl Fn(u32) -> Result<T>) -> Result<Vec<T>> {
    const MOST_KINDS: u32 = 64;
    let (mut profiles, mut refusal) = (Vec::new(), None);
    for kind in 0..MOST_KINDS {
        match profile(kind) {
            Ok(profile) => profiles.push(profile),
            Err(error) if error.is(Status::InvalidArgument) && kind > 0 => break,
            Err(error) if error.is_unsupported() => refusal = Some(error),
            Err(error) => return Err(error),
        }
    }
    match refusal {
        Some(error) if profiles.is_empty() => Err(error),
        _ => Ok(profiles),
    }
}

enums! {
    /// A kind of GPU instance, which means the same on every GPU that has it.
    pub enum GpuInstanceKind: u32 {
        Slices1 = NVML_GPU_INSTANCE_PROFILE_1_SLICE "1 slice",
        Slices2 = NVML_GPU_INSTANCE_PROFILE_2_SLICE "2 slices",
        Slices3 = NVML_GPU_INSTANCE_PROFILE_3_SLICE "3 slices",
        Slices4 = NVML_GPU_INSTANCE_PROFILE_4_SLICE "4 slices",
        Slices6 = NVML_GPU_INSTANCE_PROFILE_6_SLICE "6 slices",
        Slices7 = NVML_GPU_INSTANCE_PROFILE_7_SLICE "7 slices",
        Slices8 = NVML_GPU_INSTANCE_PROFILE_8_SLICE "8 slices",
        Slices1Media = NVML_GPU_INSTANCE_PROFILE_1_SLICE_REV1 "1 slice, with media engines",
        Slices2Media = NVML_GPU_INSTANCE_PROFILE_2_SLICE_REV1 "2 slices, with media engines",
        Slices1DoubleMemory = NVML_GPU_INSTANCE_PROFILE_1_SLICE_REV2 "1 slice, with double memory",
        Slices1Graphics = NVML_GPU_INSTANCE_PROFILE_1_SLICE_GFX "1 slice, with graphics",
        Slices2Graphics = NVML_GPU_INSTANCE_PROFILE_2_SLICE_GFX "2 slices, with graphics",
        Slices3Graphics = NVML_GPU_INSTANCE_PROFILE_3_SLICE_GFX "3 slices, with graphics",
        Slices4Graphics = NVML_GPU_INSTANCE_PROFILE_4_SLICE_GFX "4 slices, with graphics",
        Slices1NoMedia = NVML_GPU_INSTANCE_PROFILE_1_SLICE_NO_ME "1 slice, no media engines",
        Slices2NoMedia = NVML_GPU_INSTANCE_PROFILE_2_SLICE_NO_ME "2 slices, no media engines",
        Slices1AllMedia = NVML_GPU_INSTANCE_PROFILE_1_SLICE_ALL_ME "1 slice, every media engine",
        Slices2AllMedia = NVML_GPU_INSTANCE_PROFILE_2_SLICE_ALL_ME "2 slices, every media engine",
    }

    /// A kind of compute instance.
    pub enum ComputeInstanceKind: u32 {
        Slices1 = NVML_COMPUTE_INSTANCE_PROFILE_1_SLICE "1 slice",
        Slices2 = NVML_COMPUTE_INSTANCE_PROFILE_2_SLICE "2 slices",
        Slices3 = NVML_COMPUTE_INSTANCE_PROFILE_3_SLICE "3 slices",
        Slices4 = NVML_COMPUTE_INSTANCE_PROFILE_4_SLICE "4 slices",
        Slices6 = NVML_COMPUTE_INSTANCE_PROFILE_6_SLICE "6 slices",
        Slices7 = NVML_COMPUTE_INSTANCE_PROFILE_7_SLICE "7 slices",
        Slices8 = NVML_COMPUTE_INSTANCE_PROFILE_8_SLICE "8 slices",
        Slices1Revised = NVML_COMPUTE_INSTANCE_PROFILE_1_SLICE_REV1 "1 slice, second form",
        Slices7MultiGpu = NVML_COMPUTE_INSTANCE_PROFILE_7_SLICE_NVL "7 slices, tuned for many GPUs",
    }
}
