//! The settings of activity tracing.

use std::fmt;
use std::marker::PhantomData;

use cupti_sys::*;
use nvkit_core::call;

use crate::Result;

/// A setting whose value is a `T`, for [`Options::attribute`](super::Options::attribute).
///
/// A session sets these before it enables anything, and puts the old values back when it stops.
#[derive(Clone, Copy)]
pub struct Attribute<T>(pub(super) Setting, PhantomData<T>);

/// The types that attributes have.
pub trait AttributeValue: Copy + sealed::Bits {}

impl AttributeValue for bool {}
impl AttributeValue for usize {}

mod sealed {
    pub trait Bits {
        fn to_bits(self) -> u64;
        fn from_bits(bits: u64) -> Self;
    }

    impl Bits for bool {
        fn to_bits(self) -> u64 {
            self.into()
        }
        fn from_bits(bits: u64) -> Self {
            bits != 0
        }
    }

    impl Bits for usize {
        fn to_bits(self) -> u64 {
            self as u64
        }
        fn from_bits(bits: u64) -> Self {
            bits as Self
        }
    }
}

/// An attribute without its type.
#[derive(Clone, Copy)]
pub(super) struct Setting {
    pub(super) name: &'static str,
    pub(super) id: CUpti_ActivityAttribute,
    pub(super) size: usize,
    /// How a session that is not shared sets it, where that is not as an attribute.
    pub(super) switch: Option<Switch>,
}

#[derive(Clone, Copy)]
pub(super) struct Switch {
    pub(super) set: fn(&Api, u8) -> Result<()>,
    /// There is no function that reads it.
    pub(super) default: bool,
}

macro_rules! setting {
    ($id:ident, $raw:ty) => {
        setting!($id, $raw, None)
    };
    ($id:ident, $raw:ty, $default:literal, |$on:ident| $function:ident($argument:expr)) => {
        setting!(
            $id,
            $raw,
            Some(Switch {
                // SAFETY: the function takes one integer, and checks it.
                set: |api, $on| unsafe { call!(api, $function($argument)) },
                default: $default,
            })
        )
    };
    ($id:ident, $raw:ty, $switch:expr) => {
        Setting {
            name: stringify!($id),
            id: $id,
            size: size_of::<$raw>(),
            switch: $switch,
        }
    };
}

impl Setting {
    pub(super) const ZEROED_BUFFERS: Self =
        setting!(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, u8);
    pub(super) const SELECTED_FIELDS: Self = setting!(CUPTI_ACTIVITY_ATTR_USER_DEFINED_RECORDS, u8);
    pub(super) const CLOCK: Self = setting!(CUPTI_ACTIVITY_ATTR_TIMESTAMP_CALLBACK, usize);

    /// Whether a session leaves it as it has set it. CUPTI does not define what becomes of a thread
    /// that writes a record while the kind of its buffer changes.
    pub(super) fn is_kept(self) -> bool {
        self.id == CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER
    }

    /// Whether CUPTI keeps it for the life of the process, or of all its subscribers.
    pub(super) fn is_lasting(self) -> bool {
        matches!(
            self.id,
            CUPTI_ACTIVITY_ATTR_ENABLE_HES
                | CUPTI_ACTIVITY_ATTR_ENABLE_MULTI_SUBSCRIBER_GRAPH_TRACE
        )
    }
}

macro_rules! attributes {
    ($ty:ty { $($(#[$meta:meta])* const $name:ident = ($($setting:tt)+);)+ }) => {
        impl Attribute<$ty> {
            $($(#[$meta])* pub const $name: Self = Self(setting!($($setting)+), PhantomData);)+
        }
    };
}

attributes! {
    usize {
        /// The bytes in each of the GPU-side buffers that hold the times of kernels, copies and
        /// sets. It applies to contexts made later.
        const DEVICE_BUFFER_SIZE = (CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_SIZE, usize);
        /// The most such buffers that a context may have. Beyond that, records lack their times.
        const DEVICE_BUFFER_LIMIT = (CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT, usize);
        /// How many of them a new context gets at once.
        const DEVICE_BUFFERS_PREALLOCATED =
            (CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_PRE_ALLOCATE_VALUE, usize);
        /// The bytes of the GPU-side buffer for nested kernels.
        const NESTED_KERNEL_BUFFER_SIZE = (CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_SIZE_CDP, usize);
        /// The bytes of the GPU-side buffer for graphs that the GPU launches. From CUPTI 13.0.
        const DEVICE_GRAPH_BUFFER_SIZE =
            (CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_SIZE_DEVICE_GRAPHS, usize);
        /// The megabytes of pinned memory that each context gets for
        /// [`HARDWARE_TRACE`](Attribute::HARDWARE_TRACE).
        const HARDWARE_TRACE_BUFFER_MEGABYTES = (CUPTI_ACTIVITY_ATTR_HES_BUFFER_SIZE, usize);
    }
}

attributes! {
    bool {
        /// Puts the GPU-side buffers in pinned host memory.
        const PINNED_DEVICE_BUFFERS = (CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED, u8);
        /// Gives each thread a buffer of its own, so that threads do not wait for each other.
        /// From CUPTI 12.3, and on by default from 13.0. It is not put back when the session stops,
        /// since other threads may still be writing records.
        const PER_THREAD_BUFFERS = (CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER, u8);
        /// Records the system's thread ids, in place of the low half of `pthread_self`.
        #[doc(alias = "cuptiSetThreadIdType", alias = "cuptiGetThreadIdType")]
        const SYSTEM_THREAD_IDS = (
            CUPTI_ACTIVITY_ATTR_THREAD_ID_TYPE, u32, false,
            |on| cuptiSetThreadIdType(match on {
                0 => CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT,
                _ => CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM,
            })
        );
        /// Records when each kernel was queued and submitted.
        #[doc(alias = "cuptiActivityEnableLatencyTimestamps")]
        const LATENCY_TIMESTAMPS = (
            CUPTI_ACTIVITY_ATTR_ENABLE_KERNEL_LATENCY_TIMESTAMPS, u8, false,
            |on| cuptiActivityEnableLatencyTimestamps(on)
        );
        /// Records each kernel's access policy window.
        #[doc(alias = "cuptiActivityEnableLaunchAttributes")]
        const LAUNCH_ATTRIBUTES = (
            CUPTI_ACTIVITY_ATTR_ENABLE_KERNEL_LAUNCH_ATTRIBUTES, u8, false,
            |on| cuptiActivityEnableLaunchAttributes(on)
        );
        /// Records graphs that the GPU launches. Set it before CUDA starts.
        #[doc(alias = "cuptiActivityEnableDeviceGraph")]
        const DEVICE_GRAPHS = (
            CUPTI_ACTIVITY_ATTR_ENABLE_DEVICE_GRAPH_TRACE, u8, false,
            |on| cuptiActivityEnableDeviceGraph(on)
        );
        /// Has the hardware time kernels, on Blackwell and later. Set it before there is a
        /// context. It stays on for the life of the process.
        #[doc(alias = "cuptiActivityEnableHWTrace")]
        const HARDWARE_TRACE = (
            CUPTI_ACTIVITY_ATTR_ENABLE_HES, u8, false, |on| cuptiActivityEnableHWTrace(on)
        );
        /// Records which library made each allocation.
        #[doc(alias = "cuptiActivityEnableAllocationSource")]
        const ALLOCATION_SOURCE = (
            CUPTI_ACTIVITY_ATTR_ENABLE_ALLOCATION_SOURCE_TRACKING, u8, false,
            |on| cuptiActivityEnableAllocationSource(on)
        );
        /// Records the queries of streams and events that were not ready, too. On by default.
        #[doc(alias = "cuptiActivityEnableAllSyncRecords")]
        const UNREADY_QUERIES = (
            CUPTI_ACTIVITY_ATTR_ENABLE_ALL_SYNC_RECORDS, u8, true,
            |on| cuptiActivityEnableAllSyncRecords(on)
        );
        /// Records when the GPU reached each CUDA event.
        #[doc(alias = "cuptiActivityEnableCudaEventDeviceTimestamps")]
        const EVENT_TIMESTAMPS = (
            CUPTI_ACTIVITY_ATTR_ENABLE_CUDA_EVENT_DEVICE_TIMESTAMPS, u8, false,
            |on| cuptiActivityEnableCudaEventDeviceTimestamps(on)
        );
        /// Lets shared sessions enable [`Kind::Graph`](super::Kind::Graph), and takes the records
        /// of a graph's nodes from all of them. The first value set lasts for the process.
        const SHARED_WHOLE_GRAPHS = (CUPTI_ACTIVITY_ATTR_ENABLE_MULTI_SUBSCRIBER_GRAPH_TRACE, u8);
        /// Traces CUDA that runs inside a graphics context.
        const CUDA_IN_GRAPHICS = (CUPTI_ACTIVITY_ATTR_ENABLE_CIG_MODE, u8);
    }
}

impl<T> fmt::Debug for Attribute<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
