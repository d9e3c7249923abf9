//! Adding up packets. The recorder and the reader both feed this, so their summaries are the same.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use rustc_hash::FxHashMap;

use super::gpus::Gpus;
use super::tally::Tally;
use super::threads::Threads;
use super::{Lost, Process, Summary, Trace};
use crate::file::note::{Fact, GaugeTrack, Note, ThreadTrack};
use crate::file::schema::{Category, EventType, Key, TracePacket, TrackEvent, correlation_of};

#[derive(Default)]
pub(crate) struct Analysis {
    trace: Trace,
    is_ended: bool,
    /// The time of the latest event.
    latest: u64,
    names: FxHashMap<u64, Name>,
    tracks: FxHashMap<u64, Track>,
    /// A slice's two packets are always next to each other.
    begun: Option<Begun>,
    processes: BTreeMap<u32, ProcessState>,
    gpus: Gpus,
    /// Of kernels, of copies and sets, and of ranges.
    tallies: [Tally; 3],
}

const KERNELS: usize = 0;
const COPIES: usize = 1;
const RANGES: usize = 2;

struct Name {
    text: String,
    /// In each tally, once it has been looked up.
    places: [Option<usize>; 3],
}

#[derive(Clone, Copy)]
enum Track {
    Stream { process: u32, device: u32 },
    Thread { process: u32, thread: ThreadTrack },
    Gauge(GaugeTrack),
}

struct Begun {
    start: u64,
    track: u64,
    tally: usize,
    place: usize,
    bytes: Option<u64>,
    correlation: Option<u32>,
    is_of_graph: bool,
}

#[derive(Default)]
struct ProcessState {
    process: Process,
    lost: Lost,
    threads: Threads,
}

impl Analysis {
    pub(crate) fn add(&mut self, packet: &TracePacket) {
        self.is_ended = false;
        for name in packet
            .interned_data
            .iter()
            .flat_map(|data| &data.event_names)
        {
            self.names.insert(
                name.iid,
                Name {
                    text: name.name.clone(),
                    places: [None; 3],
                },
            );
        }
        if let Some(note) = &packet.note {
            self.note(
                note,
                packet
                    .track_descriptor
                    .as_ref()
                    .map_or(0, |track| track.uuid),
            );
        }
        if let (Some(event), Some(time)) = (&packet.track_event, packet.timestamp) {
            self.latest = self.latest.max(time);
            match (
                event.r#type(),
                self.begun.take(),
                self.tracks.get(&event.track_uuid).copied(),
            ) {
                (EventType::SliceBegin, _, Some(track)) => self.begin(event, time, track),
                (EventType::SliceEnd, Some(begun), Some(track))
                    if begun.track == event.track_uuid && begun.start <= time =>
                {
                    self.end(&begun, begun.start..time, track);
                }
                (EventType::Counter, _, Some(Track::Gauge(track))) => {
                    let readings = self.gpus.readings(track.gpu);
                    readings.add(track.gauge(), time, event.double_counter_value());
                }
                _ => {}
            }
        }
    }

    fn note(&mut self, note: &Note, track: u64) {
        let process = note.process;
        let state = self.processes.get_mut(&process);
        match (&note.fact, state) {
            (Some(Fact::Header(header)), _) => {
                self.trace.host.clone_from(&header.host);
                self.trace.label = Some(header.label.clone()).filter(|label| !label.is_empty());
                self.trace.start_ns = header.start;
                self.trace.has_calls = !header.lacks_calls;
            }
            (Some(Fact::Process(it)), _) => {
                let (pid, name, rank) = (it.pid, it.name.clone(), it.rank);
                self.processes.entry(process).or_default().process = Process {
                    pid,
                    name,
                    rank,
                    ..Process::default()
                };
            }
            (Some(Fact::CudaStarted(())), Some(state)) => state.process.used_cuda = true,
            (Some(Fact::CutOff(())), Some(state)) => state.process.is_cut_off = true,
            (Some(Fact::Loss(it)), Some(state)) => {
                state.lost = Lost {
                    dropped: it.dropped,
                    untimed: it.untimed,
                    impossible: it.impossible,
                };
            }
            (Some(Fact::OpenRange(range)), Some(state)) if self.trace.has_calls => {
                let place = self.tallies[RANGES].place(&range.name);
                state.threads.ranges(range.thread).open(range.start, place);
            }
            (Some(Fact::Gpu(gpu)), _) => self.gpus.describe(process, gpu),
            (Some(Fact::GaugeFailure(it)), _) => {
                self.gpus.readings(it.gpu).failure.clone_from(&it.cause);
            }
            (&Some(Fact::StreamTrack(device)), _) => {
                self.tracks.insert(track, Track::Stream { process, device });
            }
            (&Some(Fact::ThreadTrack(thread)), _) => {
                self.tracks.insert(track, Track::Thread { process, thread });
            }
            (&Some(Fact::GaugeTrack(gauge)), _) => {
                _ = self.tracks.insert(track, Track::Gauge(gauge))
            }
            (Some(Fact::Problem(text)), _) => self.trace.problems.push(text.clone()),
            (&Some(Fact::Time(time)), _) => {
                self.trace.duration_ns = time.saturating_sub(self.trace.start_ns);
            }
            (Some(Fact::Failed(())), _) => self.trace.has_failed = true,
            (Some(Fact::End(())), _) => self.is_ended = true,
            _ => {}
        }
    }

    fn begin(&mut self, event: &TrackEvent, start: u64, track: Track) {
        let correlation = event.flow_ids.first().copied().map(correlation_of);
        let tally = match (event.category_iids(), track) {
            (Category::Kernel, _) => KERNELS,
            (Category::Copy | Category::Set, _) => COPIES,
            (Category::Nvtx, _) if self.trace.has_calls => RANGES,
            (Category::Call, Track::Thread { process, thread }) => {
                if let (Some(state), Some(correlation)) =
                    (self.processes.get_mut(&process), correlation)
                {
                    state
                        .threads
                        .call(correlation, start, thread, &mut self.tallies[RANGES]);
                }
                return;
            }
            _ => return,
        };
        let totals = &mut self.tallies[tally];
        let place = match self.names.get_mut(&event.name_iid) {
            Some(name) => *name.places[tally].get_or_insert_with(|| totals.place(&name.text)),
            None => totals.place(&event.name),
        };
        let annotation = |key| {
            event
                .debug_annotations
                .iter()
                .find(|it| it.name_iid() == key)
        };
        self.begun = Some(Begun {
            start,
            track: event.track_uuid,
            tally,
            place,
            bytes: annotation(Key::Bytes).and_then(|it| it.uint_value),
            correlation,
            is_of_graph: annotation(Key::Graph).is_some(),
        });
    }

    fn end(&mut self, begun: &Begun, times: Range<u64>, track: Track) {
        let (Track::Stream { process, .. } | Track::Thread { process, .. }) = track else {
            return;
        };
        let Some(state) = self.processes.get_mut(&process) else {
            return;
        };
        match (track, begun.tally) {
            (Track::Thread { thread, .. }, RANGES) => {
                let ranges = state.threads.ranges(thread.thread);
                ranges.close(times, begun.place, &mut self.tallies[RANGES]);
            }
            (Track::Stream { device, .. }, KERNELS | COPIES) => {
                let gpu_time = times.end - times.start;
                self.tallies[begun.tally].add(begun.place, 1, gpu_time, begun.bytes);
                self.gpus.work((process, device), times);
                state.process.kernels += u64::from(begun.tally == KERNELS);
                if let Some(correlation) = begun.correlation {
                    state.threads.work(
                        correlation,
                        gpu_time,
                        begun.is_of_graph,
                        &mut self.tallies[RANGES],
                    );
                }
            }
            _ => {}
        }
    }

    /// `is_cut` says that the file lacks packets, whatever the last one was.
    pub(crate) fn finish(mut self, file: &Path, is_cut: bool) -> Summary {
        let mut lost = Lost::default();
        for state in self.processes.into_values() {
            state.threads.finish(&mut self.tallies[RANGES]);
            lost.add(state.lost);
            self.trace.processes.push(state.process);
        }
        let [kernels, copies, ranges] = self.tallies.map(|tally| {
            // The last slice of a cut file may have a name and no end.
            let mut totals = tally.finish();
            totals.retain(|total| total.count > 0);
            totals
        });
        let mut trace = Trace {
            file: file.to_string_lossy().into(),
            is_truncated: is_cut || !self.is_ended,
            ..self.trace
        };
        if !self.is_ended {
            // The time is noted only now and then.
            let lasted = self.latest.saturating_sub(trace.start_ns);
            trace.duration_ns = trace.duration_ns.max(lasted);
        }
        trace.gpus = self.gpus.finish(&trace);
        Summary {
            traces: vec![trace],
            kernels,
            copies,
            ranges,
            lost,
        }
    }
}
