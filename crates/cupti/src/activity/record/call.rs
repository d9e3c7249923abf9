//! Time spent on the CPU: in CUDA's functions, in its compiler, and in CUPTI.

use std::mem::offset_of;

use cupti_sys::*;
use nvkit_core::open_enum;

use super::view::{field, named, nonzero, records};
use super::{ChannelKind, Object};
use crate::activity::Kind;
use crate::{CallbackId, DriverCallback, RuntimeCallback, release};

records! {
    /// One call of a function of the driver or the runtime.
    pub struct Call: CUpti_ActivityAPI = CUPTI_ACTIVITY_KIND_DRIVER {
        with span process_id thread_id;
        also function;
        /// The number that it shares with the work that it caused.
        fn correlation_id() -> u32 = correlationId;
        /// Its `CUresult` or `cudaError_t`, in which zero is success.
        fn return_status() -> u32 = returnValue;
    }

    /// A call was made under a [`Correlation`](crate::activity::Correlation).
    pub struct ExternalCorrelation: CUpti_ActivityExternalCorrelation
        = CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION
    {
        with correlation_id;
        /// Whose id it is.
        fn external_kind() -> ExternalKind = externalKind => named;
        /// The id.
        fn external_id() -> u64 = externalId;
    }

    /// Time that CUPTI or the driver took for itself.
    pub struct Overhead: CUpti_ActivityOverhead3 = CUPTI_ACTIVITY_KIND_OVERHEAD {
        with span;
        also object full_command_buffer;
        /// What it went on.
        fn cause() -> OverheadCause = overheadKind => named;
        /// The number of the call that it was part of, if any.
        fn correlation_id() -> Option<u32> = correlationId since "12.3" => nonzero;
    }

    /// The driver compiled code, or used its cache of compiled code.
    pub struct Jit: CUpti_ActivityJit2 = CUPTI_ACTIVITY_KIND_JIT {
        with span device_id;
        /// Which of those.
        fn operation() -> JitOperation = jitOperationType => named;
        /// From what to what.
        fn stage() -> JitStage = jitEntryType => named;
        /// The number of the call that it was part of, if any.
        fn correlation_id() -> Option<u32> = correlationId => nonzero;
        /// The number that a compilation shares with its loads and stores.
        fn compilation_id() -> u64 = jitOperationCorrelationId;
        /// The bytes in the cache.
        fn cache_size() -> u64 = cacheSize;
        /// Where the cache is.
        fn cache_path() -> Option<&'a str> = cachePath;
        /// The process.
        fn process_id() -> Option<u32> = processId since "12.4" => Some;
        /// The thread.
        fn thread_id() -> Option<u32> = threadId since "12.4" => Some;
    }
}

impl Call<'_> {
    /// The function. An [internal launch](Kind::InternalLaunch) has none.
    #[inline]
    pub fn function(&self) -> Option<CallbackId> {
        let number = field!(self.0, CUpti_ActivityAPI.cbid);
        match self.0.kind() {
            Kind::DriverCall => Some(DriverCallback(number).into()),
            Kind::RuntimeCall => Some(RuntimeCallback(number).into()),
            _ => None,
        }
    }
}

impl Overhead<'_> {
    /// The thread or other object that bore it.
    pub fn object(&self) -> Option<Object> {
        Object::read(self.0, offset_of!(CUpti_ActivityOverhead3, objectKind))
    }

    /// The buffer that was [full](OverheadCause::CommandBufferFull), if the driver says.
    pub fn full_command_buffer(&self) -> Option<CommandBuffer> {
        type Raw = CUpti_ActivityOverheadCommandBufferFullData;
        let data = self
            .0
            .blob(offset_of!(CUpti_ActivityOverhead3, overheadData))?;
        let is_there = self.0.is_from(const { release::version("12.4") }) && data.word(0) != 0;
        is_there.then(|| CommandBuffer {
            bytes: field!(data, Raw.commandBufferLength),
            channel_id: field!(data, Raw.channelID),
            channel_kind: named(field!(data, Raw.channelType)),
        })
    }
}

/// A buffer of commands for the GPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct CommandBuffer {
    /// Its size.
    pub bytes: u64,
    /// Its channel.
    pub channel_id: u32,
    /// What that channel is for.
    pub channel_kind: ChannelKind,
}

open_enum! {
    /// What overhead went on.
    pub enum OverheadCause {
        Unknown = CUPTI_ACTIVITY_OVERHEAD_UNKNOWN "unknown",
        Compiler = CUPTI_ACTIVITY_OVERHEAD_DRIVER_COMPILER "compiling",
        BufferFlush = CUPTI_ACTIVITY_OVERHEAD_CUPTI_BUFFER_FLUSH "flushing activity buffers",
        Instrumentation = CUPTI_ACTIVITY_OVERHEAD_CUPTI_INSTRUMENTATION "instrumenting",
        Resource = CUPTI_ACTIVITY_OVERHEAD_CUPTI_RESOURCE "CUPTI's resources",
        ModuleLoading = CUPTI_ACTIVITY_OVERHEAD_RUNTIME_TRIGGERED_MODULE_LOADING "loading a module",
        FunctionLoading = CUPTI_ACTIVITY_OVERHEAD_LAZY_FUNCTION_LOADING "loading a function",
        CommandBufferFull = CUPTI_ACTIVITY_OVERHEAD_COMMAND_BUFFER_FULL
            "waiting for a command buffer",
        BufferRequest = CUPTI_ACTIVITY_OVERHEAD_ACTIVITY_BUFFER_REQUEST
            "waiting for an activity buffer",
        UnifiedMemorySetup = CUPTI_ACTIVITY_OVERHEAD_UVM_ACTIVITY_INIT
            "setting up unified memory tracing",
    }
}

open_enum! {
    /// What the driver's compiler did.
    pub enum JitOperation {
        Unknown = CUPTI_ACTIVITY_JIT_OPERATION_INVALID "unknown",
        CacheLoad = CUPTI_ACTIVITY_JIT_OPERATION_CACHE_LOAD "cache load",
        CacheStore = CUPTI_ACTIVITY_JIT_OPERATION_CACHE_STORE "cache store",
        Compile = CUPTI_ACTIVITY_JIT_OPERATION_COMPILE "compile",
    }
}

open_enum! {
    /// A stage of the driver's compiler.
    pub enum JitStage {
        Unknown = CUPTI_ACTIVITY_JIT_ENTRY_INVALID "unknown",
        PtxToCubin = CUPTI_ACTIVITY_JIT_ENTRY_PTX_TO_CUBIN "PTX to cubin",
        NvvmToPtx = CUPTI_ACTIVITY_JIT_ENTRY_NVVM_IR_TO_PTX "NVVM IR to PTX",
    }
}

open_enum! {
    /// Whose id an external correlation holds. Each has a stack of its own on every thread.
    pub enum ExternalKind {
        Unknown = CUPTI_EXTERNAL_CORRELATION_KIND_UNKNOWN "unknown",
        OpenAcc = CUPTI_EXTERNAL_CORRELATION_KIND_OPENACC "OpenACC",
        Custom0 = CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM0 "custom 0",
        Custom1 = CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM1 "custom 1",
        Custom2 = CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM2 "custom 2",
    }
}
