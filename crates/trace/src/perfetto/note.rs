//! What a summary needs and Perfetto has no field for.
//!
//! Released files must stay readable: add fields and facts, and never reuse a number.

use prost::{Message, Oneof};

use crate::event::{CounterSample, Usage};

#[derive(Clone, PartialEq, Message)]
pub(super) struct Note {
    /// The process that it is about, counted from 1 in the order that they came in, or 0.
    #[prost(uint32, tag = "1")]
    pub(super) process: u32,
    #[prost(
        oneof = "Fact",
        tags = "2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21"
    )]
    pub(super) fact: Option<Fact>,
}

#[derive(Clone, PartialEq, Oneof)]
pub(super) enum Fact {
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
    #[prost(string, tag = "17")]
    Note(String),
    /// The window closed at this time, and the program went on.
    #[prost(uint64, tag = "18")]
    Stop(u64),
    #[prost(message, tag = "19")]
    FileOrigin(FileOrigin),
    /// The packet's track has the samples of this thread.
    #[prost(uint32, tag = "20")]
    SampleTrack(u32),
    /// The counters' tracks are drawn from these, and are not read back.
    #[prost(message, tag = "21")]
    Counters(Counters),
}

/// Whose code a source file is.
#[derive(Clone, Copy, PartialEq, Message)]
pub(super) struct FileOrigin {
    /// The number that its path is interned under.
    #[prost(uint64, tag = "1")]
    pub(super) file: u64,
    /// 0 for a framework's, 1 for another package's, and 2 for the user's.
    #[prost(uint32, tag = "2")]
    pub(super) origin: u32,
}

/// One sample. The shares are in thousandths.
#[derive(Clone, Copy, PartialEq, Message)]
pub(super) struct Counters {
    #[prost(uint32, tag = "1")]
    pub(super) gpu: u32,
    #[prost(uint64, tag = "2")]
    pub(super) start: u64,
    #[prost(uint64, tag = "3")]
    pub(super) duration: u64,
    #[prost(uint32, optional, tag = "4")]
    pub(super) sm_active: Option<u32>,
    #[prost(uint32, optional, tag = "5")]
    pub(super) tensor_active: Option<u32>,
    #[prost(uint32, optional, tag = "6")]
    pub(super) memory_bandwidth: Option<u32>,
    #[prost(uint32, optional, tag = "7")]
    pub(super) instruction_rate: Option<u32>,
}

impl From<&CounterSample> for Counters {
    fn from(sample: &CounterSample) -> Self {
        let [sm_active, tensor_active, memory_bandwidth, instruction_rate] =
            (sample.usage.shares()).map(|it| Some((it? * Usage::SCALE).round() as u32));
        Self {
            gpu: sample.gpu,
            start: sample.span.start,
            duration: sample.span.end.saturating_sub(sample.span.start),
            sm_active,
            tensor_active,
            memory_bandwidth,
            instruction_rate,
        }
    }
}

impl From<Counters> for CounterSample {
    fn from(it: Counters) -> Self {
        let parts = [
            it.sm_active,
            it.tensor_active,
            it.memory_bandwidth,
            it.instruction_rate,
        ];
        Self {
            gpu: it.gpu,
            span: it.start..it.start.saturating_add(it.duration),
            usage: Usage::rounded(parts.map(|it| Some(f64::from(it?) / Usage::SCALE))),
        }
    }
}

/// A GPU's readings have begun to fail, or work again.
#[derive(Clone, PartialEq, Message)]
pub(super) struct GaugeFailure {
    #[prost(uint32, tag = "1")]
    pub(super) gpu: u32,
    #[prost(string, optional, tag = "2")]
    pub(super) cause: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Header {
    #[prost(string, tag = "1")]
    pub(super) format: String,
    #[prost(uint32, tag = "2")]
    pub(super) version: u32,
    #[prost(string, tag = "3")]
    pub(super) host: String,
    #[prost(string, tag = "4")]
    pub(super) label: String,
    /// When the window opened.
    #[prost(uint64, tag = "5")]
    pub(super) start: u64,
    #[prost(bool, tag = "6")]
    pub(super) lacks_calls: bool,
    #[prost(bool, tag = "7")]
    pub(super) is_mid_run: bool,
    /// Its place among the windows of its file, from 1.
    #[prost(uint32, optional, tag = "8")]
    pub(super) window: Option<u32>,
    #[prost(bool, tag = "9")]
    pub(super) has_counters: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Process {
    #[prost(uint32, tag = "1")]
    pub(super) pid: u32,
    #[prost(string, tag = "2")]
    pub(super) name: String,
    #[prost(uint32, optional, tag = "3")]
    pub(super) rank: Option<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Gpu {
    #[prost(uint32, tag = "1")]
    pub(super) number: u32,
    /// The board's.
    #[prost(string, optional, tag = "2")]
    pub(super) uuid: Option<String>,
    #[prost(string, optional, tag = "3")]
    pub(super) name: Option<String>,
    /// Its own, if it is a MIG instance.
    #[prost(string, optional, tag = "4")]
    pub(super) mig_uuid: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(super) struct ThreadTrack {
    #[prost(uint32, tag = "1")]
    pub(super) thread: u32,
    /// Another thread, whose ranges its launches count for too.
    #[prost(uint32, optional, tag = "2")]
    pub(super) works_for: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(super) struct GaugeTrack {
    #[prost(uint32, tag = "1")]
    pub(super) gpu: u32,
    /// Its place among the [`NUMBERED_GAUGES`], from 1, or 0. The track's name says what it is.
    #[prost(uint32, tag = "2")]
    pub(super) gauge: u32,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct OpenRange {
    #[prost(uint32, tag = "1")]
    pub(super) thread: u32,
    #[prost(uint64, tag = "2")]
    pub(super) start: u64,
    #[prost(string, tag = "3")]
    pub(super) name: String,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(super) struct Loss {
    #[prost(uint64, tag = "1")]
    pub(super) dropped: u64,
    #[prost(uint64, tag = "2")]
    pub(super) untimed: u64,
    #[prost(uint64, tag = "3")]
    pub(super) impossible: u64,
}

/// The gauges that the format has numbers for.
#[rustfmt::skip]
pub(super) const NUMBERED_GAUGES: [&str; 10] = [
    "power", "energy", "SM clock", "memory clock", "temperature", "utilisation", "memory used",
    "throttled", "throttled by power", "throttled by heat",
];
