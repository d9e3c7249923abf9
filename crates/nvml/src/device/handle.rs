//! Finding a GPU.

use std::hash::{Hash, Hasher};
use std::ptr;

use nvkit_core::text;

use crate::prelude::*;

/// A GPU, or a MIG device within one. It is cheap to clone, and keeps its session alive.
///
/// ```
/// use nvml::{OptionalExt, TemperatureSensor};
///
/// # let nvml = nvkit_sim::NvmlSim::new()?.init()?;
/// let gpu = nvml.device_by_index(0)?;
/// println!("{} is at {}", gpu.name()?, gpu.temperature(TemperatureSensor::Gpu)?);
/// if let Some(speed) = gpu.fan_speed(0).optional()? {
///     println!("its fan runs at {speed}");
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Any method can fail with [`Status::GpuLost`], once the GPU has left the bus. What the GPU or the
/// driver lacks is [unsupported](Error::is_unsupported), which
/// [`optional`](crate::OptionalExt::optional) turns into `None`.
///
/// Its methods are listed by subject, each with an example:
///
/// | For | See |
/// |---|---|
/// | What it is | [Identity](#identity), [firmware](#firmware), [modes](#modes) |
/// | What it is doing | [Utilisation](#utilisation), [memory](#memory), [processes](#processes) |
/// | What it has done | [Samples](#samples), [accounting](#accounting) |
/// | Speed | [Clocks](#clocks), [power](#power), [power profiles](#power-profiles) |
/// | Heat | [Temperatures](#temperatures), [fans](#fans) |
/// | Faults | [Memory errors](#memory-errors), [recovery](#recovery), [`events`](crate::events) |
/// | Connections | [PCI Express](#pci-express), [topology](#topology), [`nvlink`](crate::nvlink) |
/// | Sharing it | [`mig`](crate::mig), [`vgpu`](crate::vgpu) |
/// | The rest | [Video](#video-encoding-and-capture), [field values](#field-values) |
///
/// Everything that changes it is behind [`control`](Self::control). A setter refuses a value that
/// no GPU could take with [`Error::OutOfRange`].
#[derive(Debug, Clone)]
pub struct Device {
    nvml: Nvml,
    handle: nvmlDevice_t,
}

// SAFETY: NVML is thread-safe, and its handles belong to no thread.
unsafe impl Send for Device {}
// SAFETY: as for `Send`.
unsafe impl Sync for Device {}

/// # Its session and its setters
impl Device {
    /// The session that this device belongs to.
    #[inline]
    pub fn nvml(&self) -> &Nvml {
        &self.nvml
    }

    #[inline]
    pub(crate) fn api(&self) -> &Api {
        self.nvml.api()
    }

    #[inline]
    pub(crate) fn handle(&self) -> nvmlDevice_t {
        self.handle
    }

    /// The handle, to be passed to `nvml`. Another library would follow it into the wrong memory.
    pub(crate) fn handle_for(&self, nvml: &Nvml) -> Result<nvmlDevice_t> {
        if self.nvml.library_id() != nvml.library_id() {
            return Err(Error::BadArgument {
                argument: "device",
                problem: "belongs to another NVML library or simulator",
            });
        }
        Ok(self.handle)
    }

    pub(crate) fn key(&self) -> (usize, usize) {
        (self.nvml.library_id(), self.handle.addr())
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Device {}

impl Hash for Device {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl FromHandle<Nvml, nvmlDevice_t> for Device {
    fn from_handle(nvml: &Nvml, handle: nvmlDevice_t) -> Self {
        let nvml = nvml.clone();
        Self { nvml, handle }
    }
}

controllable!(Device, "this GPU");

into_raw! { |device: &Device| -> nvmlDevice_t { device.handle } }

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    /// These find GPUs. Each has a result of its own, so one that is [lost](Status::GpuLost) or
    /// [forbidden](Status::NoPermission) hides no other.
    ///
    /// ```
    /// # let sim = nvkit_sim::NvmlSim::with_gpus(2)?;
    /// # sim.gpu(1)?.lose();
    /// # let nvml = sim.init()?;
    /// for gpu in nvml.devices()? {
    ///     match gpu {
    ///         Ok(gpu) => println!("{}", gpu.name()?),
    ///         Err(error) => eprintln!("{error}"),
    ///     }
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    unsafe impl Nvml {
        /// The number of GPUs, including any that this user may not open.
        ///
        /// ```
        /// # let nvml = nvkit_sim::NvmlSim::new()?.init()?;
        /// for index in 0..nvml.device_count()? {
        ///     println!("{index}: {}", nvml.device_by_index(index)?.name()?);
        /// }
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// Only a failure of the driver itself, which is [`Status::Unknown`]. A machine with no
        /// driver fails earlier, in [`Nvml::init`].
        fn device_count(&self) -> u32 = get nvmlDeviceGetCount_v2();
        /// The GPU at `index`, which counts from zero.
        ///
        /// The order is not CUDA's, and can change with a reboot. To name a GPU, use its UUID.
        ///
        /// ```
        /// # let nvml = nvkit_sim::NvmlSim::new()?.init()?;
        /// let gpu = nvml.device_by_index(0)?;
        /// println!("{}", gpu.name()?);
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// - [`Status::InvalidArgument`] for an index past the last GPU.
        /// - [`Status::NoPermission`] if this user or container may not open it.
        /// - [`Status::InsufficientPower`] if one of its power cables is loose.
        /// - [`Status::GpuLost`] if the GPU has left the bus.
        fn device_by_index(&self, index: u32) -> Device
            = handle nvmlDeviceGetHandleByIndex_v2(index);
        /// The GPU or MIG device whose [`uuid`](Device::uuid) this is.
        ///
        /// ```
        /// # let nvml = nvkit_sim::NvmlSim::new()?.init()?;
        /// let saved = nvml.device_by_index(0)?.uuid()?;
        /// // In a later run, the GPU may have another index.
        /// let gpu = nvml.device_by_uuid(&saved)?;
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// - [`Status::NotFound`] if no device has it, or [`Status::InvalidArgument`] if it is no
        ///   UUID.
        /// - [`Status::GpuLost`] if any GPU that the driver meets in its search has left the bus.
        fn device_by_uuid(&self, uuid: impl AsRef<str>) -> Device
            = handle nvmlDeviceGetHandleByUUID(text::to_c("UUID", uuid.as_ref())?.as_ptr());
        /// The GPU at a PCI address, such as `00000000:3B:00.0`.
        fn device_by_pci_bus_id(&self, bus_id: impl AsRef<str>) -> Device
            = handle nvmlDeviceGetHandleByPciBusId_v2(
                text::to_c("PCI bus id", bus_id.as_ref())?.as_ptr()
            );
    }
}

impl Nvml {
    /// Every GPU, in order of index. One that is lost or forbidden hides no other.
    pub fn devices(&self) -> Result<Vec<Result<Device>>> {
        let count = shape::plausible("nvmlDeviceGetCount_v2", self.device_count()?)?;
        Ok((0..count).map(|i| self.device_by_index(i)).collect())
    }

    /// The GPU or MIG device that has this UUID, in the 16 bytes that CUDA gives.
    ///
    /// Calls `nvmlDeviceGetHandleByUUIDV` or `nvmlDeviceGetHandleByUUID`.
    #[doc(alias = "nvmlDeviceGetHandleByUUID")]
    #[doc(alias = "nvmlDeviceGetHandleByUUIDV")]
    pub fn device_by_uuid_bytes(&self, uuid: [u8; 16]) -> Result<Device> {
        // SAFETY: the function reads one struct, and writes one handle.
        let handle = shape::fill(ptr::null_mut(), |to| unsafe {
            call!(self.api(), nvmlDeviceGetHandleByUUIDV(&binary(uuid), to))
        });
        handle
            .map(|handle| Device::from_handle(self, handle))
            .or_try(|| self.device_by_spelt_uuid(uuid))
    }

    /// The bytes do not say which kind of device they name, and the text must.
    fn device_by_spelt_uuid(&self, uuid: [u8; 16]) -> Result<Device> {
        // Any failure may be that of another GPU, which the driver met as it searched.
        self.device_by_uuid(spelt("GPU", uuid)).or_else(|as_gpu| {
            match self.device_by_uuid(spelt("MIG", uuid)) {
                Err(error) if error.is_no_such_device() => Err(as_gpu),
                as_mig => as_mig,
            }
        })
    }
}

fn binary(bytes: [u8; 16]) -> nvmlUUID_t {
    let mut uuid = nvmlUUID_t {
        type_: NVML_UUID_TYPE_BINARY.0,
        ..Default::default()
    };
    uuid.value.bytes = bytes;
    uuid
}

fn spelt(prefix: &str, bytes: [u8; 16]) -> String {
    let digits = format!("{:032x}", u128::from_be_bytes(bytes));
    let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]);
    format!("{prefix}-{}", groups.join("-"))
}
