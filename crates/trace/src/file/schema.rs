//! The part of Perfetto's schema that a trace uses, under Perfetto's names and numbers.

use prost::Message;

use super::note::Note;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct TracePacket {
    #[prost(uint64, optional, tag = "8")]
    pub(crate) timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    pub(crate) trusted_packet_sequence_id: u32,
    #[prost(message, optional, tag = "11")]
    pub(crate) track_event: Option<TrackEvent>,
    #[prost(message, optional, boxed, tag = "12")]
    pub(crate) interned_data: Option<Box<InternedData>>,
    #[prost(uint32, tag = "13")]
    pub(crate) sequence_flags: u32,
    #[prost(bytes = "vec", tag = "50")]
    pub(crate) compressed_packets: Vec<u8>,
    #[prost(message, optional, boxed, tag = "60")]
    pub(crate) track_descriptor: Option<Box<TrackDescriptor>>,
    /// Ours. Perfetto skips the fields that it does not know.
    #[prost(message, optional, boxed, tag = "7700")]
    pub(crate) note: Option<Box<Note>>,
    /// Ours too.
    #[prost(bytes = "vec", tag = "7701")]
    pub(crate) padding: Vec<u8>,
}

pub(crate) const SEQ_INCREMENTAL_STATE_CLEARED: u32 = 1;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct TrackEvent {
    /// Perfetto allows several.
    #[prost(enumeration = "Category", optional, tag = "3")]
    pub(crate) category_iids: Option<i32>,
    #[prost(message, repeated, tag = "4")]
    pub(crate) debug_annotations: Vec<DebugAnnotation>,
    #[prost(enumeration = "EventType", tag = "9")]
    pub(crate) r#type: i32,
    #[prost(uint64, tag = "10")]
    pub(crate) name_iid: u64,
    #[prost(uint64, tag = "11")]
    pub(crate) track_uuid: u64,
    #[prost(string, tag = "23")]
    pub(crate) name: String,
    #[prost(double, optional, tag = "44")]
    pub(crate) double_counter_value: Option<f64>,
    #[prost(fixed64, repeated, packed = "false", tag = "47")]
    pub(crate) flow_ids: Vec<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, prost::Enumeration)]
pub(crate) enum EventType {
    Unspecified = 0,
    SliceBegin = 1,
    SliceEnd = 2,
    Instant = 3,
    Counter = 4,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct DebugAnnotation {
    #[prost(enumeration = "Key", tag = "1")]
    pub(crate) name_iid: i32,
    #[prost(uint64, optional, tag = "3")]
    pub(crate) uint_value: Option<u64>,
    #[prost(string, optional, tag = "6")]
    pub(crate) string_value: Option<String>,
    #[prost(uint64, tag = "17")]
    pub(crate) string_value_iid: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct InternedData {
    #[prost(message, repeated, tag = "1")]
    pub(crate) event_categories: Vec<InternedName>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) event_names: Vec<InternedName>,
    #[prost(message, repeated, tag = "3")]
    pub(crate) debug_annotation_names: Vec<InternedName>,
    #[prost(message, repeated, tag = "29")]
    pub(crate) debug_annotation_string_values: Vec<InternedName>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct InternedName {
    #[prost(uint64, tag = "1")]
    pub(crate) iid: u64,
    #[prost(string, tag = "2")]
    pub(crate) name: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    pub(crate) uuid: u64,
    #[prost(string, tag = "2")]
    pub(crate) name: String,
    #[prost(message, optional, tag = "3")]
    pub(crate) process: Option<ProcessDescriptor>,
    #[prost(message, optional, tag = "4")]
    pub(crate) thread: Option<ThreadDescriptor>,
    #[prost(uint64, tag = "5")]
    pub(crate) parent_uuid: u64,
    #[prost(message, optional, tag = "8")]
    pub(crate) counter: Option<CounterDescriptor>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ProcessDescriptor {
    #[prost(uint32, required, tag = "1")]
    pub(crate) pid: u32,
    #[prost(string, tag = "6")]
    pub(crate) process_name: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ThreadDescriptor {
    #[prost(uint32, required, tag = "1")]
    pub(crate) pid: u32,
    #[prost(uint32, required, tag = "2")]
    pub(crate) tid: u32,
    #[prost(string, tag = "5")]
    pub(crate) thread_name: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct CounterDescriptor {
    #[prost(string, tag = "6")]
    pub(crate) unit_name: String,
}

/// Names whose interned numbers are part of the format.
macro_rules! interned {
    ($(#[$meta:meta])* enum $name:ident { $($variant:ident = $iid:literal $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, prost::Enumeration)]
        pub(crate) enum $name {
            Unspecified = 0,
            $($variant = $iid,)+
        }

        impl $name {
            pub(crate) fn names() -> Vec<InternedName> {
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
    }
}

impl Key {
    pub(crate) fn empty(self) -> DebugAnnotation {
        DebugAnnotation {
            name_iid: self.into(),
            ..Default::default()
        }
    }

    pub(crate) fn number(self, value: impl Into<u64>) -> DebugAnnotation {
        DebugAnnotation {
            uint_value: Some(value.into()),
            ..self.empty()
        }
    }
}

/// The most arrows that start at one call. Those to any further nodes of a graph form chains.
pub(crate) const MOST_ARROWS: usize = 1 << u16::BITS;

/// The id of the arrow from a call to one `part` of its work. Perfetto chains the slices that
/// share an id, so each node of a graph needs its own.
pub(crate) fn flow_id(process: u32, part: usize, correlation: u32) -> u64 {
    u64::from(process) << 48 | u64::from(part as u16) << 32 | u64::from(correlation)
}

pub(crate) fn correlation_of(flow_id: u64) -> u32 {
    flow_id as u32
}
