//! What a trace is made of. Sources make events and sinks take them, and neither knows the other.
//!
//! Times are nanoseconds since 1970. A `process` is a number that counts from 1 in each trace, in
//! the order of the [`ProcessStart`]s. Texts are as programs and files gave them, control
//! characters included.

mod name;
mod stack;
mod usage;

use std::ops::Range;

pub use self::name::Name;
pub use self::stack::{Frame, Origin, Stack};
pub use self::usage::Usage;

/// One thing that a trace knows.
///
/// Events come in the order that they became known in, which is only roughly that of their times.
/// A range or a call comes when it has ended, and work nearly always comes right after its call.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// The first event of a trace.
    Start(Start),
    /// A process has begun to use CUDA or NVTX.
    ProcessStart(ProcessStart),
    /// The process of this number has started CUDA.
    CudaStart(u32),
    /// A process sees a device. This can come after the device's first work.
    Device(Device),
    /// A thread has a name, or a new one.
    ThreadName(ThreadName),
    /// The program has named a stream.
    StreamName(StreamName),
    /// A thread called CUDA.
    Call(Call),
    /// A kernel, a copy or a set ran on a GPU.
    Work(Work),
    /// An NVTX range has ended, or its process has.
    Range(NvtxRange),
    /// An NVTX range has been open for a while. Its `Range` follows, unless the trace is truncated.
    OpenRange(Mark),
    /// The program marked a moment with NVTX.
    Mark(Mark),
    /// A thread that runs Python was seen while it was away from CUDA.
    Sample(Sample),
    /// A process has lost more records.
    Loss(Loss),
    /// The last records of the process of this number are missing: it ended with no chance to send
    /// them, or outlived the trace.
    CutOff(u32),
    /// The machine has a GPU.
    Gpu(GpuInfo),
    /// A GPU's power, clock or the like was read.
    Reading(Reading),
    /// A GPU's hardware counters were sampled.
    Counters(CounterSample),
    /// A GPU's readings have begun to fail, or work again.
    ReadingStatus(ReadingStatus),
    /// Something went wrong.
    Problem(Problem),
    /// The problem just before this has cost the trace some of the program's work.
    Failure,
    /// Something that the user should know, and that has cost the trace nothing.
    Note(String),
    /// The window closed at this time, and the program went on. Work from before it may end later.
    Stop(u64),
    /// Recording was still on at this time.
    Progress(u64),
    /// The last event of a whole trace.
    End,
    /// The file ends early, or is damaged from here on.
    Truncated,
}

macro_rules! contents {
    ($($(#[$meta:meta])* pub struct $name:ident $body:tt)+) => {$(
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq)]
        #[non_exhaustive]
        pub struct $name $body
    )+};
}

contents! {
    /// What holds for a whole trace.
    pub struct Start {
        /// When it began.
        pub time: u64,
        /// What recorded it.
        pub source: Source,
        /// About what that adds to a launch or a wait, in nanoseconds.
        pub(crate) call_cost: u64,
        /// The machine's name.
        pub host: String,
        /// Its [label](crate::Options::label).
        pub label: Option<String>,
        /// Whether calls are recorded.
        pub has_calls: bool,
        /// Whether [hardware counters](crate::Options::counters) are sampled.
        pub has_counters: bool,
        /// Whether the program may have been at work before.
        pub is_mid_run: bool,
        /// Its place among the [windows of its file](crate::Options::every), from 1.
        pub window: Option<u32>,
    }

    /// A process of the traced program.
    pub struct ProcessStart {
        /// The number that its other events have.
        pub process: u32,
        /// The system's id of it.
        pub pid: u32,
        /// Its program, and Python's script.
        pub name: String,
        /// Its rank in a parallel job.
        pub rank: Option<u32>,
    }

    /// A GPU or a MIG instance, as one process sees it.
    pub struct Device {
        /// The process.
        pub process: u32,
        /// That process's number for it, which a [`Stream`] has too.
        pub ordinal: u32,
        /// Its product name.
        pub name: Option<String>,
        /// Its board's UUID, which a [`GpuInfo`] has too.
        pub uuid: Option<String>,
        /// Its own UUID, if it is a MIG instance.
        pub mig_uuid: Option<String>,
    }

    /// A thread's name.
    pub struct ThreadName {
        /// Its process.
        pub process: u32,
        /// The system's id of it.
        pub thread: u32,
        /// The system's name for it, or the program's.
        pub name: String,
        /// Another thread whose ranges its launches count for too, as with PyTorch's autograd.
        pub works_for: Option<u32>,
    }

    /// A stream's name.
    pub struct StreamName {
        /// The stream.
        pub stream: Stream,
        /// The program's name for it.
        pub name: String,
    }

    /// A CUDA stream.
    #[derive(Copy, Eq, Hash)]
    pub struct Stream {
        /// Its process.
        pub process: u32,
        /// That process's number for its [`Device`].
        pub device: u32,
        /// CUPTI's number for it.
        pub id: u32,
        /// CUPTI's number for its context, if an earlier context of the device has the same `id`.
        pub context: Option<u32>,
    }

    /// A call of one of CUDA's functions.
    pub struct Call {
        /// Its process.
        pub process: u32,
        /// The system's id of its thread.
        pub thread: u32,
        /// The function, such as `cudaLaunchKernel`.
        pub name: Name,
        /// When it ran.
        pub span: Range<u64>,
        /// The number that its [`Work`] has too, if it starts any. It is unique in its process.
        pub launch: Option<u32>,
        /// What it allocated or freed.
        pub bytes: Option<u64>,
        /// What it returned, which is 0 for success.
        pub status: u32,
        /// The Python stack that made it.
        pub stack: Option<Stack>,
        /// Whether it is known to nest among the other calls and ranges of its thread.
        pub is_nested: bool,
    }

    /// Something that ran on a GPU.
    pub struct Work {
        /// Where it ran.
        pub stream: Stream,
        /// A kernel's demangled name, or such as `copy host to device` or `set`.
        pub name: Name,
        /// When it ran.
        pub span: Range<u64>,
        /// What it is.
        pub kind: WorkKind,
        /// The number that its [`Call`] has too, if calls are recorded.
        pub launch: Option<u32>,
        /// The graph that it is a node of, which is 0 if the trace does not say which.
        pub graph: Option<u32>,
        /// The Python stack of its call. For a node of a graph, that is the replay's.
        pub stack: Option<Stack>,
        /// The Python stack that captured its node, if the trace saw that.
        pub node_stack: Option<Stack>,
    }

    /// How a kernel was launched.
    #[derive(Copy)]
    pub struct Kernel {
        /// Its blocks.
        pub grid: [u32; 3],
        /// The threads of each block.
        pub block: [u32; 3],
        /// The registers of each thread.
        pub registers: u32,
        /// The bytes of shared memory of each block.
        pub shared_memory: u64,
    }

    /// A range that the program marked with NVTX.
    pub struct NvtxRange {
        /// Its process.
        pub process: u32,
        /// The system's id of the thread that started it.
        pub thread: u32,
        /// The program's text. Outside the default domain it is `DOMAIN: TEXT`.
        pub name: Name,
        /// When it was open.
        pub span: Range<u64>,
        /// If not, it never ended, and the span goes to its process's last sign of life.
        pub is_finished: bool,
        /// Whether it began before the window or ended after it. The span is the part inside.
        pub is_cut: bool,
        /// Whether it is known to nest among the other calls and ranges of its thread.
        pub is_nested: bool,
    }

    /// A moment that the program marked with NVTX, or started a range at.
    pub struct Mark {
        /// Its process.
        pub process: u32,
        /// The system's id of its thread.
        pub thread: u32,
        /// As for a [range](NvtxRange::name).
        pub name: Name,
        /// The moment.
        pub time: u64,
    }

    /// Where a thread was. That holds until its next sample or call.
    pub struct Sample {
        /// Its process.
        pub process: u32,
        /// The system's id of it.
        pub thread: u32,
        /// When it was seen.
        pub time: u64,
        /// Its Python stack.
        pub stack: Stack,
    }

    /// What a whole GPU did for a short time, whichever program's work that was.
    pub struct CounterSample {
        /// The [index](GpuInfo::index) of the GPU.
        pub gpu: u32,
        /// The time. It is longer where the GPU was idle.
        pub span: Range<u64>,
        /// How busy it was.
        pub usage: Usage,
    }

    /// A process's totals so far, of records that are no events.
    #[derive(Copy)]
    pub struct Loss {
        /// The process.
        pub process: u32,
        /// Those for which there was no room, because they came faster than they were written.
        pub dropped: u64,
        /// Those with no times, such as of work that was still running at the end.
        pub untimed: u64,
        /// Those whose times lie outside the run.
        pub impossible: u64,
    }

    /// A GPU, as NVML sees it.
    pub struct GpuInfo {
        /// NVML's index of it.
        pub index: u32,
        /// Its product name.
        pub name: Option<String>,
        /// Its UUID.
        pub uuid: Option<String>,
    }

    /// One value of one of a GPU's tracks.
    pub struct Reading {
        /// The [index](GpuInfo::index) of the GPU.
        pub gpu: u32,
        /// Such as `power` or `SM clock`. `energy` counts from the start of the trace.
        pub name: Name,
        /// Such as `W` or `MHz`. It is empty for a count, and for a number that is 0 or 1.
        pub unit: Name,
        /// When it was read.
        pub time: u64,
        /// The value.
        pub value: f64,
    }

    /// Whether a GPU can be read.
    pub struct ReadingStatus {
        /// The [index](GpuInfo::index) of the GPU.
        pub gpu: u32,
        /// Why not, or `None` if it can again.
        pub failure: Option<String>,
    }

    /// Something that went wrong.
    pub struct Problem {
        /// When it was noticed.
        pub time: u64,
        /// What it is, for a person.
        pub text: String,
    }
}

/// The tool that recorded a trace.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Source {
    /// A [`Recorder`](crate::Recorder).
    #[default]
    Nvkit,
    /// PyTorch's `torch.profiler`. Its user annotations are the trace's ranges.
    TorchProfiler,
}

/// What a piece of [`Work`] is.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum WorkKind {
    /// A kernel.
    Kernel(Kernel),
    /// A copy of this many bytes.
    Copy(u64),
    /// A filling of this many bytes with one value.
    Set(u64),
}

impl Event {
    /// When it happened or ended, if it is something on the timeline.
    pub fn time(&self) -> Option<u64> {
        match self {
            Self::Call(Call { span, .. })
            | Self::Work(Work { span, .. })
            | Self::Counters(CounterSample { span, .. })
            | Self::Range(NvtxRange { span, .. }) => Some(span.end),
            Self::Mark(Mark { time, .. })
            | Self::Sample(Sample { time, .. })
            | Self::Reading(Reading { time, .. })
            | Self::Problem(Problem { time, .. }) => Some(*time),
            _ => None,
        }
    }

    /// What to tell the user as it happens.
    pub(crate) fn notice(&self) -> Option<&str> {
        match self {
            Self::Problem(Problem { text, .. }) | Self::Note(text) => Some(text),
            _ => None,
        }
    }
}

impl Start {
    /// [That](Self::call_cost) of our own tracer, as `docs/benchmarks.md` measures it.
    pub(crate) const OWN_CALL_COST: u64 = 1500;
}

impl Work {
    /// What stands between the frames of a graph's replay and those of its capture.
    pub const GRAPH: &str = "(graph)";
    /// What follows the former if the trace did not see the capture.
    pub const UNSEEN_GRAPH: &str = "(graph, capture not seen)";

    /// The line that it counts for. For a node of a graph that is its capture's, unless only the
    /// replay has code of the user's.
    pub fn line(&self) -> Option<&Frame> {
        let stacks = self.stack.iter().chain(&self.node_stack);
        stacks.map(Stack::line).max_by_key(|it| it.origin)
    }
}

impl ProcessStart {
    /// Its name, with its rank.
    pub(crate) fn title(&self) -> String {
        match self.rank {
            Some(rank) => format!("{} (rank {rank})", self.name),
            None => self.name.clone(),
        }
    }
}

impl Reading {
    /// The names of those that a summary uses.
    pub(crate) const ENERGY: &str = "energy";
    pub(crate) const THROTTLED: &str = "throttled";
    pub(crate) const THROTTLED_BY_HEAT: &str = "throttled by heat";
    pub(crate) const SM_CLOCK: &str = "SM clock";
    pub(crate) const PROCESSES: &str = "processes";
}

/// What a source gives its events to.
pub(crate) trait Sink {
    fn take(&mut self, event: Event);

    fn problem(&mut self, text: String) {
        let time = nvkit_core::time::now();
        self.take(Event::Problem(Problem { time, text }));
    }

    /// A problem that costs the trace some of the program's work.
    fn failure(&mut self, text: String) {
        self.problem(text);
        self.take(Event::Failure);
    }
}
