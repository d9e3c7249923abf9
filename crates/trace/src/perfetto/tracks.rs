//! The tracks of each process and each GPU, which are made as events need them.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::lanes::Lanes;
use super::note::{self, Fact, GaugeTrack, NUMBERED_GAUGES, ThreadTrack};
use super::packets::Packets;
use super::schema::{CounterDescriptor, ProcessDescriptor, ThreadDescriptor, TrackDescriptor};
use super::stream_name;
use crate::event::{
    CounterSample, GpuInfo, Name, ProcessStart, Reading, Stream, StreamName, ThreadName, Usage,
};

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
    samples: Option<u64>,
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

    pub(super) fn samples(&mut self, id: u32, packets: &mut Packets) -> u64 {
        let thread = self.threads.entry(id).or_default();
        *thread.samples.get_or_insert_with(|| {
            let track = child(self.track, format!("Python samples of thread {id}"));
            packets.new_track(track, Some((self.start.process, Fact::SampleTrack(id))))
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
    /// By the GPU and the name, each with its latest value.
    counters: FxHashMap<(u32, &'static str), (u64, f64)>,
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
        let (track, fact) = (child(0, name), Some((0, fact)));
        if let Some(&known) = self.groups.get(&gpu.index) {
            packets.describe(known, track, fact);
        } else {
            let new = packets.new_track(track, fact);
            self.groups.insert(gpu.index, new);
        }
    }

    /// A track gets only the values that differ from the last, in whole percent.
    pub(super) fn draw_counters(&mut self, sample: &CounterSample, packets: &mut Packets) {
        let (gpu, shares) = (sample.gpu, sample.usage.shares());
        for (name, share) in Usage::TRACKS.into_iter().zip(shares) {
            let Some(percent) = share.map(|it| (100.0 * it).round()) else {
                continue;
            };
            let (track, latest) = self.counters.entry((gpu, name)).or_insert_with(|| {
                // A sample can come before NVML has described its GPU.
                let new = || packets.new_track(child(0, format!("GPU {gpu}")), None);
                let group = *self.groups.entry(gpu).or_insert_with(new);
                (packets.new_track(counter(group, name, "%"), None), f64::NAN)
            });
            if std::mem::replace(latest, percent) != percent {
                packets.counter(*track, sample.span.start, percent);
            }
        }
    }

    pub(super) fn gauge(&mut self, reading: &Reading, packets: &mut Packets) -> u64 {
        let Reading { gpu, ref name, .. } = *reading;
        *self.gauges.entry((gpu, name.clone())).or_insert_with(|| {
            let group = self.groups.get(&gpu).copied().unwrap_or(0);
            let track = counter(group, name, &reading.unit);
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

fn counter(parent: u64, name: &str, unit: &str) -> TrackDescriptor {
    TrackDescriptor {
        counter: Some(CounterDescriptor {
            unit_name: unit.into(),
        }),
        ..child(parent, name.into())
    }
}
