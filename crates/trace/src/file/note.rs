//! What a summary needs and Perfetto has no field for.
//!
//! Released files must stay readable: add fields and facts, and never reuse a number.

use prost::{Enumeration, Message, Oneof};

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Note {
    /// The process that it is about, counted from 1 in the order of their greetings, or 0.
    #[prost(uint32, tag = "1")]
    pub(crate) process: u32,
    #[prost(
        oneof = "Fact",
        tags = "2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16"
    )]
    pub(crate) fact: Option<Fact>,
}

#[derive(Clone, PartialEq, Oneof)]
pub(crate) enum Fact {
    #[prost(message, tag = "2")]
    Header(Header),
    #[prost(message, tag = "3")]
    Process(Process),
    #[prost(message, tag = "4")]
    CudaStarted(()),
    /// A GPU, under the process's CUDA's number for it, or with no process, under NVML's.
    #[prost(message, tag = "5")]
    Gpu(Gpu),
    /// The packet's track is of a stream of this device.
    #[prost(uint32, tag = "6")]
    StreamTrack(u32),
    #[prost(message, tag = "7")]
    ThreadTrack(ThreadTrack),
    #[prost(message, tag = "8")]
    GaugeTrack(GaugeTrack),
    /// A range whose slice is still to come, since that is written when it ends.
    #[prost(message, tag = "9")]
    OpenRange(OpenRange),
    #[prost(string, tag = "10")]
    Problem(String),
    /// The process's totals so far.
    #[prost(message, tag = "11")]
    Loss(Loss),
    /// The process's last records are missing: it is gone without them, or outlived the trace.
    #[prost(message, tag = "12")]
    CutOff(()),
    /// Recording was still on at this time.
    #[prost(uint64, tag = "13")]
    Time(u64),
    /// The last packet of a whole file.
    #[prost(message, tag = "14")]
    End(()),
    /// Tracing could not start or go on, so work may be missing.
    #[prost(message, tag = "15")]
    Failed(()),
    #[prost(message, tag = "16")]
    GaugeFailure(GaugeFailure),
}

/// A GPU's readings have begun to fail, or work again.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct GaugeFailure {
    #[prost(uint32, tag = "1")]
    pub(crate) gpu: u32,
    #[prost(string, optional, tag = "2")]
    pub(crate) cause: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Header {
    #[prost(string, tag = "1")]
    pub(crate) format: String,
    #[prost(uint32, tag = "2")]
    pub(crate) version: u32,
    #[prost(string, tag = "3")]
    pub(crate) host: String,
    #[prost(string, tag = "4")]
    pub(crate) label: String,
    /// When the window opened.
    #[prost(uint64, tag = "5")]
    pub(crate) start: u64,
    #[prost(bool, tag = "6")]
    pub(crate) lacks_calls: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Process {
    #[prost(uint32, tag = "1")]
    pub(crate) pid: u32,
    #[prost(string, tag = "2")]
    pub(crate) name: String,
    #[prost(uint32, optional, tag = "3")]
    pub(crate) rank: Option<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Gpu {
    #[prost(uint32, tag = "1")]
    pub(crate) number: u32,
    /// The board's.
    #[prost(string, optional, tag = "2")]
    pub(crate) uuid: Option<String>,
    #[prost(string, optional, tag = "3")]
    pub(crate) name: Option<String>,
    /// Its own, if it is a MIG instance.
    #[prost(string, optional, tag = "4")]
    pub(crate) mig_uuid: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct ThreadTrack {
    #[prost(uint32, tag = "1")]
    pub(crate) thread: u32,
    /// Another thread, whose ranges its launches count for too.
    #[prost(uint32, optional, tag = "2")]
    pub(crate) works_for: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct GaugeTrack {
    #[prost(uint32, tag = "1")]
    pub(crate) gpu: u32,
    #[prost(enumeration = "Gauge", tag = "2")]
    pub(crate) gauge: i32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Enumeration)]
pub(crate) enum Gauge {
    Unspecified = 0,
    Power = 1,
    Energy = 2,
    SmClock = 3,
    MemoryClock = 4,
    Temperature = 5,
    Utilization = 6,
    Memory = 7,
    Throttled = 8,
    ThrottledByPower = 9,
    ThrottledByHeat = 10,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct OpenRange {
    #[prost(uint32, tag = "1")]
    pub(crate) thread: u32,
    #[prost(uint64, tag = "2")]
    pub(crate) start: u64,
    #[prost(string, tag = "3")]
    pub(crate) name: String,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Loss {
    #[prost(uint64, tag = "1")]
    pub(crate) dropped: u64,
    #[prost(uint64, tag = "2")]
    pub(crate) untimed: u64,
    #[prost(uint64, tag = "3")]
    pub(crate) impossible: u64,
}
