//! From CUPTI's records to messages. It has NVTX's only in a program that sends NVTX to CUPTI.

use std::sync::Arc;

use cupti::activity::record::{self, Direction, MarkerFlags, MemoryKind, Object};
use cupti::activity::{Batch, Record, Tags};
use cupti::{CallbackId, Dim3, Span};
use nvkit_core::text::cut;
use nvkit_core::trace_names::copy_name;
use rustc_hash::{FxHashMap, FxHashSet};

use super::functions::Functions;
use crate::identity;
use crate::link::Link;
use crate::protocol::{
    Call, Detail, Frame, LONGEST_KERNEL_NAME, LONGEST_TEXT, Marker, Message, StackId, Step, Stream,
    Times, Work,
};

pub(super) struct Encoder {
    link: Arc<Link>,
    functions: Arc<Functions>,
    stacks: Option<Tags<StackId>>,
    frame: Frame,
    /// What the recorder has been told of. NVTX's texts are not kept, since they may never repeat.
    names: FxHashMap<Box<str>, u32>,
    copies: FxHashMap<(Direction, bool), u32>,
    threads: FxHashSet<u32>,
    /// The correlation id and the size of the latest allocation, which comes just before its call.
    allocation: (u32, u64),
}

/// The fields that each kind of work has.
macro_rules! work {
    ($record:ident, $name:expr, $detail:expr) => {
        Message::Work(Work {
            times: times($record.span()),
            name: $name,
            stream: Stream {
                device: $record.device_id(),
                context: $record.context_id(),
                id: $record.stream_id(),
            },
            correlation: $record.correlation_id(),
            graph: $record.graph_id(),
            detail: $detail,
            stack: None,
            node_stack: None,
        })
    };
}

impl Encoder {
    pub(super) fn new(
        link: Arc<Link>,
        functions: Arc<Functions>,
        stacks: Option<Tags<StackId>>,
    ) -> Self {
        Self {
            link,
            functions,
            stacks,
            frame: Frame::default(),
            names: FxHashMap::default(),
            copies: FxHashMap::default(),
            threads: FxHashSet::default(),
            allocation: (0, 0),
        }
    }

    pub(super) fn send(&mut self, batch: Batch<'_>) {
        let functions = self.functions.clone();
        for record in batch {
            if let Some(mut message) = self.message(record, &functions) {
                self.add_stacks(&record, &mut message);
                self.frame.push(&message);
            }
        }
        self.link.send(&mut self.frame);
    }

    fn add_stacks(&mut self, record: &Record<'_>, message: &mut Message<'_>) {
        match (self.stacks.as_mut().map(|it| it.of(record)), message) {
            (Some(it), Message::Work(work)) => (work.stack, work.node_stack) = (it.launch, it.node),
            (Some(it), Message::Call(call)) => call.stack = it.launch,
            _ => {}
        }
    }

    fn message<'a>(&mut self, record: Record<'a>, functions: &Functions) -> Option<Message<'a>> {
        Some(match record {
            Record::Kernel(it) => {
                let sides = |dim: Dim3| [dim.x, dim.y, dim.z];
                let detail = Detail::Kernel {
                    grid: sides(it.grid()),
                    block: sides(it.block()),
                    registers: it.registers_per_thread(),
                    shared_memory: it
                        .static_shared_memory()
                        .saturating_add(it.dynamic_shared_memory()),
                };
                work!(it, self.name(cut(it.name(), LONGEST_KERNEL_NAME)), detail)
            }
            Record::Memcpy(it) => {
                let is_pageable =
                    [it.source_kind(), it.destination_kind()].contains(&MemoryKind::Pageable);
                let name = self.copy(it.direction(), is_pageable);
                work!(it, name, Detail::Copy { bytes: it.bytes() })
            }
            Record::PeerMemcpy(it) => {
                work!(
                    it,
                    self.copy(it.direction(), false),
                    Detail::Copy { bytes: it.bytes() }
                )
            }
            Record::Memset(it) => work!(it, self.name("set"), Detail::Set { bytes: it.bytes() }),
            Record::Memory(it) => {
                self.allocation = (it.correlation_id(), it.bytes());
                return None;
            }
            Record::Call(it) => Message::Call(self.call(it, it.function()?, functions)?),
            Record::Marker(it) => Message::Marker(self.marker(it)?),
            Record::Name(it) => {
                let name = cut(it.name(), LONGEST_TEXT);
                match it.object()? {
                    Object::Thread { thread_id, .. } => Message::ThreadName {
                        thread: self.thread(thread_id),
                        name,
                        is_given: true,
                    },
                    Object::Stream { stream_id: id, .. } => Message::StreamName { id, name },
                    _ => return None,
                }
            }
            Record::Device(it) if it.is_visible() => Message::Device {
                ordinal: it.id(),
                uuid: it.uuid(),
                mig_uuid: it.mig_instance().map(|instance| instance.uuid),
                name: cut(it.name(), LONGEST_TEXT),
            },
            _ => return None,
        })
    }

    fn call(
        &mut self,
        call: record::Call<'_>,
        id: CallbackId,
        functions: &Functions,
    ) -> Option<Call> {
        let function = functions.get(id)?;
        let (correlation, bytes) = self.allocation;
        Some(Call {
            times: times(call.span()),
            name: function.name,
            thread: self.thread(call.thread_id()),
            correlation: call.correlation_id(),
            status: call.return_status(),
            // A launch that loads its kernel allocates too, but that is not what it is for.
            bytes: (correlation == call.correlation_id() && !function.starts_work).then_some(bytes),
            starts_work: function.starts_work,
            stack: None,
        })
    }

    fn marker<'a>(&mut self, marker: record::Marker<'a>) -> Option<Marker<'a>> {
        let steps = [
            (MarkerFlags::START, Step::Start),
            (MarkerFlags::END, Step::End),
            (MarkerFlags::INSTANT, Step::Instant),
        ];
        let Object::Thread { thread_id, .. } = marker.object()? else {
            return None;
        };
        Some(Marker {
            step: steps
                .iter()
                .find(|(flag, _)| marker.flags().contains(*flag))?
                .1,
            time: marker.timestamp().map_or(0, |time| time.0),
            id: marker.id(),
            thread: self.thread(thread_id),
            name: cut(marker.name().unwrap_or_default(), LONGEST_TEXT),
            domain: marker.domain().map(|domain| cut(domain, LONGEST_TEXT)),
        })
    }

    fn name(&mut self, name: &str) -> u32 {
        if let Some(&number) = self.names.get(name) {
            return number;
        }
        let number = (self.functions.names.len() + self.names.len()) as u32;
        self.frame.push(&Message::Name(name));
        self.names.insert(name.into(), number);
        number
    }

    fn copy(&mut self, direction: Direction, is_pageable: bool) -> u32 {
        if let Some(&number) = self.copies.get(&(direction, is_pageable)) {
            return number;
        }
        let number = self.name(&copy_name(direction, is_pageable));
        self.copies.insert((direction, is_pageable), number);
        number
    }

    /// Sends the system's name for a thread that is new.
    fn thread(&mut self, thread: u32) -> u32 {
        if self.threads.insert(thread) {
            identity::introduce_thread(thread, &mut self.frame);
        }
        thread
    }
}

fn times(span: Option<Span>) -> Times {
    span.map(|span| (span.start.0, span.end.0))
}
