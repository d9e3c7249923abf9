//! CUPTI's status codes.

use cupti_sys::*;
use nvkit_core::error::StatusCode;

nvkit_core::open_enum! {
    /// What a CUPTI function returned (`CUptiResult`).
    ///
    /// Its name and `Display` text need no library. For NVIDIA's own words, see
    /// [`Cupti::error_message`](crate::Cupti::error_message).
    pub enum Status {
        Success = CUPTI_SUCCESS "success",
        InvalidParameter = CUPTI_ERROR_INVALID_PARAMETER
            "CUPTI refused an argument, perhaps an id that is newer than this release",
        InvalidDevice = CUPTI_ERROR_INVALID_DEVICE "there is no such CUDA device",
        InvalidContext = CUPTI_ERROR_INVALID_CONTEXT "the CUDA context is missing or destroyed",
        InvalidEventDomainId = CUPTI_ERROR_INVALID_EVENT_DOMAIN_ID "there is no such event domain",
        InvalidEventId = CUPTI_ERROR_INVALID_EVENT_ID "no event has that id",
        InvalidEventName = CUPTI_ERROR_INVALID_EVENT_NAME "no event has that name",
        InvalidOperation = CUPTI_ERROR_INVALID_OPERATION
            "the call is out of order, or something that it needs has not been set up",
        OutOfMemory = CUPTI_ERROR_OUT_OF_MEMORY "CUPTI ran out of host or device memory",
        Hardware = CUPTI_ERROR_HARDWARE "the GPU's counter hardware reported a fault",
        ParameterSizeNotSufficient = CUPTI_ERROR_PARAMETER_SIZE_NOT_SUFFICIENT
            "the answer does not fit the buffer",
        ApiNotImplemented = CUPTI_ERROR_API_NOT_IMPLEMENTED
            "this release has the function's name but not its code",
        MaxLimitReached = CUPTI_ERROR_MAX_LIMIT_REACHED
            "there is no more to read, or no room for more",
        NotReady = CUPTI_ERROR_NOT_READY "the result is not there yet; try again later",
        NotCompatible = CUPTI_ERROR_NOT_COMPATIBLE
            "the request conflicts with what is already enabled",
        NotInitialized = CUPTI_ERROR_NOT_INITIALIZED
            "CUPTI cannot reach the CUDA driver, or cannot load its libnvperf libraries",
        InvalidMetricId = CUPTI_ERROR_INVALID_METRIC_ID "no metric has that id",
        InvalidMetricName = CUPTI_ERROR_INVALID_METRIC_NAME "no metric has that name",
        QueueEmpty = CUPTI_ERROR_QUEUE_EMPTY "nothing is queued",
        InvalidHandle = CUPTI_ERROR_INVALID_HANDLE "the handle is unknown or out of date",
        InvalidStream = CUPTI_ERROR_INVALID_STREAM "the CUDA stream is missing or destroyed",
        InvalidKind = CUPTI_ERROR_INVALID_KIND "this release does not have that kind of activity",
        InvalidEventValue = CUPTI_ERROR_INVALID_EVENT_VALUE "an event's count is unusable",
        Disabled = CUPTI_ERROR_DISABLED "another profiler has switched CUPTI off; run without it",
        InvalidModule = CUPTI_ERROR_INVALID_MODULE "the CUDA module is missing or unloaded",
        InvalidMetricValue = CUPTI_ERROR_INVALID_METRIC_VALUE "a metric's value is unusable",
        HardwareBusy = CUPTI_ERROR_HARDWARE_BUSY
            "another program holds the GPU's counters; stop it, or pause DCGM's profiling",
        NotSupported = CUPTI_ERROR_NOT_SUPPORTED "this device or system lacks the feature",
        UmProfilingNotSupported = CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED
            "this system cannot profile unified memory",
        UmProfilingNotSupportedOnDevice = CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED_ON_DEVICE
            "this GPU cannot profile unified memory",
        UmProfilingNotSupportedOnNonP2pDevices
            = CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED_ON_NON_P2P_DEVICES
            "profiling unified memory needs peer access between all visible GPUs",
        UmProfilingNotSupportedWithMps = CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED_WITH_MPS
            "unified memory cannot be profiled under MPS",
        CdpTracingNotSupported = CUPTI_ERROR_CDP_TRACING_NOT_SUPPORTED
            "this GPU cannot trace dynamic parallelism",
        VirtualizedDeviceNotSupported = CUPTI_ERROR_VIRTUALIZED_DEVICE_NOT_SUPPORTED
            "this virtual GPU cannot be profiled",
        CudaCompilerNotCompatible = CUPTI_ERROR_CUDA_COMPILER_NOT_COMPATIBLE
            "code from nvcc before 9.0 may be measured wrongly; rebuild it",
        InsufficientPrivileges = CUPTI_ERROR_INSUFFICIENT_PRIVILEGES
            "only administrators may read counters here. Run as root (in a container, with \
             CAP_SYS_ADMIN), or have an administrator put `options nvidia \
             NVreg_RestrictProfilingToAdminUsers=0` in /etc/modprobe.d and reboot",
        OldProfilerApiInitialized = CUPTI_ERROR_OLD_PROFILER_API_INITIALIZED
            "the legacy event or metric API is in use, which shuts out the newer profiler",
        OpenaccUndefinedRoutine = CUPTI_ERROR_OPENACC_UNDEFINED_ROUTINE
            "an OpenACC routine is missing; link the OpenACC runtime dynamically",
        LegacyProfilerNotSupported = CUPTI_ERROR_LEGACY_PROFILER_NOT_SUPPORTED
            "that older profiling API is gone from this release or this GPU",
        MultipleSubscribersNotSupported = CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED
            "another profiler or debugger is attached; run without it",
        VirtualizedDeviceInsufficientPrivileges
            = CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES
            "the hypervisor forbids profiling; ask its administrator",
        ConfidentialComputingNotSupported = CUPTI_ERROR_CONFIDENTIAL_COMPUTING_NOT_SUPPORTED
            "confidential computing is on, which rules out tracing",
        CmpDeviceNotSupported = CUPTI_ERROR_CMP_DEVICE_NOT_SUPPORTED
            "mining GPUs cannot be profiled",
        MigDeviceNotSupported = CUPTI_ERROR_MIG_DEVICE_NOT_SUPPORTED
            "this cannot be measured on a MIG instance",
        SliDeviceNotSupported = CUPTI_ERROR_SLI_DEVICE_NOT_SUPPORTED
            "this cannot be measured with SLI on",
        WslDeviceNotSupported = CUPTI_ERROR_WSL_DEVICE_NOT_SUPPORTED
            "this cannot be measured under WSL",
        InvalidChipName = CUPTI_ERROR_INVALID_CHIP_NAME "this release knows no chip of that name",
        HesTraceNotSupportedOnMps = CUPTI_ERROR_HES_TRACE_NOT_SUPPORTED_ON_MPS
            "hardware event tracing does not work under MPS",
        Unknown = CUPTI_ERROR_UNKNOWN
            "CUPTI failed and gave no reason; check that the driver is new enough for it",
    }
}

impl std::error::Error for Status {}

impl StatusCode for Status {
    fn c_name(self) -> Option<&'static str> {
        Self::c_name(self)
    }
}
