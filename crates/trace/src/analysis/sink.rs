//! What each event adds.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use super::gpus::Gpus;
use super::tally::Tally;
use super::threads::Threads;
use crate::event::{Event, Work, WorkKind};
use crate::summary::{Lost, Process, Summary, Trace};

/// Adds up the events of one trace. A [`Recorder`](crate::Recorder) and [`Summary::read`] both use
/// it, so their summaries are the same. Use it yourself to summarise only some events:
///
/// ```no_run
/// use nvkit_trace::{Analysis, Event, Events};
///
/// let mut analysis = Analysis::default();
/// for event in Events::open("run.pftrace")? {
///     match event? {
///         Event::Work(work) if work.name.contains("nccl") => {}
///         event => analysis.add(&event),
///     }
/// }
/// let without_nccl = analysis.finish("run.pftrace");
/// # Ok::<(), nvkit_trace::Error>(())
/// ```
#[derive(Default)]
pub struct Analysis {
    trace: Trace,
    is_ended: bool,
    /// The time of the latest event.
    latest: u64,
    /// The end of a window that the program outlasted.
    stop: Option<u64>,
    processes: BTreeMap<u32, ProcessState>,
    gpus: Gpus,
    kernels: Tally,
    /// Sets too.
    copies: Tally,
    ranges: Tally,
}

#[derive(Default)]
struct ProcessState {
    process: Process,
    lost: Lost,
    threads: Threads,
}

impl Analysis {
    /// Takes the next event.
    pub fn add(&mut self, event: &Event) {
        self.latest = self.latest.max(event.time().unwrap_or(0));
        if *event != Event::Truncated {
            self.is_ended = *event == Event::End;
        }
        self.apply(event);
    }

    /// `None` if the event is of a process that has not started.
    fn apply(&mut self, event: &Event) -> Option<()> {
        let Self {
            trace,
            processes,
            ranges,
            ..
        } = self;
        match event {
            Event::Start(start) => {
                trace.host.clone_from(&start.host);
                trace.label.clone_from(&start.label);
                (trace.start_ns, trace.has_calls) = (start.time, start.has_calls);
                (trace.is_mid_run, trace.window) = (start.is_mid_run, start.window);
            }
            Event::ProcessStart(it) => {
                processes.entry(it.process).or_default().process = Process {
                    pid: it.pid,
                    name: it.name.clone(),
                    rank: it.rank,
                    ..Process::default()
                };
            }
            Event::CudaStart(process) => processes.get_mut(process)?.process.used_cuda = true,
            Event::CutOff(process) => processes.get_mut(process)?.process.is_cut_off = true,
            Event::Loss(it) => {
                let lost = Lost {
                    dropped: it.dropped,
                    untimed: it.untimed,
                    impossible: it.impossible,
                };
                processes.get_mut(&it.process)?.lost = lost;
            }
            Event::ThreadName(it) => {
                processes
                    .get_mut(&it.process)?
                    .threads
                    .delegate(it.thread, it.works_for);
            }
            Event::Call(it) => {
                let threads = &mut processes.get_mut(&it.process)?.threads;
                threads.call(it.launch?, it.span.start, it.thread, ranges);
            }
            Event::Work(work) => self.work(work)?,
            Event::Range(it) if trace.has_calls && it.span.start <= it.span.end => {
                let own = processes.get_mut(&it.process)?.threads.ranges(it.thread);
                own.close(it.span.clone(), ranges.place(&it.name), it.is_cut, ranges);
            }
            Event::OpenRange(it) if trace.has_calls => {
                let own = processes.get_mut(&it.process)?.threads.ranges(it.thread);
                own.open(it.time, ranges.place(&it.name));
            }
            Event::Device(device) => self.gpus.add_device(device),
            Event::Gpu(gpu) => self.gpus.add_gpu(gpu),
            Event::Reading(reading) => self.gpus.readings(reading.gpu).add(reading),
            Event::ReadingStatus(it) => self.gpus.readings(it.gpu).failure.clone_from(&it.failure),
            Event::Problem(problem) => trace.problems.push(problem.text.clone()),
            Event::Note(text) => trace.notes.push(text.clone()),
            Event::Stop(time) => self.stop = Some(*time),
            Event::Failure => trace.has_failed = true,
            Event::Progress(time) => trace.duration_ns = time.saturating_sub(trace.start_ns),
            Event::Truncated => trace.is_truncated = true,
            _ => {}
        }
        Some(())
    }

    fn work(&mut self, work: &Work) -> Option<()> {
        let state = self.processes.get_mut(&work.stream.process)?;
        let gpu_time = work.span.end.checked_sub(work.span.start)?;
        let (tally, bytes) = match work.kind {
            WorkKind::Kernel(_) => (&mut self.kernels, None),
            WorkKind::Copy(bytes) | WorkKind::Set(bytes) => (&mut self.copies, Some(bytes)),
        };
        let place = tally.place(&work.name);
        tally.add(place, 1, gpu_time, bytes);
        state.process.kernels += u64::from(bytes.is_none());
        self.gpus
            .work((work.stream.process, work.stream.device), work.span.clone());
        let is_of_graph = work.graph.is_some();
        state
            .threads
            .work(work.launch?, gpu_time, is_of_graph, &mut self.ranges);
        Some(())
    }

    /// What the events have come to. `file` is the name that the summary has for their trace.
    pub fn finish(mut self, file: impl AsRef<Path>) -> Summary {
        let (mut lost, mut trace) = (Lost::default(), self.trace);
        for state in self.processes.into_values() {
            state.threads.finish(&mut self.ranges);
            lost.add(state.lost);
            trace.processes.push(state.process);
        }
        trace.file = file.as_ref().to_string_lossy().into();
        if !self.is_ended {
            trace.is_truncated = true;
            // Progress is noted only now and then.
            let lasted = self.latest.saturating_sub(trace.start_ns);
            trace.duration_ns = trace.duration_ns.max(lasted);
        }
        let is_cut_off = trace.processes.iter().any(|process| process.is_cut_off);
        let is_missing = lost.total() > 0 || trace.has_failed || is_cut_off;
        trace.gpus = self.gpus.finish(&trace, self.stop, is_missing);
        Summary {
            traces: vec![trace],
            kernels: self.kernels.finish(),
            copies: self.copies.finish(),
            cut_ranges: self.ranges.take_cut(),
            ranges: self.ranges.finish(),
            lost,
        }
    }
}

impl fmt::Debug for Analysis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Analysis").finish_non_exhaustive()
    }
}
