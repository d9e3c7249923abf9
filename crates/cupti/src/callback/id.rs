//! Callback ids. Each has a type of its own, so that it cannot be paired with the wrong domain.

use std::fmt;

use cupti_sys::*;
use nvkit_core::open_enum;

open_enum! {
    /// A group of callbacks (`CUpti_CallbackDomain`).
    pub enum Domain {
        DriverApi = CUPTI_CB_DOMAIN_DRIVER_API "driver API",
        RuntimeApi = CUPTI_CB_DOMAIN_RUNTIME_API "runtime API",
        Resource = CUPTI_CB_DOMAIN_RESOURCE "resource",
        Synchronize = CUPTI_CB_DOMAIN_SYNCHRONIZE "synchronize",
        /// These arrive only if `NVTX_INJECTION64_PATH` named this libcupti before the program's
        /// first NVTX call.
        Nvtx = CUPTI_CB_DOMAIN_NVTX "NVTX",
        /// From CUPTI 12.2.
        State = CUPTI_CB_DOMAIN_STATE "state",
    }
}

open_enum! {
    /// A step in the life of a CUDA object.
    pub enum ResourceCallback {
        ContextCreated = CUPTI_CBID_RESOURCE_CONTEXT_CREATED "context created",
        ContextDestroyStarting = CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING
            "context about to be destroyed",
        StreamCreated = CUPTI_CBID_RESOURCE_STREAM_CREATED "stream created",
        StreamDestroyStarting = CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING
            "stream about to be destroyed",
        CuInitFinished = CUPTI_CBID_RESOURCE_CU_INIT_FINISHED "cuInit finished",
        ModuleLoaded = CUPTI_CBID_RESOURCE_MODULE_LOADED "module loaded",
        ModuleUnloadStarting = CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING
            "module about to be unloaded",
        ModuleProfiled = CUPTI_CBID_RESOURCE_MODULE_PROFILED "module profiled",
        GraphCreated = CUPTI_CBID_RESOURCE_GRAPH_CREATED "graph created",
        GraphDestroyStarting = CUPTI_CBID_RESOURCE_GRAPH_DESTROY_STARTING
            "graph about to be destroyed",
        GraphCloned = CUPTI_CBID_RESOURCE_GRAPH_CLONED "graph cloned",
        GraphNodeCreateStarting = CUPTI_CBID_RESOURCE_GRAPHNODE_CREATE_STARTING
            "graph node about to be created",
        GraphNodeCreated = CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED "graph node created",
        GraphNodeDestroyStarting = CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING
            "graph node about to be destroyed",
        GraphNodeDependencyCreated = CUPTI_CBID_RESOURCE_GRAPHNODE_DEPENDENCY_CREATED
            "graph node dependency created",
        GraphNodeDependencyDestroyStarting
            = CUPTI_CBID_RESOURCE_GRAPHNODE_DEPENDENCY_DESTROY_STARTING
            "graph node dependency about to be destroyed",
        GraphExecCreateStarting = CUPTI_CBID_RESOURCE_GRAPHEXEC_CREATE_STARTING
            "executable graph about to be created",
        GraphExecCreated = CUPTI_CBID_RESOURCE_GRAPHEXEC_CREATED "executable graph created",
        GraphExecDestroyStarting = CUPTI_CBID_RESOURCE_GRAPHEXEC_DESTROY_STARTING
            "executable graph about to be destroyed",
        GraphNodeCloned = CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED "graph node cloned",
        StreamAttributeChanged = CUPTI_CBID_RESOURCE_STREAM_ATTRIBUTE_CHANGED
            "stream attribute changed",
        GraphNodeUpdated = CUPTI_CBID_RESOURCE_GRAPH_NODE_UPDATED "graph node updated",
        GraphNodeSetParams = CUPTI_CBID_RESOURCE_GRAPH_NODE_SET_PARAMS "graph node parameters set",
        LogicalEndpointCreated = CUPTI_CBID_RESOURCE_LOGICAL_ENDPOINT_CREATED
            "logical endpoint created",
        LogicalEndpointDestroyed = CUPTI_CBID_RESOURCE_LOGICAL_ENDPOINT_DESTROYED
            "logical endpoint destroyed",
    }
}

open_enum! {
    /// A wait that has ended.
    pub enum SynchronizeCallback {
        StreamSynchronized = CUPTI_CBID_SYNCHRONIZE_STREAM_SYNCHRONIZED "stream synchronized",
        ContextSynchronized = CUPTI_CBID_SYNCHRONIZE_CONTEXT_SYNCHRONIZED "context synchronized",
    }
}

open_enum! {
    /// How serious a problem of CUPTI's own is.
    pub enum StateCallback {
        /// CUPTI shuts itself down, and every subscription ends.
        FatalError = CUPTI_CBID_STATE_FATAL_ERROR "fatal error",
        Error = CUPTI_CBID_STATE_ERROR "error",
        Warning = CUPTI_CBID_STATE_WARNING "warning",
    }
}

/// A function of the CUDA driver API.
///
/// The constants carry the C names, suffixes included: `cuMemAlloc` and `cuMemAlloc_v2` are
/// different functions to CUPTI, and today's programs call the second.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct DriverCallback(pub(crate) u32);

/// A function of the CUDA runtime API. Each name ends in the release that introduced it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct RuntimeCallback(pub(crate) u32);

/// A function of NVTX.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct NvtxCallback(pub(crate) u32);

/// Gives one of the three types above its constants. The generated files call this.
macro_rules! functions {
    ($ty:ident; $(const $name:ident = $c:ident;)+) => {
        #[allow(non_upper_case_globals)]
        impl crate::$ty {
            $(
                #[doc = concat!("`", stringify!($c), "`")]
                pub const $name: Self = Self(cupti_sys::$c.0);
            )+

            /// The name of the constant that has this value.
            pub const fn name(self) -> Option<&'static str> {
                match self {
                    $(Self::$name => Some(stringify!($name)),)+
                    _ => None,
                }
            }
        }

        impl From<u32> for crate::$ty {
            fn from(number: u32) -> Self {
                Self(number)
            }
        }

        impl From<crate::$ty> for u32 {
            fn from(id: crate::$ty) -> Self {
                id.0
            }
        }

        impl std::fmt::Debug for crate::$ty {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self.name() {
                    Some(name) => f.write_str(name),
                    None => f.debug_tuple(stringify!($ty)).field(&self.0).finish(),
                }
            }
        }
    };
}
pub(crate) use functions;

macro_rules! callback_id {
    ($($domain:ident($ty:ident) $name:ident,)+) => {
        /// One callback of any domain. Each domain's own id type converts into it.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
        #[non_exhaustive]
        pub enum CallbackId {
            $(
                #[doc = concat!("A callback in [`Domain::", stringify!($domain), "`].")]
                $domain($ty),
            )+
            /// A callback in a domain that is newer than this crate.
            #[non_exhaustive]
            Unrecognized {
                /// The domain's number.
                domain: u32,
                /// The callback's number within it.
                number: u32,
            },
        }

        impl CallbackId {
            /// The callback that CUPTI knows as `number` in `domain`.
            #[inline]
            pub fn new(domain: Domain, number: u32) -> Self {
                match domain {
                    $(Domain::$domain => Self::$domain(number.into()),)+
                    Domain::Unrecognized(domain) => Self::Unrecognized { domain, number },
                }
            }

            /// The domain that this callback is in.
            #[inline]
            pub fn domain(self) -> Domain {
                match self {
                    $(Self::$domain(_) => Domain::$domain,)+
                    Self::Unrecognized { domain, .. } => domain.into(),
                }
            }

            /// Its number within the domain.
            #[inline]
            pub fn number(self) -> u32 {
                match self {
                    $(Self::$domain(id) => id.into(),)+
                    Self::Unrecognized { number, .. } => number,
                }
            }

            /// Its C name, if this crate knows it. [`Cupti::callback_name`] also asks the library.
            ///
            /// [`Cupti::callback_name`]: crate::Cupti::callback_name
            pub fn name(self) -> Option<&'static str> {
                match self {
                    $(Self::$domain(id) => id.$name(),)+
                    Self::Unrecognized { .. } => None,
                }
            }
        }

        $(impl From<$ty> for CallbackId {
            #[inline]
            fn from(id: $ty) -> Self {
                Self::$domain(id)
            }
        })+
    };
}

callback_id! {
    DriverApi(DriverCallback) name,
    RuntimeApi(RuntimeCallback) name,
    Resource(ResourceCallback) c_name,
    Synchronize(SynchronizeCallback) c_name,
    Nvtx(NvtxCallback) name,
    State(StateCallback) c_name,
}

impl CallbackId {
    #[inline]
    pub(crate) fn to_sys(self) -> (CUpti_CallbackDomain, CUpti_CallbackId) {
        (self.domain().to_sys(), self.number())
    }
}

impl Domain {
    #[inline]
    pub(crate) fn to_sys(self) -> CUpti_CallbackDomain {
        CUpti_CallbackDomain(self.into())
    }
}

impl fmt::Display for CallbackId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.pad(name),
            None => f.pad(&format!("{} callback {}", self.domain(), self.number())),
        }
    }
}
