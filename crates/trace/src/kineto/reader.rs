//! From a file's activities to events.

use std::collections::VecDeque;
use std::io::{self, Read};

use nvkit_core::trace_names::starts_work;

use super::activity::{Activity, Kind};
use super::document::{self, Document};
use super::json::Json;
use super::sorter::Sorted;
use crate::event::*;

/// A file is of one process.
const PROCESS: u32 = 1;

/// CUPTI gives a time of 0 to what it could not time. That is what 0 means in a file whose other
/// times all lie beyond this, as those of a real clock do.
const FAR_FROM_ZERO: u64 = 10_000_000_000;

/// What the profiler adds to a launch and to an operator, as `docs/benchmarks.md` measures it.
const CALL_COST: u64 = 5000;
const OPERATOR_COST: u64 = 2000;

/// More graph launches than this are not queued at once.
const MOST_GRAPH_LAUNCHES: usize = 1 << 12;

pub(crate) struct Reader<R> {
    json: Json<R>,
    /// `None` once the file has ended or failed.
    trace: Option<OpenTrace>,
    events: VecDeque<Event>,
}

struct OpenTrace {
    document: Document,
    activities: Sorted<Activity>,
    /// Activities before this are untimed.
    start: u64,
    /// For each name, whether it is that of a function that starts work.
    starts_work: Vec<bool>,
    /// The latest ones, in order. Many of Kineto's releases do not say which work is of a graph.
    graph_launches: VecDeque<u32>,
}

impl<R: Read> Reader<R> {
    /// It reads the first trace to its end.
    pub(crate) fn new(input: R) -> io::Result<Self> {
        let mut reader = Self {
            json: Json::new(input),
            trace: None,
            events: VecDeque::new(),
        };
        reader.begin()?;
        Ok(reader)
    }

    pub(crate) fn next(&mut self) -> io::Result<Option<Event>> {
        while let (true, Some(trace)) = (self.events.is_empty(), &mut self.trace) {
            match trace.activities.next() {
                Ok(Some(activity)) if activity.start() < trace.start => trace.document.untimed += 1,
                Ok(Some(activity)) => return Ok(Some(trace.event(&activity))),
                Ok(None) => self.end()?,
                Err(error) => {
                    self.trace = None;
                    return Err(error);
                }
            }
        }
        Ok(self.events.pop_front())
    }

    fn begin(&mut self) -> io::Result<()> {
        let (mut document, activities) = document::read(&mut self.json)?;
        let start = document
            .span
            .as_ref()
            .map(|it| it.start)
            .filter(|&it| it > FAR_FROM_ZERO)
            .unwrap_or(0);
        // Each time fits once that is added.
        if document
            .span
            .as_ref()
            .is_some_and(|it| it.end.checked_add(document.base_time).is_none())
        {
            document.base_time = 0;
        }
        self.events.extend(opening(&document, start));
        self.trace = Some(OpenTrace {
            starts_work: document.names.iter().map(|it| starts_work(it)).collect(),
            document,
            activities,
            start,
            graph_launches: VecDeque::new(),
        });
        Ok(())
    }

    fn end(&mut self) -> io::Result<()> {
        let Some(OpenTrace { document, .. }) = self.trace.take() else {
            return Ok(());
        };
        let time = document.base_time + document.span.map_or(0, |it| it.end);
        if let untimed @ 1.. = document.untimed {
            self.events.push_back(Event::Loss(Loss {
                process: PROCESS,
                dropped: 0,
                untimed,
                impossible: 0,
            }));
        }
        if let count @ 1.. = document.invalid {
            let text = format!(
                "the file has events that are not valid JSON, and these are left out: {count}"
            );
            self.events
                .extend([Event::Problem(Problem { time, text }), Event::Failure]);
        }
        self.events.push_back(Event::Progress(time));
        // Files may have been joined.
        let next = if document.is_whole {
            self.json.peek()?
        } else {
            None
        };
        let has_more = next == Some(b'{');
        let is_whole = document.is_whole && (has_more || next.is_none() && !self.json.is_damaged);
        self.events.push_back(if is_whole {
            Event::End
        } else {
            Event::Truncated
        });
        match has_more.then(|| self.begin()) {
            Some(Err(error)) if error.kind() == io::ErrorKind::InvalidData => {
                self.events.push_back(Event::Truncated);
            }
            Some(Err(error)) => {
                self.events.clear();
                return Err(error);
            }
            _ => {}
        }
        Ok(())
    }
}

/// The events that come before any activity.
fn opening(document: &Document, start: u64) -> Vec<Event> {
    let (process, pid) = (PROCESS, document.pid.unwrap_or(0));
    let mut events = vec![
        Event::Start(Start {
            time: document.base_time + start,
            source: Source::TorchProfiler,
            call_cost: CALL_COST + OPERATOR_COST * document.operators / document.launches.max(1),
            host: document.host.clone(),
            label: None,
            has_calls: document.has_calls,
            has_counters: false,
            is_mid_run: true,
            window: None,
        }),
        Event::ProcessStart(ProcessStart {
            process,
            pid,
            name: document
                .process_names
                .get(&pid)
                .cloned()
                .unwrap_or_default(),
            rank: document.rank,
        }),
    ];
    events.extend(document.has_calls.then_some(Event::CudaStart(process)));
    events.extend(document.device_names.iter().map(|(&ordinal, name)| {
        Event::Device(Device {
            process,
            ordinal,
            name: Some(name.clone()),
            uuid: None,
            mig_uuid: None,
        })
    }));
    let mut threads = document.thread_names.clone();
    // Those of streams are among them.
    threads.retain(|_, name| !name.starts_with("stream"));
    document
        .autograd_threads
        .iter()
        .for_each(|&it| _ = threads.entry(it).or_default());
    events.extend(threads.into_iter().map(|(thread, name)| {
        let is_autograd =
            name.contains("pt_autograd") || document.autograd_threads.contains(&thread);
        let works_for = (is_autograd && thread != pid).then_some(pid);
        Event::ThreadName(ThreadName {
            process,
            thread,
            name,
            works_for,
        })
    }));
    events
}

impl OpenTrace {
    fn event(&mut self, activity: &Activity) -> Event {
        let (process, thread) = (PROCESS, activity.track);
        let name = self.document.names[activity.name as usize].clone();
        let start = self.document.base_time.saturating_add(activity.start());
        let span = start..start.saturating_add(activity.duration);
        let launch = Some(activity.launch).filter(|&it| it != 0 && self.document.has_calls);
        let kind = match Kind::from(activity.kind) {
            Kind::OpenRange => {
                return Event::OpenRange(Mark {
                    process,
                    thread,
                    name,
                    time: start,
                });
            }
            Kind::Range => {
                let (is_finished, is_cut, is_nested) = (true, false, false);
                return Event::Range(NvtxRange {
                    process,
                    thread,
                    name,
                    span,
                    is_finished,
                    is_cut,
                    is_nested,
                });
            }
            Kind::Call => {
                let launch = launch.filter(|_| self.starts_work[activity.name as usize]);
                if let Some(launch) = launch.filter(|_| name.contains("GraphLaunch")) {
                    self.note_graph_launch(launch);
                }
                let (bytes, status, is_nested) = (None, 0, false);
                return Event::Call(Call {
                    process,
                    thread,
                    name,
                    span,
                    launch,
                    bytes,
                    status,
                    stack: None,
                    is_nested,
                });
            }
            Kind::Copy => WorkKind::Copy(activity.bytes),
            Kind::Set => WorkKind::Set(activity.bytes),
            Kind::Kernel => WorkKind::Kernel(Kernel {
                grid: activity.grid,
                block: activity.block.map(u32::from),
                registers: activity.registers.into(),
                shared_memory: activity.bytes,
            }),
        };
        let is_of_graph =
            activity.graph != 0 || self.graph_launches.binary_search(&activity.launch).is_ok();
        Event::Work(Work {
            stream: Stream {
                process,
                device: activity.device,
                id: activity.track,
                context: None,
            },
            name,
            span,
            kind,
            launch,
            graph: is_of_graph.then_some(activity.graph),
            stack: None,
            node_stack: None,
        })
    }

    fn note_graph_launch(&mut self, launch: u32) {
        let at = self.graph_launches.partition_point(|&it| it < launch);
        self.graph_launches.insert(at, launch);
        if self.graph_launches.len() > MOST_GRAPH_LAUNCHES {
            self.graph_launches.pop_front();
        }
    }
}
