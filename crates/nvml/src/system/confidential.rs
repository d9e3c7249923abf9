//! Confidential computing: GPUs whose memory and work are hidden from the host. Linux only.
//!
//! ```
//! use nvml::confidential::Feature;
//!
//! # let nvml = nvkit_sim::NvmlSim::new()?.init()?;
//! match nvml.confidential_settings()?.feature {
//!     Feature::Disabled => println!("the host can see the GPUs' memory"),
//!     _ => println!("ready for work: {}", nvml.are_confidential_gpus_ready()?),
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Memory is in bytes. Certificates and reports are [unsupported](crate::Error::is_unsupported)
//! while it is off, and before Hopper.

use crate::MemoryInfo;
use crate::prelude::*;

const KEY_ROTATION_THRESHOLDS: RangeInclusive<u64> =
    NVML_CC_KEY_ROTATION_THRESHOLD_ATTACKER_ADVANTAGE_MIN as u64
        ..=NVML_CC_KEY_ROTATION_THRESHOLD_ATTACKER_ADVANTAGE_MAX as u64;

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    unsafe impl Nvml {
        /// What the CPU and the GPUs are able to protect.
        fn confidential_capabilities(&self) -> ConfidentialCapabilities
            = get nvmlSystemGetConfComputeCapabilities();
        /// What is turned on.
        fn confidential_settings(&self) -> ConfidentialSettings
            = get nvmlSystemGetConfComputeSettings_v2()
            or get nvmlSystemGetConfComputeSettings()
            or get nvmlSystemGetConfComputeState();
        /// Whether the GPUs take work, which they do once someone has attested them.
        fn are_confidential_gpus_ready(&self) -> bool
            = get nvmlSystemGetConfComputeGpusReadyState();
        /// When keys are replaced: before an attacker's advantage reaches 2 to the minus this.
        fn key_rotation_threshold(&self) -> u64
            = get nvmlSystemGetConfComputeKeyRotationThresholdInfo().attackerAdvantage;
    }

    /// # Confidential computing
    ///
    /// See [`confidential`](crate::confidential).
    unsafe impl Device {
        /// How this GPU's memory is divided.
        fn confidential_memory_sizes(&self) -> ConfidentialMemorySizes
            = get nvmlDeviceGetConfComputeMemSizeInfo(self);
        /// The certificates that vouch for this GPU.
        #[doc(alias = "confidential_compute_gpu_certificate")]
        fn certificates(&self) -> Certificates = get nvmlDeviceGetConfComputeGpuCertificate(self);
        /// A signed report of this GPU's state. A fresh `nonce` proves that it is no replay.
        #[doc(alias = "confidential_compute_gpu_attestation_report")]
        fn attestation_report(&self, nonce: [u8; 32]) -> AttestationReport
            = get nvmlDeviceGetConfComputeGpuAttestationReport(self)
            with nvmlConfComputeGpuAttestationReport_t { nonce: nonce };
    }

    unsafe impl Control<'_, Nvml> {
        /// Lets the GPUs take work, or stops them.
        fn set_confidential_gpus_ready(&self, ready: bool)
            = run nvmlSystemSetConfComputeGpusReadyState(ready);
        /// Sets the [`key_rotation_threshold`](Nvml::key_rotation_threshold), from 50 to 65.
        fn set_key_rotation_threshold(&self, threshold: u64)
            = send nvmlSystemSetConfComputeKeyRotationThresholdInfo()
            with nvmlConfComputeSetKeyRotationThresholdInfo_t { maxAttackerAdvantage: threshold },
            after ensure::within("key rotation threshold", threshold, KEY_ROTATION_THRESHOLDS);
    }

    unsafe impl Control<'_, Device> {
        /// Sets how much memory is left unprotected, in bytes, which are rounded down to KiB.
        fn set_unprotected_memory_size(&self, bytes: u64)
            = run nvmlDeviceSetConfComputeUnprotectedMemSize(self.0, bytes / 1024);
    }
}

impl Device {
    /// How much of the protected memory is in use.
    ///
    /// Calls `nvmlDeviceGetConfComputeProtectedMemoryUsage`.
    #[doc(alias = "nvmlDeviceGetConfComputeProtectedMemoryUsage")]
    pub fn protected_memory_info(&self) -> Result<MemoryInfo> {
        let (api, handle) = (self.api(), self.handle());
        // SAFETY: the function writes one struct.
        let info: Option<_> = shape::get(|to| unsafe {
            call!(
                api,
                nvmlDeviceGetConfComputeProtectedMemoryUsage(handle, to)
            )
        })?;
        info.ok_or(Error::NotAvailable {
            function: "nvmlDeviceGetConfComputeProtectedMemoryUsage",
        })
    }
}

records! {
    /// What a machine is able to protect.
    pub struct ConfidentialCapabilities from raw: nvmlConfComputeSystemCaps_t {
        /// The CPU's technology.
        cpu: CpuCapability = raw.cpuCaps,
        /// The GPUs' ability.
        gpus: GpuCapability = raw.gpusCaps,
    }

    /// What is turned on. A field is `None` if the driver is too old to have it.
    pub struct ConfidentialSettings from raw: nvmlConfComputeSystemState_t {
        /// Whether the protection is real.
        environment: Environment = raw.environment,
        /// Whether it is on.
        feature: Feature = raw.ccFeature,
        /// Whether profilers and debuggers are let in, which voids it.
        is_dev_tools_enabled: bool = raw.devToolsMode,
        /// How traffic between GPUs is protected.
        multi_gpu_mode: Option<MultiGpuMode> = None,
        /// The state of the PCIe interface's own security protocol.
        tdisp_state: Option<TdispState> = None,
    }

    /// The division of a GPU's memory, in bytes.
    pub struct ConfidentialMemorySizes from raw: nvmlConfComputeMemSizeInfo_t {
        /// What the host cannot see.
        protected: u64 = raw.protectedMemSizeKib.saturating_mul(1024),
        /// What it can.
        unprotected: u64 = raw.unprotectedMemSizeKib.saturating_mul(1024),
    }

    /// The certificates that vouch for a GPU.
    pub struct Certificates from raw: nvmlConfComputeGpuCertificate_t {
        /// The chain of its identity.
        chain: Vec<u8> = first(&raw.certChain, raw.certChainSize),
        /// The chain of the key that signs its reports.
        attestation_chain: Vec<u8> = first(&raw.attestationCertChain, raw.attestationCertChainSize),
    }

    /// A signed report of a GPU's state.
    pub struct AttestationReport from raw: nvmlConfComputeGpuAttestationReport_t {
        /// The GPU's own.
        report: Vec<u8> = first(&raw.attestationReport, raw.attestationReportSize),
        /// That of the board's root of trust (the CEC), if it has one.
        cec_report: Option<Vec<u8>> = (raw.isCecAttestationReportPresent != 0)
            .then(|| first(&raw.cecAttestationReport, raw.cecAttestationReportSize)),
    }
}

from_raw! {
    |raw: nvmlSystemConfComputeSettings_v1_t| -> ConfidentialSettings {
        let nvmlSystemConfComputeSettings_v1_t { environment, ccFeature, devToolsMode, .. } = raw;
        Self {
            multi_gpu_mode: Some(raw.multiGpuMode.into()),
            ..Self::from_raw(nvmlConfComputeSystemState_t { environment, ccFeature, devToolsMode })
        }
    }
    |raw: nvmlSystemConfComputeSettings_v2_t| -> ConfidentialSettings {
        let nvmlSystemConfComputeSettings_v2_t { environment, ccFeature, devToolsMode, .. } = raw;
        Self {
            multi_gpu_mode: Some(raw.multiGpuMode.into()),
            tdisp_state: Some(raw.tdispState.into()),
            ..Self::from_raw(nvmlConfComputeSystemState_t { environment, ccFeature, devToolsMode })
        }
    }
}

enums! {
    /// A CPU's technology for confidential virtual machines.
    pub enum CpuCapability: u32 {
        None = NVML_CC_SYSTEM_CPU_CAPS_NONE "none",
        AmdSev = NVML_CC_SYSTEM_CPU_CAPS_AMD_SEV "AMD SEV",
        IntelTdx = NVML_CC_SYSTEM_CPU_CAPS_INTEL_TDX "Intel TDX",
        AmdSevSnp = NVML_CC_SYSTEM_CPU_CAPS_AMD_SEV_SNP "AMD SEV-SNP",
        AmdSnpVtom = NVML_CC_SYSTEM_CPU_CAPS_AMD_SNP_VTOM "AMD SNP vTOM",
        ArmCca = NVML_CC_SYSTEM_CPU_CAPS_ARM_CCA "Arm CCA",
        IntelTdxConnect = NVML_CC_SYSTEM_CPU_CAPS_INTEL_TDX_CONNECT "Intel TDX Connect",
        AmdSevTio = NVML_CC_SYSTEM_CPU_CAPS_AMD_SEV_TIO "AMD SEV-TIO",
    }

    /// What the GPUs are able to protect.
    pub enum GpuCapability: u32 {
        NotCapable = NVML_CC_SYSTEM_GPUS_CC_NOT_CAPABLE "nothing",
        Capable = NVML_CC_SYSTEM_GPUS_CC_CAPABLE "a virtual machine",
        BareMetal = NVML_CC_SYSTEM_GPUS_CC_BMSAI_CAPABLE "bare metal",
    }

    /// Whether the protection is real.
    pub enum Environment: u32 {
        Unavailable = NVML_CC_SYSTEM_ENVIRONMENT_UNAVAILABLE "unavailable",
        Simulation = NVML_CC_SYSTEM_ENVIRONMENT_SIM "simulation",
        Production = NVML_CC_SYSTEM_ENVIRONMENT_PROD "production",
    }

    /// Whether confidential computing is on.
    pub enum Feature: u32 {
        Disabled = NVML_CC_SYSTEM_FEATURE_DISABLED "off",
        Enabled = NVML_CC_SYSTEM_FEATURE_ENABLED "on",
        BareMetal = NVML_CC_SYSTEM_FEATURE_BMSAI_ENABLED "on, for bare metal",
    }

    /// How traffic between GPUs is protected.
    pub enum MultiGpuMode: u32 {
        None = NVML_CC_SYSTEM_MULTIGPU_NONE "not at all",
        ProtectedPcie = NVML_CC_SYSTEM_MULTIGPU_PROTECTED_PCIE "protected PCIe",
        EncryptedNvLink = NVML_CC_SYSTEM_MULTIGPU_NVLE "encrypted NVLink",
    }

    /// The state of PCIe's protocol for trusted devices.
    pub enum TdispState: u32 {
        Disabled = NVML_CC_SYSTEM_TDISP_STATE_DISABLED "not in use",
        NotReady = NVML_CC_SYSTEM_TDISP_STATE_NOT_READY "unlocked",
        Ready = NVML_CC_SYSTEM_TDISP_STATE_READY "secured",
    }
}
