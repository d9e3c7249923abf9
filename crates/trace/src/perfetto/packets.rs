//! Making Perfetto's packets: tracks, slices, counters and interned names.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Range;
use std::sync::Arc;

use nvkit_core::time::Progress;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::chunks::ChunkWriter;
use super::clocks;
use super::note::{Fact, Header, Note};
use super::schema::*;
use super::track_ids::TrackIds;
use crate::event::Name;

/// A program can give each range a name, and each grid a shape, of its own. Beyond this many, they
/// are not interned.
const MOST_TEXTS: usize = 20_000;

/// A file, and what its traces share.
#[derive(Clone)]
pub(crate) struct Destination {
    pub(crate) file: Arc<File>,
    /// Each chunk that is written advances it.
    pub(crate) progress: Arc<Progress>,
    track_ids: Arc<Mutex<TrackIds>>,
}

impl Destination {
    pub(crate) fn new(file: File) -> Self {
        Self {
            file: file.into(),
            progress: Arc::default(),
            track_ids: Arc::default(),
        }
    }
}

pub(super) struct Packets {
    pub(super) chunks: ChunkWriter,
    names: FxHashMap<Name, u64>,
    shapes: FxHashMap<[u32; 3], u64>,
    track_ids: Arc<Mutex<TrackIds>>,
    /// It is random, and is added to the processes' numbers in the ids of arrows.
    flow_offset: u16,
}

impl Packets {
    pub(super) fn start(to: Destination, header: Header) -> io::Result<Self> {
        to.track_ids.lock().begin_window();
        let interned_data = InternedData {
            event_categories: Category::names(),
            debug_annotation_names: Key::names(),
            ..Default::default()
        };
        let defaults = TracePacketDefaults {
            timestamp_clock_id: BUILTIN_CLOCK_REALTIME,
        };
        let header = TracePacket {
            trusted_packet_sequence_id: 1,
            sequence_flags: SEQ_INCREMENTAL_STATE_CLEARED,
            interned_data: Some(interned_data.into()),
            trace_packet_defaults: Some(defaults.into()),
            ..note(0, Fact::Header(header))
        };
        let mut packets = Self {
            chunks: ChunkWriter::start(to.file, header, to.progress)?,
            names: FxHashMap::default(),
            shapes: FxHashMap::default(),
            track_ids: to.track_ids,
            flow_offset: RandomState::new().hash_one(()) as u16,
        };
        packets.push(TracePacket {
            clock_snapshot: Some(clocks::snapshot().into()),
            ..Default::default()
        });
        Ok(packets)
    }

    fn push(&mut self, mut packet: TracePacket) {
        packet.trusted_packet_sequence_id = 1;
        self.chunks.push(&packet);
    }

    pub(super) fn note(&mut self, process: u32, fact: Fact) {
        self.push(note(process, fact));
    }

    /// Returns its id.
    pub(super) fn new_track(&mut self, track: TrackDescriptor, fact: Option<(u32, Fact)>) -> u64 {
        let id = self.track_ids.lock().take(&track);
        self.describe(id, track, fact);
        id
    }

    pub(super) fn describe(
        &mut self,
        uuid: u64,
        track: TrackDescriptor,
        fact: Option<(u32, Fact)>,
    ) {
        let packet = fact.map(|(process, fact)| note(process, fact));
        self.push(TracePacket {
            track_descriptor: Some(TrackDescriptor { uuid, ..track }.into()),
            ..packet.unwrap_or_default()
        });
    }

    pub(super) fn flow(&self, process: u32, part: usize, launch: u32) -> u64 {
        flow_id(self.flow_offset.wrapping_add(process as u16), part, launch)
    }

    /// An event of this category and name.
    pub(super) fn named(&mut self, category: Category, name: &Name) -> TrackEvent {
        let mut event = TrackEvent {
            category_iids: Some(category.into()),
            ..Default::default()
        };
        let is_sure_to_repeat = !matches!(
            category,
            Category::Nvtx | Category::Problem | Category::Sample
        );
        match self.names.get(name) {
            Some(&iid) => event.name_iid = iid,
            None if is_sure_to_repeat || self.names.len() < MOST_TEXTS => {
                let iid = self.names.len() as u64 + 1;
                self.names.insert(name.clone(), iid);
                let event_names = vec![InternedName {
                    iid,
                    name: name.to_string(),
                }];
                self.define(InternedData {
                    event_names,
                    ..Default::default()
                });
                event.name_iid = iid;
            }
            None => event.name = name.to_string(),
        }
        event
    }

    /// The annotation for a grid or a block.
    pub(super) fn shape(&mut self, key: Key, sides: [u32; 3]) -> DebugAnnotation {
        let interned = |string_value_iid| DebugAnnotation {
            string_value_iid,
            ..key.empty()
        };
        if let Some(&iid) = self.shapes.get(&sides) {
            return interned(iid);
        }
        let name = format!("{}x{}x{}", sides[0], sides[1], sides[2]);
        if self.shapes.len() >= MOST_TEXTS {
            return DebugAnnotation {
                string_value: Some(name),
                ..key.empty()
            };
        }
        let iid = self.shapes.len() as u64 + 1;
        self.shapes.insert(sides, iid);
        let debug_annotation_string_values = vec![InternedName { iid, name }];
        self.define(InternedData {
            debug_annotation_string_values,
            ..Default::default()
        });
        interned(iid)
    }

    pub(super) fn define(&mut self, data: InternedData) {
        self.push(TracePacket {
            interned_data: Some(data.into()),
            ..Default::default()
        });
    }

    pub(super) fn slice(&mut self, track: u64, times: Range<u64>, event: TrackEvent) {
        self.event(track, times.start, EventType::SliceBegin, event);
        self.event(track, times.end, EventType::SliceEnd, TrackEvent::default());
    }

    pub(super) fn instant(&mut self, track: u64, time: u64, event: TrackEvent) {
        self.event(track, time, EventType::Instant, event);
    }

    pub(super) fn counter(&mut self, track: u64, time: u64, value: f64) {
        let event = TrackEvent {
            double_counter_value: Some(value),
            ..Default::default()
        };
        self.event(track, time, EventType::Counter, event);
    }

    fn event(&mut self, track_uuid: u64, time: u64, kind: EventType, event: TrackEvent) {
        let event = TrackEvent {
            track_uuid,
            r#type: kind.into(),
            ..event
        };
        self.push(TracePacket {
            timestamp: Some(time),
            track_event: Some(event),
            ..Default::default()
        });
    }
}

fn note(process: u32, fact: Fact) -> TracePacket {
    TracePacket {
        note: Some(
            Note {
                process,
                fact: Some(fact),
            }
            .into(),
        ),
        ..Default::default()
    }
}
