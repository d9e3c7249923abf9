//! What a trace comes to. It serialises as `nvkit report --json` prints it.
//!
//! Its texts are as programs and files gave them, control characters included.

mod counters;
mod findings;
pub(crate) mod ledger;
mod lines;
mod outputs;
mod steady;
mod time;
mod total;

pub use self::counters::{GpuCounters, KernelCounters, Verdict};
pub use self::findings::{Finding, FindingKind, Rank, Straggler};
pub(crate) use self::lines::Cost;
pub use self::lines::{Line, StackTotal};
pub(crate) use self::outputs::{add, outputs};
pub(crate) use self::steady::Throttling;
pub use self::steady::{SlowStep, SlowSteps, Steady};
pub use self::time::{Cause, GpuState, Idle, Parts};
pub use self::total::Total;
use crate::event::Source;

outputs! {
    /// The totals of one trace, or of several. Each list of totals has the most time first.
    pub struct Summary {
        /// Why the job is no faster, with the largest share of its steady time first.
        pub findings: Vec<Finding>,
        /// The ranks of a job that communicates, if there are several.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub ranks: Vec<Rank>,
        /// The one of those that the others wait for, if there is one.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub straggler: Option<Straggler>,
        /// What belongs to one trace.
        pub traces: Vec<Trace>,
        /// Kernels, by their demangled names.
        pub kernels: Vec<Total>,
        /// Copies by their direction, and sets.
        pub copies: Vec<Total>,
        /// CUDA's functions, by name. Their time is that of the threads that called them.
        pub calls: Vec<Total>,
        /// NVTX ranges, by name. Their time is that of the GPU work that was launched inside them.
        pub ranges: Vec<Total>,
        /// The same for the ranges that an edge of a window cuts, which are in none of those.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub cut_ranges: Vec<Total>,
        /// The lines of Python that launched work or left a GPU idle.
        pub lines: Vec<Line>,
        /// The time of all the work by its stacks, as a flame graph needs it. It is not serialised.
        #[serde(skip)]
        pub stacks: Vec<StackTotal>,
        /// The records that are in none of these, nor on the timeline.
        pub lost: Lost,
    }

    /// One run of a [`Recorder`](crate::Recorder), or one of its [windows](crate::Options::every).
    pub struct Trace {
        /// Its file.
        pub file: String,
        /// What recorded it.
        #[serde(skip_serializing_if = "is_ours")]
        pub source: Source,
        #[serde(skip)]
        pub(crate) call_cost: u64,
        /// The machine's name. A file of `torch.profiler`'s may have none.
        pub host: String,
        /// Its [label](crate::Options::label).
        pub label: Option<String>,
        /// When it began, in nanoseconds since 1970.
        pub start_ns: u64,
        /// How long it lasted.
        pub duration_ns: u64,
        /// Whether the program may have been at work before it began.
        #[serde(skip_serializing_if = "is_false")]
        pub is_mid_run: bool,
        /// Its place among the windows of its file, from 1.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub window: Option<u32>,
        /// Whether the file ends early, or is damaged from some point on.
        pub is_truncated: bool,
        /// Whether tracing could not start or go on in some process. The problems say why.
        pub has_failed: bool,
        /// Whether calls were recorded. If not, its ranges have no known GPU time, and no totals.
        pub has_calls: bool,
        /// Each process that used CUDA or NVTX.
        pub processes: Vec<Process>,
        /// Each GPU that ran work of theirs.
        pub gpus: Vec<Gpu>,
        /// Each GPU whose [hardware counters](crate::Options::counters) were sampled.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub counters: Vec<GpuCounters>,
        /// What went wrong.
        pub problems: Vec<String>,
        /// What else the user should know, such as that CUPTI has stayed attached.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub notes: Vec<String>,
    }

    /// A process of the traced program.
    pub struct Process {
        /// Its id.
        pub pid: u32,
        /// Its program, and Python's script.
        pub name: String,
        /// Its rank in a parallel job.
        pub rank: Option<u32>,
        /// Whether it was seen to start CUDA.
        pub used_cuda: bool,
        /// The kernels that it ran.
        pub kernels: u64,
        /// Whether its last records are missing: it ended with no chance to send them, as by a
        /// signal or `_exit`, or was still running when the trace was finished early.
        pub is_cut_off: bool,
    }

    /// What one GPU, or one MIG instance, did.
    pub struct Gpu {
        /// NVML's index for its board, or failing that, CUDA's.
        pub index: u32,
        /// Its product name.
        pub name: Option<String>,
        /// Its UUID.
        pub uuid: Option<String>,
        /// Its board's UUID, if it is a MIG instance.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub board_uuid: Option<String>,
        /// The ranks of the processes that used it.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub ranks: Vec<u32>,
        /// From the start of its first work to the end of its last, or of the window.
        pub span_ns: u64,
        /// Whether that is to the end of the window.
        #[serde(skip_serializing_if = "is_false")]
        pub ends_with_window: bool,
        /// For how much of that it was running a kernel, a copy or a set.
        pub busy_ns: u64,
        /// What the whole span went to.
        #[serde(flatten)]
        pub parts: Parts,
        /// The longest stretches of the span in which it was idle, longest first.
        pub idle_gaps: Vec<Gap>,
        /// The span without start-up and shut-down.
        pub steady: Steady,
        /// What the whole board used.
        pub energy_joules: Option<f64>,
        /// For how long its clocks were held down for power or for heat.
        pub throttled_ns: Option<u64>,
        /// It is there unless those two figures are for the whole trace.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub partial_readings: Option<Coverage>,
    }

    /// For how much of a trace a GPU's readings were taken.
    pub struct Coverage {
        /// The time that its energy is for.
        pub energy_ns: u64,
        /// The time in which throttling was looked for.
        pub throttled_ns: u64,
        /// Why the rest is missing.
        pub cause: String,
    }

    /// A time in which a GPU was idle.
    #[derive(Copy)]
    pub struct Gap {
        /// When it began, after the start of the trace.
        pub offset_ns: u64,
        /// How long it lasted.
        pub duration_ns: u64,
        /// What most of it was for.
        pub cause: Cause,
    }

    /// Counts of records that could not be used.
    #[derive(Copy)]
    pub struct Lost {
        /// Those for which there was no room, because they came faster than they were written.
        pub dropped: u64,
        /// Those with no times, such as of work that was still running at the end.
        pub untimed: u64,
        /// Those whose times lie outside the run.
        pub impossible: u64,
    }
}

impl Summary {
    /// The GPUs that the findings are about, each with its trace: those whose work has steps, or all
    /// if none has. That leaves out one that a job touches only as it starts.
    pub fn judged(&self) -> Vec<(&Trace, &Gpu)> {
        let all = self
            .traces
            .iter()
            .flat_map(|trace| trace.gpus.iter().map(move |gpu| (trace, gpu)));
        let has_steps = all.clone().any(|it| it.1.steady.steps > 0);
        all.filter(|it| it.1.steady.steps > 0 || !has_steps)
            .collect()
    }
}

impl Trace {
    /// Whether the two are of one run, as a file and its copy are.
    pub fn is_same_run(&self, other: &Self) -> bool {
        // `torch.profiler` may name no host, and its clock may count only microseconds.
        let is_alike =
            || (self.duration_ns, &self.processes) == (other.duration_ns, &other.processes);
        let ranks = |it: &Self| Vec::from_iter(it.processes.iter().map(|it| it.rank));
        let is_cut_copy =
            || (self.is_truncated || other.is_truncated) && ranks(self) == ranks(other);
        self.start_ns != 0
            && (self.start_ns, &self.host) == (other.start_ns, &other.host)
            && (is_ours(&self.source) || is_alike() || is_cut_copy())
    }
}

impl Lost {
    /// All of them.
    pub fn total(&self) -> u64 {
        self.dropped
            .saturating_add(self.untimed)
            .saturating_add(self.impossible)
    }

    pub(crate) fn add(&mut self, other: Self) {
        add(&mut self.dropped, other.dropped);
        add(&mut self.untimed, other.untimed);
        add(&mut self.impossible, other.impossible);
    }
}

fn is_false(flag: &bool) -> bool {
    !flag
}

fn is_ours(source: &Source) -> bool {
    *source == Source::Nvkit
}
