//! What to record.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use nvkit_agent::protocol::{self, Calls, Command, LONGEST_TEXT, Request};
use nvkit_core::text::cut;
use nvml::Nvml;

use crate::Event;

pub(super) type Notify = Arc<dyn Fn(&str) + Send + Sync>;
pub(super) type OnEvent = Arc<dyn Fn(&Event) + Send + Sync>;

/// Which calls of CUDA's functions to record.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Api {
    /// None, which also leaves out the arrows, and the GPU time of NVTX ranges.
    None,
    /// Those that start work, wait for it, allocate, or load code.
    #[default]
    Key,
    /// Every one.
    All,
}

/// Which stacks to record.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stacks {
    /// None.
    None,
    /// Those of CPython 3.10 to 3.14: in the [key calls](Api::Key), in the captures of graphs, and
    /// in threads that are away from CUDA.
    #[default]
    Python,
}

/// Something that a program does, which opens a window and later closes it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trigger {
    /// `cudaProfilerStart`, and then `cudaProfilerStop`. To see those, CUPTI is attached
    /// beforehand, which slows launches a little.
    CudaProfiler,
    /// The start and the end of the next NVTX range of this name, which may be `TEXT@DOMAIN`.
    /// Waiting for it costs nothing.
    NvtxRange(String),
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CudaProfiler => f.write_str("cudaProfilerStart"),
            Self::NvtxRange(name) => write!(f, "the NVTX range `{name}`"),
        }
    }
}

/// Options for a [`Recorder`](crate::Recorder).
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(super) api: Api,
    stacks: Stacks,
    pub(super) has_counters: bool,
    pub(super) delay: Duration,
    pub(super) duration: Duration,
    pub(super) trigger: Option<Trigger>,
    pub(super) period: Option<Duration>,
    pub(super) max_size: u64,
    pub(super) waits: bool,
    pub(super) nvml: Option<Nvml>,
    pub(super) label: String,
    pub(super) notify: Notify,
    pub(super) on_event: Option<OnEvent>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            api: Api::default(),
            stacks: Stacks::default(),
            has_counters: false,
            delay: Duration::ZERO,
            duration: Duration::MAX,
            trigger: None,
            period: None,
            max_size: Self::MAX_SIZE,
            waits: true,
            nvml: None,
            label: String::new(),
            notify: Arc::new(|_| {}),
            on_event: None,
        }
    }
}

impl Options {
    /// The default for [`max_size`](Self::max_size).
    pub const MAX_SIZE: u64 = 1 << 30;

    /// The whole run, with the key calls, their Python stacks and this machine's GPUs.
    pub fn new() -> Self {
        Self::default()
    }

    /// Which calls to record.
    pub fn api(mut self, api: Api) -> Self {
        self.api = api;
        self
    }

    /// Which stacks to record. With no [calls](Self::api) there are none.
    pub fn stacks(mut self, stacks: Stacks) -> Self {
        self.stacks = stacks;
        self
    }

    /// Whether to sample the hardware counters of each GPU that CUDA sees in this process. That
    /// starts CUDA here, takes half a CPU, and opens each window about a second later.
    ///
    /// If they cannot be had, the trace goes on without them, and has a note.
    pub fn counters(mut self, has_counters: bool) -> Self {
        self.has_counters = has_counters;
        self
    }

    /// Waits this long before the window opens. The program pays nothing meanwhile.
    pub fn delay(mut self, delay: Duration) -> Self {
        self.delay = delay;
        self
    }

    /// Finishes the file after this long. The program goes on.
    pub fn duration(mut self, duration: Duration) -> Self {
        self.duration = duration;
        self
    }

    /// Opens the window when any process meets `trigger`, after the [delay](Self::delay). It closes
    /// when the trigger has ended in each that met it, or after the [duration](Self::duration).
    pub fn start_on(mut self, trigger: Trigger) -> Self {
        self.trigger = Some(trigger);
        self
    }

    /// Opens a window this often, until the job ends or the file is [full](Self::max_size). Each is
    /// added to the file as a trace of its own. Give them a [duration](Self::duration).
    pub fn every(mut self, period: Duration) -> Self {
        self.period = Some(period);
        self
    }

    /// The bytes that a file of [several windows](Self::every) may have. A window is not opened
    /// unless there is room for the largest so far, and is closed early if it fills the file.
    pub fn max_size(mut self, bytes: u64) -> Self {
        self.max_size = bytes;
        self
    }

    /// Whether to go on tracing the processes that outlive the program, which is the default. If
    /// not, they are [cut off](crate::summary::Process::is_cut_off).
    pub fn wait_for_descendants(mut self, waits: bool) -> Self {
        self.waits = waits;
        self
    }

    /// Samples these GPUs, such as a simulator's, in place of the machine's.
    pub fn nvml(mut self, nvml: Nvml) -> Self {
        self.nvml = Some(nvml);
        self
    }

    /// Up to 64 KiB of text that the file keeps for its summary, such as that it is simulated.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.label = cut(&label.into(), 64 << 10).into();
        self
    }

    /// Has `notify` told of each problem as it happens, of a backup, of a wait, and of the start
    /// and the end of a window.
    pub fn on_notice(mut self, notify: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.notify = Arc::new(notify);
        self
    }

    /// Has `each` called with every event, about a tenth of a second after it happened. They are
    /// the ones that [`Events`](crate::Events) reads from the file later.
    ///
    /// ```no_run
    /// use nvkit_trace::{Event, Options, Recorder};
    ///
    /// let options = Options::new().on_event(|event| {
    ///     if let Event::Work(work) = event {
    ///         println!("{} took {} ns", work.name, work.span.end - work.span.start);
    ///     }
    /// });
    /// Recorder::create("/dev/null", &options)?.run(std::process::Command::new("./train"))?;
    /// # Ok::<(), nvkit_trace::Error>(())
    /// ```
    ///
    /// It runs on the recorder's thread. If it is slower than the program, records are dropped and
    /// counted. If it panics, it is not called again, and the trace goes on.
    pub fn on_event(mut self, each: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.on_event = Some(Arc::new(each));
        self
    }

    /// An agent's first command. Once the window is open, there is no trigger to wait for.
    pub(super) fn start_command(&self, is_open: bool) -> Command {
        let calls = match self.api {
            Api::None => Calls::None,
            Api::Key => Calls::Key,
            Api::All => Calls::All,
        };
        let trigger = self
            .trigger
            .as_ref()
            .filter(|_| !is_open)
            .map(|it| match it {
                Trigger::CudaProfiler => protocol::Trigger::Profiler,
                Trigger::NvtxRange(name) => {
                    protocol::Trigger::Range(cut(name, LONGEST_TEXT).into())
                }
            });
        Command::Start(Request {
            calls,
            stacks: self.stacks == Stacks::Python,
            trigger,
        })
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("api", &self.api)
            .field("stacks", &self.stacks)
            .field("has_counters", &self.has_counters)
            .field("delay", &self.delay)
            .field("duration", &self.duration)
            .field("trigger", &self.trigger)
            .field("period", &self.period)
            .field("max_size", &self.max_size)
            .field("waits", &self.waits)
            .field("label", &self.label)
            .finish_non_exhaustive()
    }
}
