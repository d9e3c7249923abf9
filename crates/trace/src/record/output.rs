//! Making packets, each of which goes to both the file and the summary.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Notify;
use crate::file::note::{Fact, Header, Note};
use crate::file::schema::*;
use crate::file::write::Writer;
use crate::summary::{Analysis, Summary};
use crate::sync::Progress;
use crate::wire::now;

/// A program can give each range a name, and each grid a shape, of its own. Beyond this many, they
/// are not interned.
const MOST_TEXTS: usize = 20_000;

pub(super) struct Output {
    /// `None` once the file can take no more.
    writer: Option<Writer>,
    is_cut: bool,
    analysis: Analysis,
    notify: Notify,
    names: HashMap<String, u64>,
    shapes: FxHashMap<[u32; 3], u64>,
    tracks: u64,
    /// The track of problems, once there is one.
    problems: Option<u64>,
}

impl Output {
    pub(super) fn new(file: File, header: Header, notify: Notify, progress: Arc<Progress>) -> Self {
        let interned_data = InternedData {
            event_categories: Category::names(),
            debug_annotation_names: Key::names(),
            ..Default::default()
        };
        let header = TracePacket {
            trusted_packet_sequence_id: 1,
            sequence_flags: SEQ_INCREMENTAL_STATE_CLEARED,
            interned_data: Some(interned_data.into()),
            ..note(0, Fact::Header(header))
        };
        let mut analysis = Analysis::default();
        analysis.add(&header);
        let mut output = Self {
            writer: None,
            is_cut: false,
            analysis,
            notify,
            names: HashMap::new(),
            shapes: FxHashMap::default(),
            tracks: 0,
            problems: None,
        };
        let started =
            Writer::start(file, header, progress).map(|writer| output.writer = Some(writer));
        output.check(started);
        output
    }

    fn push(&mut self, mut packet: TracePacket) {
        packet.trusted_packet_sequence_id = 1;
        self.analysis.add(&packet);
        if let Some(writer) = &mut self.writer {
            writer.push(&packet);
        }
    }

    pub(super) fn note(&mut self, process: u32, fact: Fact) {
        self.push(note(process, fact));
    }

    /// Tells the user now, and keeps it for the summary and the timeline.
    pub(super) fn problem(&mut self, text: String) {
        (self.notify)(&text);
        self.mark_problem(text.clone());
        self.note(0, Fact::Problem(text));
    }

    /// A problem that costs the trace some of the program's work.
    pub(super) fn failure(&mut self, text: String) {
        self.problem(text);
        self.note(0, Fact::Failed(()));
    }

    pub(super) fn mark_problem(&mut self, name: String) {
        let track = self.problems.unwrap_or_else(|| {
            self.new_track(
                TrackDescriptor {
                    name: "nvkit's problems".into(),
                    ..Default::default()
                },
                None,
            )
        });
        self.problems = Some(track);
        let event = TrackEvent {
            name,
            ..event(Category::Problem)
        };
        self.instant(track, now(), event);
    }

    /// Returns its id.
    pub(super) fn new_track(&mut self, track: TrackDescriptor, fact: Option<(u32, Fact)>) -> u64 {
        self.tracks += 1;
        self.describe(
            TrackDescriptor {
                uuid: self.tracks,
                ..track
            },
            fact,
        );
        self.tracks
    }

    pub(super) fn describe(&mut self, track: TrackDescriptor, fact: Option<(u32, Fact)>) {
        let packet = fact
            .map(|(process, fact)| note(process, fact))
            .unwrap_or_default();
        self.push(TracePacket {
            track_descriptor: Some(track.into()),
            ..packet
        });
    }

    /// The number of a name that is sure to repeat.
    pub(super) fn intern(&mut self, name: &str) -> u64 {
        if let Some(&iid) = self.names.get(name) {
            return iid;
        }
        let iid = self.names.len() as u64 + 1;
        self.names.insert(name.into(), iid);
        let event_names = vec![InternedName {
            iid,
            name: name.into(),
        }];
        self.define(InternedData {
            event_names,
            ..Default::default()
        });
        iid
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
        let name = cupti::Dim3::new(sides[0], sides[1], sides[2]).to_string();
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

    fn define(&mut self, data: InternedData) {
        self.push(TracePacket {
            interned_data: Some(data.into()),
            ..Default::default()
        });
    }

    /// An event with the program's own text for a name.
    pub(super) fn nvtx_event(&mut self, name: String) -> TrackEvent {
        if self.names.len() < MOST_TEXTS || self.names.contains_key(&name) {
            TrackEvent {
                name_iid: self.intern(&name),
                ..event(Category::Nvtx)
            }
        } else {
            TrackEvent {
                name,
                ..event(Category::Nvtx)
            }
        }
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

    /// Sends what there is to the disk.
    pub(super) fn flush(&mut self) {
        match self.writer.take_if(|writer| writer.has_failed()) {
            Some(writer) => self.check(writer.finish()),
            None => self.writer.iter_mut().for_each(Writer::flush),
        }
    }

    /// If the file has failed, only the summary goes on.
    fn check(&mut self, written: io::Result<()>) {
        if let Err(error) = written {
            self.is_cut = true;
            self.problem(format!(
                "cannot write the trace: {error}. The file lacks the rest of the run, which only \
                 the summary at its end covers"
            ));
        }
    }

    pub(super) fn finish(mut self, path: &Path, end: u64) -> Summary {
        self.note(0, Fact::Time(end));
        self.note(0, Fact::End(()));
        let written = self.writer.take().map_or(Ok(()), Writer::finish);
        self.check(written);
        self.analysis.finish(path, self.is_cut)
    }
}

pub(super) fn event(category: Category) -> TrackEvent {
    TrackEvent {
        category_iids: Some(category.into()),
        ..Default::default()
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
