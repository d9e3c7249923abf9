//! The tracks of each process and each GPU, which are made as events need them.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::lanes::Lanes;
use super::note::{self, Fact, GaugeTrack, NUMBERED_GAUGES, ThreadTrack};
use super::packets::Packets;
use super::schema::{CounterDescriptor, ProcessDescriptor, ThreadDescriptor, TrackDescriptor};
use super::stream_name;
use crate::event::{GpuInfo, Name, ProcessStart, Reading, Stream, StreamName, ThreadName};

pub(super) struct ProcessTracks {
    pub(super) start: ProcessStart,
    track: u64,
    threads: FxHashMap<u32, ThreadTracks>,
    /// With the program's name for each.
    streams: FxHashMap<Stream, (Option<String>, Lanes)>,
    /// By the device's number and the start of the track's name.
    overlays: FxHashMap<(u32, &'static str), u64>,
}

#[derive(Default)]
struct ThreadTracks {
    name: String,
    works_for: Option<u32>,
    own: Option<u64>,
    /// For what does not nest on that.
    overlapping: Lanes,
}

impl ProcessTracks {
    pub(super) fn new(start: &ProcessStart, packets: &mut Packets) -> Self {
        let ProcessStart { pid, rank, .. } = *start;
        let process = ProcessDescriptor {
            pid,
            process_name: start.title(),
        };
        let track = TrackDescriptor {
            process: Some(process),
            ..Default::default()
        };
        let fact = Fact::Process(note::Process {
            pid,
            name: start.name.clone(),
            rank,
        });
        Self {
            start: start.clone(),
            track: packets.new_track(track, Some((start.process, fact))),
            threads: FxHashMap::default(),
            streams: FxHashMap::default(),
            overlays: FxHashMap::default(),
        }
    }

    pub(super) fn name_thread(&mut self, named: &ThreadName, packets: &mut Packets) {
        let thread = self.threads.entry(named.thread).or_default();
        (thread.name, thread.works_for) = (named.name.clone(), named.works_for);
        thread.describe(&self.start, named.thread, packets);
    }

    /// The track for a slice of a thread. Pass its span if it does not nest.
    pub(super) fn thread(
        &mut self,
        id: u32,
        overlapping: Option<&Range<u64>>,
        packets: &mut Packets,
    ) -> u64 {
        let thread = self.threads.entry(id).or_default();
        let Some(span) = overlapping else {
            return thread
                .own
                .unwrap_or_else(|| thread.describe(&self.start, id, packets));
        };
        let fact = thread.fact(&self.start, id);
        thread.overlapping.place(span, || {
            let name = format!("{} {id} (overlapping)", thread.name);
            packets.new_track(child(self.track, name), fact)
        })
    }

    pub(super) fn overlay(
        &mut self,
        device: u32,
        title: &'static str,
        packets: &mut Packets,
    ) -> u64 {
        let new =
            || packets.new_track(child(self.track, format!("{title} of cuda:{device}")), None);
        *self.overlays.entry((device, title)).or_insert_with(new)
    }

    pub(super) fn name_stream(&mut self, named: &StreamName, packets: &mut Packets) {
        let (own_name, lanes) = self.streams.entry(named.stream).or_default();
        *own_name = Some(named.name.clone());
        let (track, fact) = stream_track(self.track, named.stream, own_name);
        lanes
            .tracks()
            .for_each(|uuid| packets.describe(uuid, track.clone(), None));
        lanes.open(|| packets.new_track(track, fact));
    }

    pub(super) fn stream(
        &mut self,
        stream: Stream,
        span: &Range<u64>,
        packets: &mut Packets,
    ) -> u64 {
        let (own_name, lanes) = self.streams.entry(stream).or_default();
        lanes.place(span, || {
            let (track, fact) = stream_track(self.track, stream, own_name);
            packets.new_track(track, fact)
        })
    }
}

impl ThreadTracks {
    /// Returns the id of its own track.
    fn describe(&mut self, process: &ProcessStart, tid: u32, packets: &mut Packets) -> u64 {
        let thread = ThreadDescriptor {
            pid: process.pid,
            tid,
            thread_name: self.name.clone(),
        };
        let track = TrackDescriptor {
            thread: Some(thread),
            ..Default::default()
        };
        let fact = self.fact(process, tid);
        match self.own {
            Some(uuid) => {
                packets.describe(uuid, track, fact);
                uuid
            }
            None => *self.own.insert(packets.new_track(track, fact)),
        }
    }

    fn fact(&self, process: &ProcessStart, thread: u32) -> Option<(u32, Fact)> {
        let works_for = self.works_for;
        Some((
            process.process,
            Fact::ThreadTrack(ThreadTrack { thread, works_for }),
        ))
    }
}

fn stream_track(
    parent: u64,
    stream: Stream,
    own_name: &Option<String>,
) -> (TrackDescriptor, Option<(u32, Fact)>) {
    let track = child(parent, stream_name::write(stream, own_name.as_deref()));
    (
        track,
        Some((stream.process, Fact::StreamTrack(stream.device))),
    )
}

#[derive(Default)]
pub(super) struct GpuTracks {
    groups: FxHashMap<u32, u64>,
    gauges: FxHashMap<(u32, Name), u64>,
}

impl GpuTracks {
    pub(super) fn add(&mut self, gpu: &GpuInfo, packets: &mut Packets) {
        let name = format!(
            "GPU {} {}",
            gpu.index,
            gpu.name.as_deref().unwrap_or_default()
        );
        let fact = Fact::Gpu(note::Gpu {
            number: gpu.index,
            uuid: gpu.uuid.clone(),
            name: gpu.name.clone(),
            mig_uuid: None,
        });
        let track = packets.new_track(child(0, name), Some((0, fact)));
        self.groups.insert(gpu.index, track);
    }

    pub(super) fn gauge(&mut self, reading: &Reading, packets: &mut Packets) -> u64 {
        let Reading { gpu, ref name, .. } = *reading;
        *self.gauges.entry((gpu, name.clone())).or_insert_with(|| {
            let track = TrackDescriptor {
                counter: Some(CounterDescriptor {
                    unit_name: reading.unit.to_string(),
                }),
                ..child(
                    self.groups.get(&gpu).copied().unwrap_or(0),
                    name.to_string(),
                )
            };
            let place = NUMBERED_GAUGES.iter().position(|it| name == it);
            let gauge = place.map_or(0, |it| it as u32 + 1);
            packets.new_track(
                track,
                Some((0, Fact::GaugeTrack(GaugeTrack { gpu, gauge }))),
            )
        })
    }
}

/// A parent of 0 is none.
pub(super) fn child(parent_uuid: u64, name: String) -> TrackDescriptor {
    TrackDescriptor {
        name,
        parent_uuid,
        ..Default::default()
    }
}
