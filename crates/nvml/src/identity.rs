//! What a GPU is.

use nvml_sys::*;

use crate::Device;
use crate::convert::enums;
use crate::methods::methods;

methods! {
    // SAFETY: each row's shape is the buffer protocol that nvml.h documents for its function.
    unsafe impl Device {
        /// The index that [`Nvml::device_by_index`](crate::Nvml::device_by_index) takes.
        fn index() -> u32 = get nvmlDeviceGetIndex;
        /// The product name, such as "NVIDIA H200".
        fn name() -> String = text nvmlDeviceGetName;
        /// The product line.
        fn brand() -> Brand = get nvmlDeviceGetBrand;
        /// The identifier that stays with this GPU for life: "GPU-" and a UUID.
        fn uuid() -> String = text nvmlDeviceGetUUID;
        /// The serial number on the board's label.
        fn serial() -> String = text nvmlDeviceGetSerial;
        /// A number that GPUs on one board share. It can change with a reboot.
        fn board_id() -> u32 = get nvmlDeviceGetBoardId;
        /// The N of this GPU's `/dev/nvidiaN`. Linux only.
        fn minor_number() -> u32 = get nvmlDeviceGetMinorNumber;
        /// The version of the board's firmware.
        fn vbios_version() -> String = text nvmlDeviceGetVbiosVersion;
    }
}

enums! {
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
