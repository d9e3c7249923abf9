//! What each event adds.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::{fmt, mem};

use super::counters::Counters;
use super::findings::judge;
use super::gpus::Gpus;
use super::host::{Action, Entry, Transfer};
use super::threads::Threads;
use super::timeline::Logs;
use super::totals::Totals;
use crate::event::{Call, Event, Mark, NvtxRange, Source, Work};
use crate::overlay::Overlay;
use crate::summary::{Line, Lost, Process, Summary, Trace};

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
///
/// The order of the events changes no result, as long as none comes after work that began over a
/// second later, or after 250,000 later pieces of work.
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
    logs: Logs,
    totals: Totals,
    /// It is there if the trace has any.
    counters: Option<Counters>,
}

#[derive(Default)]
struct ProcessState {
    process: Process,
    lost: Lost,
    threads: Threads,
}

impl Analysis {
    /// One that also has [overlays](Self::take_overlays).
    pub(crate) fn with_overlays() -> Self {
        let mut analysis = Self::default();
        analysis.gpus.overlays = Some(Vec::new());
        analysis
    }

    /// Takes the next event.
    pub fn add(&mut self, event: &Event) {
        self.latest = self.latest.max(event.time().unwrap_or(0));
        if !matches!(event, Event::Truncated) {
            self.is_ended = matches!(event, Event::End);
        }
        self.apply(event);
    }

    /// `None` if the event is of a process that has not started.
    fn apply(&mut self, event: &Event) -> Option<()> {
        let Self {
            trace, processes, ..
        } = self;
        match event {
            Event::Start(start) => {
                trace.host.clone_from(&start.host);
                trace.label.clone_from(&start.label);
                (trace.source, trace.call_cost) = (start.source, start.call_cost);
                (trace.start_ns, trace.has_calls) = (start.time, start.has_calls);
                (trace.is_mid_run, trace.window) = (start.is_mid_run, start.window);
                self.counters = start.has_counters.then(Counters::default);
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
            Event::Call(call) => self.call(call)?,
            Event::Work(work) => self.work(work)?,
            Event::Range(range) if trace.has_calls => self.range(range)?,
            Event::OpenRange(start) if trace.has_calls => self.open_range(start)?,
            Event::Sample(it) if processes.contains_key(&it.process) => {
                let line = self.totals.lines.id(it.stack.line());
                let log = self.logs.entry(it.process).or_default();
                log.samples.add(it.thread, it.time, line);
            }
            Event::Counters(sample) => self.count(|it| it.add_sample(sample)),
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

    /// `add` returns whether it is time to settle some.
    fn count(&mut self, add: impl FnOnce(&mut Counters) -> bool) {
        if let Some(counters) = &mut self.counters
            && add(counters)
        {
            counters.settle(false, |device| self.gpus.index_of(device));
        }
    }

    fn call(&mut self, call: &Call) -> Option<()> {
        let (state, Range { start, end }) =
            (self.processes.get_mut(&call.process)?, call.span.clone());
        end.checked_sub(start)?;
        let function = self.totals.add_call(call);
        let entry = Entry {
            start,
            end,
            action: function.action.or(call.launch.map(|_| Action::Launch))?,
            thread: call.thread,
            tag: function.tag,
            launch: call.launch.unwrap_or(0),
            line: (call.stack.as_ref()).map(|it| self.totals.lines.id(it.line())),
        };
        let log = self.logs.entry(call.process).or_default();
        if let Some(launch) = call.launch {
            state
                .threads
                .call(launch, start, call.thread, &mut self.totals.ranges);
            log.add_launch(&entry);
        }
        log.add(entry);
        Some(())
    }

    fn work(&mut self, work: &Work) -> Option<()> {
        let process = work.stream.process;
        let state = self.processes.get_mut(&process)?;
        let gpu_time = work.span.end.checked_sub(work.span.start)?;
        let (piece, copy) = self.totals.add_work(work);
        state.process.kernels += u64::from(piece.name.is_kernel());
        if let (Some(copy), Some(launch), None) = (copy, work.launch, work.graph) {
            let transfer = Transfer {
                start: piece.start,
                end: piece.end,
                class: piece.class,
                is_pageable: copy.is_pageable,
            };
            self.logs
                .entry(process)
                .or_default()
                .add_transfer(launch, transfer);
        }
        if let Some(launch) = work.launch {
            let is_of_graph = work.graph.is_some();
            (state.threads).work(launch, gpu_time, is_of_graph, &mut self.totals.ranges);
        }
        let device = (process, work.stream.device);
        self.gpus.work(device, piece, &mut self.logs);
        self.count(|it| it.add_work(device, work.span.clone(), piece.name));
        Some(())
    }

    fn range(&mut self, range: &NvtxRange) -> Option<()> {
        let NvtxRange {
            process,
            thread,
            ref span,
            ..
        } = *range;
        span.end.checked_sub(span.start)?;
        let own = self.processes.get_mut(&process)?.threads.ranges(thread);
        let place = self.totals.ranges.place(&range.name);
        own.close(span.clone(), place, range.is_cut, &mut self.totals.ranges);
        let end = (range.is_finished && !range.is_cut).then_some(span.end);
        self.log_range(process, thread, place, span.start, end);
        Some(())
    }

    fn open_range(&mut self, start: &Mark) -> Option<()> {
        let own = self
            .processes
            .get_mut(&start.process)?
            .threads
            .ranges(start.thread);
        let place = self.totals.ranges.place(&start.name);
        own.open(start.time, place);
        self.log_range(start.process, start.thread, place, start.time, None);
        Some(())
    }

    fn log_range(&mut self, process: u32, thread: u32, place: usize, start: u64, end: Option<u64>) {
        let (name, log) = (
            self.totals.range_name(place),
            self.logs.entry(process).or_default(),
        );
        let mut add = |time, action| {
            log.add(Entry {
                start: time,
                end: time,
                action,
                thread,
                tag: name.tag,
                launch: 0,
                line: None,
            });
        };
        // One that was open before a window is said to start with that.
        if start > self.trace.start_ns || self.trace.source != Source::Nvkit {
            add(start, name.start);
        }
        if let (Some(end), Action::StepStart { .. }) = (end, name.start) {
            add(end, Action::StepEnd);
        }
    }

    /// Those that have become known since the last time.
    pub(crate) fn take_overlays(&mut self) -> Vec<Overlay> {
        self.gpus
            .overlays
            .as_mut()
            .map(mem::take)
            .unwrap_or_default()
    }

    /// Accounts for the work that is still held back. No more may come.
    pub(crate) fn close(&mut self) {
        let lacks_records = |it: &ProcessState| it.process.is_cut_off || it.lost.total() > 0;
        let is_missing = self.trace.has_failed || self.processes.values().any(lacks_records);
        self.gpus
            .close(self.stop, is_missing, self.trace.has_calls, &mut self.logs);
    }

    /// What the events have come to. `file` is the name that the summary has for their trace.
    pub fn finish(mut self, file: impl AsRef<Path>) -> Summary {
        self.close();
        let (mut lost, mut trace, mut totals) = (Lost::default(), self.trace, self.totals);
        trace.file = file.as_ref().to_string_lossy().into();
        if !self.is_ended {
            trace.is_truncated = true;
            // Progress is noted only now and then.
            let lasted = self.latest.saturating_sub(trace.start_ns);
            trace.duration_ns = trace.duration_ns.max(lasted);
        }
        let rank_of = |process: &u32| self.processes.get(process)?.process.rank;
        if let Some(mut counters) = self.counters {
            counters.settle(true, |device| self.gpus.index_of(device));
            trace.counters = counters.of_gpus(|gpu| self.gpus.other_processes(gpu));
            for (place, total) in totals.kernels.totals_mut().iter_mut().enumerate() {
                total.counters = counters.of_kernel(place, total);
            }
        }
        let lines = Line::merge(totals.lines.of_work().chain(self.gpus.idle_lines(&totals)));
        trace.gpus = self.gpus.finish(&trace, &totals, rank_of);
        for state in self.processes.into_values() {
            state.threads.finish(&mut totals.ranges);
            lost.add(state.lost);
            trace.processes.push(state.process);
        }
        let mut summary = Summary {
            traces: vec![trace],
            lines,
            stacks: totals.stacks(),
            kernels: totals.kernels.finish(),
            copies: totals.copies.finish(),
            calls: totals.calls.finish(),
            cut_ranges: totals.ranges.take_cut(),
            ranges: totals.ranges.finish(),
            lost,
            ..Summary::default()
        };
        judge(&mut summary);
        summary
    }
}

impl fmt::Debug for Analysis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Analysis").finish_non_exhaustive()
    }
}
