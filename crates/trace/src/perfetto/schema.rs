//! The part of Perfetto's schema that a trace uses, under Perfetto's names and numbers.

use prost::Message;

use super::note::Note;

#[derive(Clone, PartialEq, Message)]
pub(super) struct TracePacket {
    #[prost(message, optional, boxed, tag = "6")]
    pub(super) clock_snapshot: Option<Box<ClockSnapshot>>,
    #[prost(uint64, optional, tag = "8")]
    pub(super) timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    pub(super) trusted_packet_sequence_id: u32,
    #[prost(message, optional, tag = "11")]
    pub(super) track_event: Option<TrackEvent>,
    #[prost(message, optional, boxed, tag = "12")]
    pub(super) interned_data: Option<Box<InternedData>>,
    #[prost(uint32, tag = "13")]
    pub(super) sequence_flags: u32,
    #[prost(bytes = "vec", tag = "50")]
    pub(super) compressed_packets: Vec<u8>,
    #[prost(message, optional, boxed, tag = "59")]
    pub(super) trace_packet_defaults: Option<Box<TracePacketDefaults>>,
    #[prost(message, optional, boxed, tag = "60")]
    pub(super) track_descriptor: Option<Box<TrackDescriptor>>,
    /// Ours. Perfetto skips the fields that it does not know.
    #[prost(message, optional, boxed, tag = "7700")]
    pub(super) note: Option<Box<Note>>,
    /// Ours too.
    #[prost(bytes = "vec", tag = "7701")]
    pub(super) padding: Vec<u8>,
}

pub(super) const SEQ_INCREMENTAL_STATE_CLEARED: u32 = 1;

pub(super) const BUILTIN_CLOCK_REALTIME: u32 = 1;
pub(super) const BUILTIN_CLOCK_MONOTONIC: u32 = 3;
pub(super) const BUILTIN_CLOCK_MONOTONIC_RAW: u32 = 5;
pub(super) const BUILTIN_CLOCK_BOOTTIME: u32 = 6;

#[derive(Clone, PartialEq, Message)]
pub(super) struct ClockSnapshot {
    #[prost(message, repeated, tag = "1")]
    pub(super) clocks: Vec<Clock>,
    #[prost(uint32, tag = "2")]
    pub(super) primary_trace_clock: u32,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Clock {
    #[prost(uint32, tag = "1")]
    pub(super) clock_id: u32,
    #[prost(uint64, tag = "2")]
    pub(super) timestamp: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct TracePacketDefaults {
    #[prost(uint32, tag = "58")]
    pub(super) timestamp_clock_id: u32,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct TrackEvent {
    /// Perfetto allows several.
    #[prost(enumeration = "Category", optional, tag = "3")]
    pub(super) category_iids: Option<i32>,
    #[prost(message, repeated, tag = "4")]
    pub(super) debug_annotations: Vec<DebugAnnotation>,
    #[prost(enumeration = "EventType", tag = "9")]
    pub(super) r#type: i32,
    #[prost(uint64, tag = "10")]
    pub(super) name_iid: u64,
    #[prost(uint64, tag = "11")]
    pub(super) track_uuid: u64,
    #[prost(string, tag = "23")]
    pub(super) name: String,
    #[prost(double, optional, tag = "44")]
    pub(super) double_counter_value: Option<f64>,
    #[prost(fixed64, repeated, packed = "false", tag = "47")]
    pub(super) flow_ids: Vec<u64>,
    #[prost(uint64, tag = "56")]
    pub(super) callstack_iid: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, prost::Enumeration)]
pub(super) enum EventType {
    Unspecified = 0,
    SliceBegin = 1,
    SliceEnd = 2,
    Instant = 3,
    Counter = 4,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct DebugAnnotation {
    #[prost(enumeration = "Key", tag = "1")]
    pub(super) name_iid: i32,
    #[prost(uint64, optional, tag = "3")]
    pub(super) uint_value: Option<u64>,
    #[prost(string, optional, tag = "6")]
    pub(super) string_value: Option<String>,
    #[prost(uint64, tag = "17")]
    pub(super) string_value_iid: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct InternedData {
    #[prost(message, repeated, tag = "1")]
    pub(super) event_categories: Vec<InternedName>,
    #[prost(message, repeated, tag = "2")]
    pub(super) event_names: Vec<InternedName>,
    #[prost(message, repeated, tag = "3")]
    pub(super) debug_annotation_names: Vec<InternedName>,
    #[prost(message, repeated, tag = "5")]
    pub(super) function_names: Vec<InternedName>,
    #[prost(message, repeated, tag = "6")]
    pub(super) frames: Vec<Frame>,
    #[prost(message, repeated, tag = "7")]
    pub(super) callstacks: Vec<Callstack>,
    #[prost(message, repeated, tag = "18")]
    pub(super) source_paths: Vec<InternedName>,
    #[prost(message, repeated, tag = "29")]
    pub(super) debug_annotation_string_values: Vec<InternedName>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct InternedName {
    #[prost(uint64, tag = "1")]
    pub(super) iid: u64,
    #[prost(string, tag = "2")]
    pub(super) name: String,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Frame {
    #[prost(uint64, tag = "1")]
    pub(super) iid: u64,
    #[prost(uint64, tag = "2")]
    pub(super) function_name_id: u64,
    #[prost(uint64, tag = "5")]
    pub(super) source_path_iid: u64,
    #[prost(uint32, tag = "6")]
    pub(super) line_number: u32,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Callstack {
    #[prost(uint64, tag = "1")]
    pub(super) iid: u64,
    /// The outermost comes first.
    #[prost(uint64, repeated, packed = "false", tag = "2")]
    pub(super) frame_ids: Vec<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    pub(super) uuid: u64,
    #[prost(string, tag = "2")]
    pub(super) name: String,
    #[prost(message, optional, tag = "3")]
    pub(super) process: Option<ProcessDescriptor>,
    #[prost(message, optional, tag = "4")]
    pub(super) thread: Option<ThreadDescriptor>,
    #[prost(uint64, tag = "5")]
    pub(super) parent_uuid: u64,
    #[prost(message, optional, tag = "8")]
    pub(super) counter: Option<CounterDescriptor>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ProcessDescriptor {
    #[prost(uint32, required, tag = "1")]
    pub(super) pid: u32,
    #[prost(string, tag = "6")]
    pub(super) process_name: String,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ThreadDescriptor {
    #[prost(uint32, required, tag = "1")]
    pub(super) pid: u32,
    #[prost(uint32, required, tag = "2")]
    pub(super) tid: u32,
    #[prost(string, tag = "5")]
    pub(super) thread_name: String,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct CounterDescriptor {
    #[prost(string, tag = "6")]
    pub(super) unit_name: String,
}

/// Names whose interned numbers are part of the format.
macro_rules! interned {
    ($(#[$meta:meta])* enum $name:ident { $($variant:ident = $iid:literal $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, prost::Enumeration)]
        pub(super) enum $name {
            Unspecified = 0,
            $($variant = $iid,)+
        }

        impl $name {
            pub(super) fn names() -> Vec<InternedName> {
                vec![$(InternedName { iid: $iid, name: $text.into() }),+]
            }
        }
    };
}

interned! {
    /// What a slice is.
    enum Category {
        Kernel = 1 "kernel",
        Copy = 2 "copy",
        Set = 3 "set",
        Call = 4 "call",
        Nvtx = 5 "nvtx",
        Problem = 6 "problem",
        Step = 7 "step",
        Idle = 8 "idle",
        Sample = 9 "sample",
    }
}

interned! {
    /// What an annotation is.
    enum Key {
        Grid = 1 "grid",
        Block = 2 "block",
        Registers = 3 "registers",
        SharedMemory = 4 "shared_memory",
        Bytes = 5 "bytes",
        Graph = 6 "graph",
        Status = 7 "status",
        Unfinished = 8 "unfinished",
        Cut = 9 "cut",
        Number = 10 "number",
        IdleTime = 11 "idle_ns",
    }
}

impl Key {
    pub(super) fn empty(self) -> DebugAnnotation {
        DebugAnnotation {
            name_iid: self.into(),
            ..Default::default()
        }
    }

    pub(super) fn number(self, value: impl Into<u64>) -> DebugAnnotation {
        DebugAnnotation {
            uint_value: Some(value.into()),
            ..self.empty()
        }
    }
}

/// The most arrows that start at one call. Those to any further nodes of a graph form chains.
pub(super) const MOST_ARROWS: usize = 1 << u16::BITS;

/// The id of the arrow from a call to one `part` of its work. Perfetto chains the slices that
/// share an id, so each node of a graph needs its own.
pub(super) fn flow_id(process: u16, part: usize, correlation: u32) -> u64 {
    u64::from(process) << 48 | u64::from(part as u16) << 32 | u64::from(correlation)
}

pub(super) fn correlation_of(flow_id: u64) -> u32 {
    flow_id as u32
}
