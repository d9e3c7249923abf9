//! From packets to events.

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::ops::Range;

use prost::Message;
use rustc_hash::FxHashMap;

use super::callstacks::CallstackReader;
use super::note::{Fact, Note};
use super::schema::{
    Category, EventType, Key, TracePacket, TrackDescriptor, TrackEvent, correlation_of,
};
use super::stream_name;
use crate::event::*;

/// Reads the packets of one trace after another. What makes no sense is left out.
#[derive(Default)]
pub(super) struct Decoder {
    /// Those that the packets so far have come to.
    pub(super) events: VecDeque<Event>,
    /// `None` before the first header.
    trace: Option<TraceState>,
}

#[derive(Default)]
struct TraceState {
    is_ended: bool,
    names: FxHashMap<u64, Name>,
    shapes: FxHashMap<u64, [u32; 3]>,
    callstacks: CallstackReader,
    tracks: FxHashMap<u64, Track>,
    /// The latest of each, since a track repeats it.
    thread_names: HashMap<(u32, u32), (String, Option<u32>)>,
    stream_names: HashMap<Stream, String>,
    /// A slice's two packets are always next to each other. These are the first's time and event.
    begun: Option<u64>,
    beginning: TrackEvent,
    /// A problem's mark comes just before its note.
    marked: u64,
}

enum Track {
    Stream(Stream),
    Thread {
        process: u32,
        thread: u32,
        is_nested: bool,
    },
    Samples {
        process: u32,
        thread: u32,
    },
    Gauge {
        gpu: u32,
        name: Name,
        unit: Name,
    },
}

impl Decoder {
    /// It leaves `packet` ready for the next to be merged into it.
    pub(super) fn add(&mut self, packet: &mut TracePacket) {
        let fact = packet.note.as_ref().and_then(|note| note.fact.as_ref());
        if let Some(Fact::Header(_)) = fact {
            self.end_trace(false);
        }
        let trace = self.trace.get_or_insert_default();
        trace.is_ended = matches!(fact, Some(Fact::End(())));
        if let Some(data) = packet.interned_data.take() {
            trace.callstacks.add(&data);
            let names = data
                .event_names
                .iter()
                .map(|it| (it.iid, (&*it.name).into()));
            trace.names.extend(names);
            let shapes = data.debug_annotation_string_values.iter();
            trace
                .shapes
                .extend(shapes.map(|it| (it.iid, shape(&it.name))));
        }
        if let Some(track) = packet.track_descriptor.take() {
            self.events
                .extend(trace.describe(&track, packet.note.as_deref()));
        }
        if let Some(note) = packet.note.take() {
            self.events.extend(trace.note(*note));
        }
        if let (time, Some(event)) = (packet.timestamp.take(), &mut packet.track_event) {
            if let Some(event) = time.and_then(|time| trace.track_event(event, time)) {
                self.events.push_back(event);
            }
            event.clear();
        }
        packet.clock_snapshot = None;
    }

    /// `is_damaged` says that something which is no packet came after the last one.
    pub(super) fn end_trace(&mut self, is_damaged: bool) {
        if self
            .trace
            .take()
            .is_some_and(|trace| is_damaged || !trace.is_ended)
        {
            self.events.push_back(Event::Truncated);
        }
    }
}

impl TraceState {
    fn note(&mut self, Note { process, fact }: Note) -> Option<Event> {
        Some(match fact? {
            Fact::Header(it) => Event::Start(Start {
                time: it.start,
                source: Source::Nvkit,
                call_cost: Start::OWN_CALL_COST,
                host: it.host,
                label: Some(it.label).filter(|label| !label.is_empty()),
                has_calls: !it.lacks_calls,
                has_counters: it.has_counters,
                is_mid_run: it.is_mid_run,
                window: it.window,
            }),
            Fact::Process(it) => Event::ProcessStart(ProcessStart {
                process,
                pid: it.pid,
                name: it.name,
                rank: it.rank,
            }),
            Fact::CudaStarted(()) => Event::CudaStart(process),
            Fact::Gpu(it) if process == 0 => Event::Gpu(GpuInfo {
                index: it.number,
                name: it.name,
                uuid: it.uuid,
            }),
            Fact::Gpu(it) => Event::Device(Device {
                process,
                ordinal: it.number,
                name: it.name,
                uuid: it.uuid,
                mig_uuid: it.mig_uuid,
            }),
            Fact::OpenRange(it) => Event::OpenRange(Mark {
                process,
                thread: it.thread,
                name: (&*it.name).into(),
                time: it.start,
            }),
            Fact::Problem(text) => Event::Problem(Problem {
                time: self.marked,
                text,
            }),
            Fact::Loss(it) => Event::Loss(Loss {
                process,
                dropped: it.dropped,
                untimed: it.untimed,
                impossible: it.impossible,
            }),
            Fact::CutOff(()) => Event::CutOff(process),
            Fact::Note(text) => Event::Note(text),
            Fact::Stop(time) => Event::Stop(time),
            Fact::Time(time) => Event::Progress(time),
            Fact::End(()) => Event::End,
            Fact::Failed(()) => Event::Failure,
            Fact::GaugeFailure(it) => Event::ReadingStatus(ReadingStatus {
                gpu: it.gpu,
                failure: it.cause,
            }),
            Fact::Counters(it) => Event::Counters(it.into()),
            Fact::FileOrigin(it) => {
                self.callstacks.add_origin(it);
                return None;
            }
            Fact::StreamTrack(_)
            | Fact::ThreadTrack(_)
            | Fact::SampleTrack(_)
            | Fact::GaugeTrack(_) => return None,
        })
    }

    /// Returns the name that this gives to a thread or a stream, if it is a new one.
    fn describe(&mut self, track: &TrackDescriptor, note: Option<&Note>) -> Option<Event> {
        let (mut works_for, process) = (None, note.map_or(0, |note| note.process));
        let new = match note.and_then(|note| note.fact.as_ref()) {
            Some(&Fact::StreamTrack(device)) => Some(Track::Stream(
                stream_name::read(&track.name, process, device).0,
            )),
            Some(Fact::ThreadTrack(it)) => {
                works_for = it.works_for;
                Some(Track::Thread {
                    process,
                    thread: it.thread,
                    is_nested: track.thread.is_some(),
                })
            }
            Some(&Fact::SampleTrack(thread)) => Some(Track::Samples { process, thread }),
            Some(Fact::GaugeTrack(it)) => {
                let unit = track.counter.as_ref().map_or("", |it| &it.unit_name);
                Some(Track::Gauge {
                    gpu: it.gpu,
                    name: (&*track.name).into(),
                    unit: unit.into(),
                })
            }
            _ => None,
        };
        self.tracks.extend(new.map(|new| (track.uuid, new)));
        match *self.tracks.get(&track.uuid)? {
            Track::Stream(stream) => {
                let name = stream_name::read(&track.name, 0, 0).1?.to_owned();
                let old = self.stream_names.insert(stream, name.clone());
                (old.as_ref() != Some(&name))
                    .then_some(Event::StreamName(StreamName { stream, name }))
            }
            Track::Thread {
                process, thread, ..
            } => {
                let old = self.thread_names.entry((process, thread)).or_default();
                let name = track.thread.as_ref().map_or(&old.0, |it| &it.thread_name);
                let (name, works_for) = (name.clone(), works_for.or(old.1));
                let old = mem::replace(old, (name.clone(), works_for));
                ((&old.0, old.1) != (&name, works_for)).then_some(Event::ThreadName(ThreadName {
                    process,
                    thread,
                    name,
                    works_for,
                }))
            }
            Track::Samples { .. } | Track::Gauge { .. } => None,
        }
    }

    fn track_event(&mut self, event: &mut TrackEvent, time: u64) -> Option<Event> {
        let begun = self.begun.take();
        if event.r#type() == EventType::SliceBegin {
            self.begun = Some(time);
            mem::swap(&mut self.beginning, event);
            return None;
        }
        match (event.r#type(), self.tracks.get(&event.track_uuid)) {
            (EventType::SliceEnd, Some(track)) if self.beginning.track_uuid == event.track_uuid => {
                let start = begun.filter(|&start| start <= time)?;
                return self.slice(track, &self.beginning, start..time);
            }
            (
                EventType::Instant,
                Some(&Track::Thread {
                    process, thread, ..
                }),
            ) => {
                let name = self.name(event);
                return Some(Event::Mark(Mark {
                    process,
                    thread,
                    name,
                    time,
                }));
            }
            (EventType::Instant, Some(&Track::Samples { process, thread })) => {
                return Some(Event::Sample(Sample {
                    process,
                    thread,
                    time,
                    stack: self.callstacks.get(event.callstack_iid).0?,
                }));
            }
            (EventType::Instant, None) => self.marked = time,
            (EventType::Counter, Some(Track::Gauge { gpu, name, unit })) => {
                return Some(Event::Reading(Reading {
                    gpu: *gpu,
                    name: name.clone(),
                    unit: unit.clone(),
                    time,
                    value: event.double_counter_value(),
                }));
            }
            _ => {}
        }
        None
    }

    fn slice(&self, track: &Track, slice: &TrackEvent, span: Range<u64>) -> Option<Event> {
        let annotation = |key: Key| {
            slice
                .debug_annotations
                .iter()
                .find(|it| it.name_iid == key as i32)
        };
        let number = |key| annotation(key)?.uint_value;
        let sides = |key| {
            let annotation = annotation(key)?;
            let interned = self.shapes.get(&annotation.string_value_iid).copied();
            interned.or_else(|| annotation.string_value.as_deref().map(shape))
        };
        let (name, launch) = (
            self.name(slice),
            slice.flow_ids.first().copied().map(correlation_of),
        );
        let (stack, node_stack) = self.callstacks.get(slice.callstack_iid);
        Some(match (slice.category_iids(), track) {
            (category, &Track::Stream(stream)) => {
                let kind = match category {
                    Category::Kernel => WorkKind::Kernel(Kernel {
                        grid: sides(Key::Grid).unwrap_or_default(),
                        block: sides(Key::Block).unwrap_or_default(),
                        registers: number(Key::Registers).unwrap_or(0) as u32,
                        shared_memory: number(Key::SharedMemory).unwrap_or(0),
                    }),
                    Category::Copy => WorkKind::Copy(number(Key::Bytes).unwrap_or(0)),
                    Category::Set => WorkKind::Set(number(Key::Bytes).unwrap_or(0)),
                    _ => return None,
                };
                let graph = number(Key::Graph).map(|graph| graph as u32);
                Event::Work(Work {
                    stream,
                    name,
                    span,
                    kind,
                    launch,
                    graph,
                    stack,
                    node_stack,
                })
            }
            (
                Category::Call,
                &Track::Thread {
                    process,
                    thread,
                    is_nested,
                },
            ) => Event::Call(Call {
                process,
                thread,
                name,
                span,
                launch,
                bytes: number(Key::Bytes),
                status: number(Key::Status).unwrap_or(0) as u32,
                stack,
                is_nested,
            }),
            (
                Category::Nvtx,
                &Track::Thread {
                    process,
                    thread,
                    is_nested,
                },
            ) => Event::Range(NvtxRange {
                process,
                thread,
                name,
                span,
                is_finished: annotation(Key::Unfinished).is_none(),
                is_cut: annotation(Key::Cut).is_some(),
                is_nested,
            }),
            _ => return None,
        })
    }

    fn name(&self, event: &TrackEvent) -> Name {
        let interned = self.names.get(&event.name_iid).cloned();
        interned.unwrap_or_else(|| (&*event.name).into())
    }
}

/// From such as `256x1x1`.
fn shape(text: &str) -> [u32; 3] {
    let mut sides = text.split('x').map(|side| side.parse().unwrap_or(0));
    std::array::from_fn(|_| sides.next().unwrap_or(0))
}
