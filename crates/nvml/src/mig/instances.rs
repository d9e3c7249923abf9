//! GPU instances and compute instances.
//!
//! NVML's handle of an instance dies with the instance, whoever destroys it. So ours hold only
//! ids, and look the handle up for each call, under a lock that destroying takes for itself.

use std::ptr;

use super::Placement;
use super::lock::{Pinned, alone};
use super::profiles::{every, versioned};
use super::{ComputeInstanceKind, ComputeInstanceProfile, GpuInstanceKind, GpuInstanceProfile};
use crate::prelude::*;

/// The only arrangement of engines that there is.
const SHARED: u32 = NVML_COMPUTE_INSTANCE_ENGINE_PROFILE_SHARED;

/// A part of a GPU, with memory of its own.
///
/// It stands for an id: once the instance is destroyed its methods fail, until another instance
/// is given that id.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct GpuInstance {
    device: Device,
    id: u32,
}

/// A part of a [`GpuInstance`], with multiprocessors of its own. It too stands for an id.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ComputeInstance {
    parent: GpuInstance,
    id: u32,
}

controllable!(GpuInstance, "this GPU instance");
controllable!(ComputeInstance, "this compute instance");

records! {
    /// What an instance was created as.
    pub struct InstanceInfo from raw: nvmlGpuInstanceInfo_t | nvmlComputeInstanceInfo_t {
        /// Its own id.
        id: u32 = raw.id,
        /// The id of its profile.
        profile_id: u32 = raw.profileId,
        /// Where it lies.
        placement: Placement = raw.placement,
    }
}

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function, and
    // a pin lives until its call returns.
    /// # MIG
    ///
    /// See [`mig`](crate::mig).
    unsafe impl Device {
        /// How many more instances of a profile fit.
        fn gpu_instance_remaining_capacity(&self, profile_id: u32) -> u32
            = get nvmlDeviceGetGpuInstanceRemainingCapacity(self, profile_id);
    }

    unsafe impl GpuInstance {
        /// Its profile and placement.
        fn info(&self) -> InstanceInfo = get nvmlGpuInstanceGetInfo(&self.pin()?);
        /// How many more compute instances of a profile fit.
        fn compute_instance_remaining_capacity(&self, profile_id: u32) -> u32
            = get nvmlGpuInstanceGetComputeInstanceRemainingCapacity(&self.pin()?, profile_id);
    }

    unsafe impl ComputeInstance {
        /// Its profile and placement.
        fn info(&self) -> InstanceInfo
            = get nvmlComputeInstanceGetInfo_v2(&self.pin()?);
    }
}

impl Device {
    /// This GPU's profile of one kind.
    ///
    /// Calls `nvmlDeviceGetGpuInstanceProfileInfoV` or `nvmlDeviceGetGpuInstanceProfileInfo`.
    #[doc(alias = "profile_info")]
    #[doc(alias = "nvmlDeviceGetGpuInstanceProfileInfo")]
    #[doc(alias = "nvmlDeviceGetGpuInstanceProfileInfoV")]
    pub fn gpu_instance_profile(&self, kind: GpuInstanceKind) -> Result<GpuInstanceProfile> {
        let (api, gpu, kind) = (self.api(), self.handle(), kind.into());
        // SAFETY: each function writes one struct, of the version that it is given.
        unsafe {
            let newer = versioned("nvmlDeviceGetGpuInstanceProfileInfoV", |to| {
                call!(api, nvmlDeviceGetGpuInstanceProfileInfoV(gpu, kind, to))
            });
            newer.or_try(|| {
                shape::get(|to| call!(api, nvmlDeviceGetGpuInstanceProfileInfo(gpu, kind, to)))
            })
        }
    }

    /// This GPU's profile of one id.
    ///
    /// Calls `nvmlDeviceGetGpuInstanceProfileInfoByIdV`.
    #[doc(alias = "nvmlDeviceGetGpuInstanceProfileInfoByIdV")]
    pub fn gpu_instance_profile_by_id(&self, profile_id: u32) -> Result<GpuInstanceProfile> {
        let (api, gpu, id) = (self.api(), self.handle(), profile_id);
        // SAFETY: the function writes one struct, of the version that it is given.
        versioned("nvmlDeviceGetGpuInstanceProfileInfoByIdV", |to| unsafe {
            call!(api, nvmlDeviceGetGpuInstanceProfileInfoByIdV(gpu, id, to))
        })
    }

    /// Each profile that this GPU offers. Old drivers list them only while MIG is on.
    pub fn gpu_instance_profiles(&self) -> Result<Vec<GpuInstanceProfile>> {
        every(|kind| self.gpu_instance_profile(kind.into()))
    }

    /// Where an instance of a profile could lie in an empty GPU.
    ///
    /// Calls `nvmlDeviceGetGpuInstancePossiblePlacements_v2`.
    #[doc(alias = "possible_placements")]
    #[doc(alias = "nvmlDeviceGetGpuInstancePossiblePlacements_v2")]
    pub fn gpu_instance_placements(&self, profile_id: u32) -> Result<Vec<Placement>> {
        let (api, gpu) = (self.api(), self.handle());
        // SAFETY: the function counts the placements, or writes them all.
        shape::probed_list(
            "nvmlDeviceGetGpuInstancePossiblePlacements_v2",
            |count, to| unsafe {
                call!(
                    api,
                    nvmlDeviceGetGpuInstancePossiblePlacements_v2(gpu, profile_id, to, count)
                )
            },
        )
        .map(shape::each)
    }

    /// Each instance of this GPU, in order of id.
    ///
    /// Calls `nvmlDeviceGetGpuInstances`.
    #[doc(alias = "nvmlDeviceGetGpuInstances")]
    pub fn gpu_instances(&self) -> Result<Vec<GpuInstance>> {
        let (api, gpu, mut all) = (self.api(), self.handle(), Vec::new());
        for profile in self.gpu_instance_profiles()? {
            let (function, most) = ("nvmlDeviceGetGpuInstances", profile.max_instances);
            let handles = Pinned::new(self, || {
                // SAFETY: the function writes no more handles than the profile has instances.
                shape::bounded_list(function, most, |count, to| unsafe {
                    call!(api, nvmlDeviceGetGpuInstances(gpu, profile.id, to, count))
                })
            })?;
            for &handle in &handles.handle {
                // SAFETY: it is pinned.
                all.push(unsafe { GpuInstance::of(self, handle) }?);
            }
        }
        all.sort_by_key(GpuInstance::id);
        Ok(all)
    }

    /// The instance of this id.
    ///
    /// Calls `nvmlDeviceGetGpuInstanceById`.
    #[doc(alias = "nvmlDeviceGetGpuInstanceById")]
    pub fn gpu_instance_by_id(&self, id: u32) -> Result<GpuInstance> {
        let device = self.clone();
        let instance = GpuInstance { device, id };
        instance.pin().map(|_| instance)
    }
}

impl Control<'_, Device> {
    /// Creates an instance at `placement`, or wherever the driver likes. It stays until it is
    /// [destroyed](Control::<GpuInstance>::destroy).
    ///
    /// Calls `nvmlDeviceCreateGpuInstance` or `nvmlDeviceCreateGpuInstanceWithPlacement`.
    #[doc(alias = "nvmlDeviceCreateGpuInstance")]
    #[doc(alias = "nvmlDeviceCreateGpuInstanceWithPlacement")]
    pub fn create_gpu_instance(
        &self,
        profile_id: u32,
        placement: Option<Placement>,
    ) -> Result<GpuInstance> {
        let (api, gpu) = (self.0.api(), self.0.handle());
        let at =
            placement.map(|Placement { start, size }| nvmlGpuInstancePlacement_t { start, size });
        // SAFETY: each function writes one handle, which stays pinned.
        unsafe {
            let created = Pinned::new(self.0, || {
                shape::fill(ptr::null_mut(), |to| match &at {
                    None => call!(api, nvmlDeviceCreateGpuInstance(gpu, profile_id, to)),
                    Some(at) => {
                        call!(
                            api,
                            nvmlDeviceCreateGpuInstanceWithPlacement(gpu, profile_id, at, to)
                        )
                    }
                })
            })?;
            GpuInstance::of(self.0, created.handle)
        }
    }
}

impl GpuInstance {
    /// The GPU that it is a part of.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Its id within that GPU.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Its profile for one kind of compute instance.
    ///
    /// Calls `nvmlGpuInstanceGetComputeInstanceProfileInfoV` or
    /// `nvmlGpuInstanceGetComputeInstanceProfileInfo`.
    #[doc(alias = "nvmlGpuInstanceGetComputeInstanceProfileInfo")]
    #[doc(alias = "nvmlGpuInstanceGetComputeInstanceProfileInfoV")]
    pub fn compute_instance_profile(
        &self,
        kind: ComputeInstanceKind,
    ) -> Result<ComputeInstanceProfile> {
        let (api, pinned, n) = (self.device.api(), self.pin()?, kind.into());
        let (function, gi) = (
            "nvmlGpuInstanceGetComputeInstanceProfileInfoV",
            pinned.handle,
        );
        // SAFETY: each function writes one struct, of the version that it is given.
        let newer = versioned(function, |to| unsafe {
            call!(
                api,
                nvmlGpuInstanceGetComputeInstanceProfileInfoV(gi, n, SHARED, to)
            )
        });
        newer.or_try(|| {
            // SAFETY: as above.
            shape::get(|to| unsafe {
                call!(
                    api,
                    nvmlGpuInstanceGetComputeInstanceProfileInfo(gi, n, SHARED, to)
                )
            })
        })
    }

    /// Each profile of compute instance that it offers.
    pub fn compute_instance_profiles(&self) -> Result<Vec<ComputeInstanceProfile>> {
        every(|kind| self.compute_instance_profile(kind.into()))
    }

    /// Where a compute instance of a profile could lie, if there were no others.
    ///
    /// Calls `nvmlGpuInstanceGetComputeInstancePossiblePlacements`.
    #[doc(alias = "nvmlGpuInstanceGetComputeInstancePossiblePlacements")]
    pub fn compute_instance_placements(&self, profile_id: u32) -> Result<Vec<Placement>> {
        let (api, this, id) = (self.device.api(), self.pin()?, profile_id);
        let function = "nvmlGpuInstanceGetComputeInstancePossiblePlacements";
        // SAFETY: the function counts the placements, or writes them all.
        shape::probed_list(function, |n, to| unsafe {
            call!(
                api,
                nvmlGpuInstanceGetComputeInstancePossiblePlacements(this.handle, id, to, n)
            )
        })
        .map(shape::each)
    }

    /// Each of its compute instances, in order of id.
    ///
    /// Calls `nvmlGpuInstanceGetComputeInstances`.
    #[doc(alias = "nvmlGpuInstanceGetComputeInstances")]
    pub fn compute_instances(&self) -> Result<Vec<ComputeInstance>> {
        let (api, mut all) = (self.device.api(), Vec::new());
        for profile in self.compute_instance_profiles()? {
            let (function, this) = ("nvmlGpuInstanceGetComputeInstances", self.pin()?);
            // SAFETY: the function writes no more handles than the profile has instances.
            let handles = shape::bounded_list(function, profile.max_instances, |n, to| unsafe {
                call!(
                    api,
                    nvmlGpuInstanceGetComputeInstances(this.handle, profile.id, to, n)
                )
            })?;
            for handle in handles {
                // SAFETY: the pin covers every handle.
                all.push(unsafe { ComputeInstance::of(self, handle) }?);
            }
        }
        all.sort_by_key(ComputeInstance::id);
        Ok(all)
    }

    /// Its compute instance of this id.
    ///
    /// Calls `nvmlGpuInstanceGetComputeInstanceById`.
    #[doc(alias = "nvmlGpuInstanceGetComputeInstanceById")]
    pub fn compute_instance_by_id(&self, id: u32) -> Result<ComputeInstance> {
        let parent = self.clone();
        let instance = ComputeInstance { parent, id };
        instance.pin().map(|_| instance)
    }

    pub(crate) fn nvml(&self) -> &Nvml {
        self.device.nvml()
    }

    /// A thread must not pin while it holds a pin, or a waiting `destroy` would block both.
    pub(crate) fn pin(&self) -> Result<Pinned<nvmlGpuInstance_t>> {
        Pinned::new(&self.device, || self.find())
    }

    /// The handle, which is valid only while the caller holds the GPU's lock.
    fn find(&self) -> Result<nvmlGpuInstance_t> {
        let (api, gpu) = (self.device.api(), self.device.handle());
        // SAFETY: the function writes one handle.
        shape::get(|to| unsafe { call!(api, nvmlDeviceGetGpuInstanceById(gpu, self.id, to)) })
    }

    /// # Safety
    ///
    /// `handle` must be a pinned instance of `device`.
    unsafe fn of(device: &Device, handle: nvmlGpuInstance_t) -> Result<Self> {
        // SAFETY: the caller's promise, and the function writes one struct.
        let InstanceInfo { id, .. } =
            shape::get(|to| unsafe { call!(device.api(), nvmlGpuInstanceGetInfo(handle, to)) })?;
        let device = device.clone();
        Ok(Self { device, id })
    }
}

impl Control<'_, GpuInstance> {
    /// Creates a compute instance at `placement`, or wherever the driver likes. It stays until it
    /// is destroyed.
    ///
    /// Calls `nvmlGpuInstanceCreateComputeInstance` or
    /// `nvmlGpuInstanceCreateComputeInstanceWithPlacement`.
    #[doc(alias = "nvmlGpuInstanceCreateComputeInstance")]
    #[doc(alias = "nvmlGpuInstanceCreateComputeInstanceWithPlacement")]
    pub fn create_compute_instance(
        &self,
        profile_id: u32,
        placement: Option<Placement>,
    ) -> Result<ComputeInstance> {
        let (api, pinned, id) = (self.nvml().api(), self.0.pin()?, profile_id);
        let parent = pinned.handle;
        let at = placement
            .map(|Placement { start, size }| nvmlComputeInstancePlacement_t { start, size });
        // SAFETY: each function writes one handle, which the pin covers.
        unsafe {
            let created = shape::fill(ptr::null_mut(), |to| match &at {
                None => call!(api, nvmlGpuInstanceCreateComputeInstance(parent, id, to)),
                Some(at) => {
                    call!(
                        api,
                        nvmlGpuInstanceCreateComputeInstanceWithPlacement(parent, id, at, to)
                    )
                }
            })?;
            ComputeInstance::of(self.0, created)
        }
    }

    /// Destroys the instance. It fails with [`Status::InUse`] while it has compute instances.
    ///
    /// Calls `nvmlGpuInstanceDestroy`.
    #[doc(alias = "nvmlGpuInstanceDestroy")]
    pub fn destroy(&self) -> Result<()> {
        let _alone = alone(&self.0.device);
        // SAFETY: no other handle of an instance is in use, and none is kept.
        unsafe { call!(self.nvml().api(), nvmlGpuInstanceDestroy(self.0.find()?)) }
    }
}

impl ComputeInstance {
    /// The GPU instance that it is a part of.
    pub fn gpu_instance(&self) -> &GpuInstance {
        &self.parent
    }

    /// Its id within that GPU instance.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// The MIG device that it is, unless it has been destroyed.
    pub fn mig_device(&self) -> Result<Option<Device>> {
        self.parent.device.mig_device_with(self.parent.id, self.id)
    }

    fn nvml(&self) -> &Nvml {
        self.parent.nvml()
    }

    fn pin(&self) -> Result<Pinned<nvmlComputeInstance_t>> {
        Pinned::new(&self.parent.device, || self.find())
    }

    /// The handle, which is valid only while the caller holds the GPU's lock.
    fn find(&self) -> Result<nvmlComputeInstance_t> {
        let (api, parent) = (self.nvml().api(), self.parent.find()?);
        // SAFETY: the parent is live, and the function writes one handle.
        shape::get(|to| unsafe {
            call!(
                api,
                nvmlGpuInstanceGetComputeInstanceById(parent, self.id, to)
            )
        })
    }

    /// # Safety
    ///
    /// `handle` must be a pinned instance of `parent`.
    unsafe fn of(parent: &GpuInstance, handle: nvmlComputeInstance_t) -> Result<Self> {
        let api = parent.nvml().api();
        // SAFETY: the caller's promise, and the function writes one struct.
        let InstanceInfo { id, .. } =
            shape::get(|to| unsafe { call!(api, nvmlComputeInstanceGetInfo_v2(handle, to)) })?;
        let parent = parent.clone();
        Ok(Self { parent, id })
    }
}

impl Control<'_, ComputeInstance> {
    /// Destroys the instance. It fails with [`Status::InUse`] while a program runs on it.
    ///
    /// Calls `nvmlComputeInstanceDestroy`.
    #[doc(alias = "nvmlComputeInstanceDestroy")]
    pub fn destroy(&self) -> Result<()> {
        let _alone = alone(&self.0.parent.device);
        // SAFETY: no other handle of an instance is in use, and none is kept.
        unsafe {
            call!(
                self.nvml().api(),
                nvmlComputeInstanceDestroy(self.0.find()?)
            )
        }
    }
}
