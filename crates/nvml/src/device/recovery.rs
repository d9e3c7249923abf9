//! Taking a faulty GPU out of service, and bringing it back. Linux only.
//!
//! These name a GPU by its address, since a drained or removed one cannot be opened.

use std::fmt;

use crate::prelude::*;
use crate::{FieldId, PciAddress};

/// # Recovery
///
/// The driver says what a faulty GPU needs, which is [unsupported](Error::is_unsupported) on an old
/// one. On Linux, an administrator can then take it out of service by its address, through
/// [`Nvml::control`]. Removing one that is still open fails with [`Status::InUse`].
///
/// ```
/// use nvml::RecoveryAction;
///
/// # let sim = nvkit_sim::NvmlSim::preset(nvkit_sim::Preset::FailingBoard)?;
/// # sim.list_gpus(&[1, 0])?;
/// # let gpu = sim.init()?.device_by_index(0)?;
/// if gpu.recovery_action()? != RecoveryAction::None {
///     let address = gpu.pci_info()?.address();
///     gpu.nvml().control().set_drain(address, true)?; // New programs no longer see it.
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl Device {
    /// What must be done before this GPU is healthy again.
    ///
    /// Calls `nvmlDeviceGetFieldValues`.
    #[doc(alias = "nvmlDeviceGetFieldValues")]
    pub fn recovery_action(&self) -> Result<RecoveryAction> {
        let action = self.field_count(FieldId::GET_GPU_RECOVERY_ACTION);
        let action = action.map(|it| u32::try_from(it).unwrap_or(u32::MAX).into());
        action.or_try(|| self.flagged_recovery_action())
    }

    /// Before it had a field for the action, the driver had a flag for each of two.
    fn flagged_recovery_action(&self) -> Result<RecoveryAction> {
        let is_set = |id: FieldId| self.field_count(id).map(|flag| flag == 1);
        Ok(match is_set(FieldId::RESET_STATUS)? {
            true => RecoveryAction::GpuReset,
            false if is_set(FieldId::DRAIN_AND_RESET_STATUS) == Ok(true) => {
                RecoveryAction::DrainAndReset
            }
            false => RecoveryAction::None,
        })
    }
}

/// What puts a faulty GPU right. They are in order, and a later one also does an earlier one's job.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum HealthAction {
    /// Nothing.
    #[cfg_attr(feature = "serde", serde(alias = "none"))]
    #[default]
    None,
    /// Restart the program that was using the GPU. The GPU itself is well.
    #[cfg_attr(feature = "serde", serde(alias = "restart_program"))]
    RestartProgram,
    /// Stop every program that has the GPU open, and reset it.
    #[cfg_attr(feature = "serde", serde(alias = "reset"))]
    Reset,
    /// Reboot the machine.
    #[cfg_attr(feature = "serde", serde(alias = "reboot"))]
    Reboot,
    /// Have someone look at the machine. The board may need a repair or a replacement.
    #[cfg_attr(feature = "serde", serde(alias = "service"))]
    Service,
}

impl HealthAction {
    /// Each of them, in order.
    pub const ALL: &'static [Self] = &[
        Self::None,
        Self::RestartProgram,
        Self::Reset,
        Self::Reboot,
        Self::Service,
    ];

    /// A name for a label or a log, such as `restart_program`.
    pub fn name(self) -> &'static str {
        self.words().0
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::None => ("none", "none"),
            Self::RestartProgram => ("restart_program", "restart the program"),
            Self::Reset => ("reset", "reset the GPU"),
            Self::Reboot => ("reboot", "reboot the machine"),
            Self::Service => ("service", "have the GPU serviced"),
        }
    }
}

impl fmt::Display for HealthAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.words().1)
    }
}

impl RecoveryAction {
    /// The nearest of the few actions that a health verdict has.
    pub fn health_action(self) -> HealthAction {
        match self {
            Self::None => HealthAction::None,
            Self::DrainP2p => HealthAction::RestartProgram,
            Self::GpuReset | Self::DrainAndReset | Self::BusReset => HealthAction::Reset,
            Self::NodeReboot | Self::SystemReboot => HealthAction::Reboot,
            Self::RecoverImexDomain | Self::Unrecognized(_) => HealthAction::Service,
        }
    }
}

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function, and
    // each address lives until its call returns.
    unsafe impl Nvml {
        /// Whether the GPU at `address` is refusing new programs.
        fn is_drain_enabled(&self, address: PciAddress) -> bool
            = get nvmlDeviceQueryDrainState(&mut place(address)?);
    }

    unsafe impl Control<'_, Nvml> {
        /// Hides the GPU at `address` from new programs, or shows it again. Persistence mode must
        /// be off.
        fn set_drain(&self, address: PciAddress, enabled: bool)
            = run nvmlDeviceModifyDrainState(&mut place(address)?, enabled),
            after ensure_address(address);
        /// Takes an unused GPU from the driver.
        ///
        /// The GPUs are numbered afresh, so look every [`Device`] up again.
        #[doc(alias = "remove")]
        fn remove_gpu(&self, address: PciAddress, gpu: DetachGpuState, link: PcieLinkState)
            = run nvmlDeviceRemoveGpu_v2(&mut place(address)?, gpu, link),
            after ensure_address(address),
                ensure::known("state of the GPU", gpu),
                ensure::known("state of the link", link);
        /// Looks for removed GPUs under `address`, or everywhere for `None`. It takes seconds for
        /// each that it finds.
        ///
        /// The GPUs are numbered afresh, so look every [`Device`] up again.
        fn discover_gpus(&self, address: Option<PciAddress>)
            = run nvmlDeviceDiscoverGpus(&mut place(address.unwrap_or_default())?),
            after ensure_address(address.unwrap_or_default());
    }
}

/// Cut down to its field's width, a number that is too large would name another GPU.
fn ensure_address(address: PciAddress) -> Result<()> {
    ensure::within("PCI bus", address.bus, 0..=0xff)?;
    ensure::within("PCI device", address.device, 0..=0x1f)
}

fn place(address: PciAddress) -> Result<nvmlPciInfo_t> {
    Ok(nvmlPciInfo_t {
        domain: address.domain,
        bus: address.bus,
        device: address.device,
        busId: to_text_array("PCI address", &address.to_string())?,
        ..Default::default()
    })
}

enums! {
    /// What a GPU needs in order to recover from a fault.
    pub enum RecoveryAction: nvmlDeviceGpuRecoveryAction_t {
        None = NVML_GPU_RECOVERY_ACTION_NONE "nothing",
        GpuReset = NVML_GPU_RECOVERY_ACTION_GPU_RESET "reset the GPU",
        NodeReboot = NVML_GPU_RECOVERY_ACTION_NODE_REBOOT "reboot the node",
        DrainP2p = NVML_GPU_RECOVERY_ACTION_DRAIN_P2P "stop traffic between GPUs",
        DrainAndReset = NVML_GPU_RECOVERY_ACTION_DRAIN_AND_RESET
            "stop traffic between GPUs, and reset this one",
        RecoverImexDomain = NVML_GPU_RECOVERY_ACTION_RECOVER_IMEX_DOMAIN "recover the IMEX domain",
        BusReset = NVML_GPU_RECOVERY_ACTION_BUS_RESET "reset the PCIe bus",
        SystemReboot = NVML_GPU_RECOVERY_ACTION_SYSTEM_REBOOT "reboot the system",
    }

    /// Whether the operating system forgets a removed GPU too.
    pub enum DetachGpuState: nvmlDetachGpuState_t {
        Keep = NVML_DETACH_GPU_KEEP "keep",
        Remove = NVML_DETACH_GPU_REMOVE "remove",
    }

    /// What becomes of the link to a removed GPU.
    pub enum PcieLinkState: nvmlPcieLinkState_t {
        Keep = NVML_PCIE_LINK_KEEP "keep",
        ShutDown = NVML_PCIE_LINK_SHUT_DOWN "shut down",
    }
}
