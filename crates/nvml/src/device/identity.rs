//! What a GPU is.

use crate::ComputeCapability;
use crate::prelude::*;

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    /// # Identity
    ///
    /// These say what a GPU is, and few change while a program runs. What a board was not given,
    /// such as a consumer card's serial number, is [unsupported](Error::is_unsupported).
    ///
    /// ```
    /// use nvml::OptionalExt;
    ///
    /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
    /// println!("{}, {}", gpu.architecture()?, gpu.cuda_compute_capability()?); // Hopper, 9.0
    /// println!("serial number {:?}", gpu.serial().optional()?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    unsafe impl Device {
        /// The index that [`Nvml::device_by_index`] takes, or a MIG device's within its parent.
        fn index(&self) -> u32 = get nvmlDeviceGetIndex(self);
        /// The product name.
        ///
        /// ```
        /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
        /// println!("{}", gpu.name()?); // NVIDIA H100 80GB HBM3
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// [`Status::GpuLost`] if the GPU has left the bus.
        fn name(&self) -> String = text nvmlDeviceGetName(self);
        /// The product line.
        fn brand(&self) -> Brand = get nvmlDeviceGetBrand(self);
        /// The generation of the chip.
        fn architecture(&self) -> Architecture = get nvmlDeviceGetArchitecture(self);
        /// The version that CUDA code must be compiled for.
        fn cuda_compute_capability(&self) -> ComputeCapability
            = pair nvmlDeviceGetCudaComputeCapability(self);
        /// The number of CUDA cores.
        fn num_cores(&self) -> u32 = get nvmlDeviceGetNumGpuCores(self);
        /// Optional features that the GPU has.
        fn capabilities(&self) -> DeviceCapabilities = get nvmlDeviceGetCapabilities(self).capMask;
        /// The identifier that stays with this device for life: "GPU-" or "MIG-", and a UUID.
        ///
        /// ```
        /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
        /// let mut job = std::process::Command::new("python");
        /// job.env("CUDA_VISIBLE_DEVICES", gpu.uuid()?);
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        ///
        /// # Errors
        ///
        /// [`Status::GpuLost`] if the GPU has left the bus. So read it once, and keep it.
        fn uuid(&self) -> String = text nvmlDeviceGetUUID(self);
        /// The number that is fused into the chip, which NVIDIA calls its PDI.
        fn per_device_identifier(&self) -> u64 = get nvmlDeviceGetPdi(self).value;
        /// The serial number on the board's label.
        fn serial(&self) -> String = text nvmlDeviceGetSerial(self);
        /// The board's part number.
        fn board_part_number(&self) -> String = text nvmlDeviceGetBoardPartNumber(self);
        /// A number that GPUs on one board share. It can change with a reboot.
        fn board_id(&self) -> u32 = get nvmlDeviceGetBoardId(self);
        /// Whether the board holds other GPUs too.
        fn is_multi_gpu_board(&self) -> bool = get nvmlDeviceGetMultiGpuBoard(self);
        /// The module's position on its baseboard, or zero if there is no baseboard.
        fn module_id(&self) -> u32 = get nvmlDeviceGetModuleId(self);
        /// Where the GPU sits in its rack.
        fn platform_info(&self) -> PlatformInfo
            = get nvmlDeviceGetPlatformInfo(self)
            or cast nvmlDeviceGetPlatformInfo(self) with nvmlPlatformInfo_v1_t {};
        /// The host name that an administrator has given the GPU.
        fn hostname(&self) -> String = get nvmlDeviceGetHostname_v1(self).value;
        /// The N of this GPU's `/dev/nvidiaN`. Linux only.
        fn minor_number(&self) -> u32 = get nvmlDeviceGetMinorNumber(self);
        /// The GPU's interrupt number.
        fn irq_num(&self) -> u32 = get nvmlDeviceGetIrqNum(self);
    }

    unsafe impl Control<'_, Device> {
        /// Gives the GPU a host name of up to 63 bytes.
        fn set_hostname(&self, hostname: &str) = send nvmlDeviceSetHostname_v1(self.0)
            with nvmlHostname_v1_t { value: to_text_array("host name", hostname)? };
    }
}

records! {
    /// A GPU's place in a rack-scale system.
    pub struct PlatformInfo from raw: nvmlPlatformInfo_v2_t {
        /// The InfiniBand GUID, padded with zeros.
        ib_guid: [u8; 16] = raw.ibGuid,
        /// The serial number of the chassis, padded with zeros.
        chassis_serial_number: [u8; 16] = raw.chassisSerialNumber,
        /// The slot in the chassis, counting those of switches.
        slot_number: u8 = raw.slotNumber,
        /// The tray, counting only compute trays.
        tray_index: u8 = raw.trayIndex,
        /// The node within the slot.
        host_id: u8 = raw.hostId,
        /// The platform's code for what is at the other end of the NVLinks.
        peer_type: u8 = raw.peerType,
        /// The GPU within the node.
        module_id: u8 = raw.moduleId,
    }
}

from_raw! {
    |raw: (i32, i32)| -> ComputeCapability {
        Self::new(raw.0.cast_unsigned(), raw.1.cast_unsigned())
    }
    |raw: nvmlPlatformInfo_v1_t| -> PlatformInfo {
        Self {
            ib_guid: raw.ibGuid,
            chassis_serial_number: raw.rackGuid,
            slot_number: raw.chassisPhysicalSlotNumber,
            tray_index: raw.computeSlotIndex,
            host_id: raw.nodeIndex,
            peer_type: raw.peerType,
            module_id: raw.moduleId,
        }
    }
}

flags! {
    /// Optional features of a GPU.
    pub struct DeviceCapabilities: u32 {
        /// It can use host memory as an extension of its own.
        EXTENDED_GPU_MEMORY = NVML_DEV_CAP_EGM;
    }
}

enums! {
    /// A generation of chips.
    pub enum Architecture: u32 {
        Kepler = NVML_DEVICE_ARCH_KEPLER "Kepler",
        Maxwell = NVML_DEVICE_ARCH_MAXWELL "Maxwell",
        Pascal = NVML_DEVICE_ARCH_PASCAL "Pascal",
        Volta = NVML_DEVICE_ARCH_VOLTA "Volta",
        Turing = NVML_DEVICE_ARCH_TURING "Turing",
        Ampere = NVML_DEVICE_ARCH_AMPERE "Ampere",
        Ada = NVML_DEVICE_ARCH_ADA "Ada",
        Hopper = NVML_DEVICE_ARCH_HOPPER "Hopper",
        Blackwell = NVML_DEVICE_ARCH_BLACKWELL "Blackwell",
        Dla = NVML_DEVICE_ARCH_DLA "DLA",
        Dla2 = NVML_DEVICE_ARCH_DLA2 "DLA2",
        Rubin = NVML_DEVICE_ARCH_RUBIN "Rubin",
        Npu3 = NVML_DEVICE_ARCH_NPU3 "NPU3",
        /// The GPU is newer than the driver's NVML.
        Unknown = NVML_DEVICE_ARCH_UNKNOWN "Unknown",
    }

    /// A product line.
    pub enum Brand: nvmlBrandType_t {
        Unknown = NVML_BRAND_UNKNOWN "Unknown",
        Quadro = NVML_BRAND_QUADRO "Quadro",
        Tesla = NVML_BRAND_TESLA "Tesla",
        Nvs = NVML_BRAND_NVS "NVS",
        Grid = NVML_BRAND_GRID "GRID",
        GeForce = NVML_BRAND_GEFORCE "GeForce",
        Titan = NVML_BRAND_TITAN "Titan",
        VirtualApps = NVML_BRAND_NVIDIA_VAPPS "NVIDIA vApps",
        VirtualPc = NVML_BRAND_NVIDIA_VPC "NVIDIA vPC",
        VirtualComputeServer = NVML_BRAND_NVIDIA_VCS "NVIDIA vCS",
        VirtualWorkstation = NVML_BRAND_NVIDIA_VWS "NVIDIA vWS",
        CloudGaming = NVML_BRAND_NVIDIA_CLOUD_GAMING "NVIDIA Cloud Gaming",
        QuadroRtx = NVML_BRAND_QUADRO_RTX "Quadro RTX",
        NvidiaRtx = NVML_BRAND_NVIDIA_RTX "NVIDIA RTX",
        Nvidia = NVML_BRAND_NVIDIA "NVIDIA",
        GeForceRtx = NVML_BRAND_GEFORCE_RTX "GeForce RTX",
        TitanRtx = NVML_BRAND_TITAN_RTX "Titan RTX",
        Dla = NVML_BRAND_NVIDIA_DLA "NVIDIA DLA",
        VirtualGameDev = NVML_BRAND_NVIDIA_VGAMEDEV "NVIDIA vGameDev",
        Npu = NVML_BRAND_NVIDIA_NPU "NVIDIA NPU",
    }
}
