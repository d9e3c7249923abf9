//! From events to packets.

use std::{io, mem};

use rustc_hash::FxHashMap;

use super::callstacks::CallstackWriter;
use super::format::{FORMAT, VERSION};
use super::note::{self, Fact, GaugeFailure, Header, OpenRange};
use super::packets::{Destination, Packets};
use super::schema::{Category, Key, MOST_ARROWS};
use super::tracks::{GpuTracks, ProcessTracks, child};
use crate::event::{Call, Event, Loss, Start, Work, WorkKind};
use crate::overlay::{Overlay, OverlayKind};

/// Writes one trace. An event of a process that has not started is left out.
pub(crate) struct Encoder {
    packets: Packets,
    processes: FxHashMap<u32, ProcessTracks>,
    gpus: GpuTracks,
    callstacks: CallstackWriter,
    /// The track of problems, once there is one.
    problems: Option<u64>,
    /// A call lists the arrows to its work, so it waits here for the work that follows it.
    call: Option<Call>,
    work: Vec<Work>,
    /// What each process had dropped at its last loss, which is marked at the latest time.
    dropped: FxHashMap<u32, u64>,
    latest: u64,
}

impl Encoder {
    /// It adds to the file.
    pub(crate) fn start(to: Destination, start: &Start) -> io::Result<Self> {
        let header = Header {
            format: FORMAT.into(),
            version: VERSION,
            host: start.host.clone(),
            label: start.label.clone().unwrap_or_default(),
            start: start.time,
            lacks_calls: !start.has_calls,
            is_mid_run: start.is_mid_run,
            window: start.window,
            has_counters: start.has_counters,
        };
        Ok(Self {
            packets: Packets::start(to, header)?,
            processes: FxHashMap::default(),
            gpus: GpuTracks::default(),
            callstacks: CallstackWriter::default(),
            problems: None,
            call: None,
            work: Vec::new(),
            dropped: FxHashMap::default(),
            latest: start.time,
        })
    }

    pub(crate) fn add(&mut self, event: &Event) {
        self.latest = self.latest.max(event.time().unwrap_or(0));
        if let (Event::Work(work), Some(call)) = (event, &self.call)
            && (work.stream.process, work.launch) == (call.process, call.launch)
        {
            return self.work.push(work.clone());
        }
        self.write_waiting();
        self.write(event);
    }

    pub(crate) fn draw(&mut self, overlay: Overlay) -> Option<()> {
        let (title, category, name, annotation) = match overlay.kind {
            OverlayKind::Step(number) => {
                ("steps", Category::Step, "step", Key::Number.number(number))
            }
            OverlayKind::Idle(cause, time) => (
                "idle time",
                Category::Idle,
                cause.as_str(),
                Key::IdleTime.number(time),
            ),
        };
        let ((process, device), packets) = (overlay.device, &mut self.packets);
        let track = self
            .processes
            .get_mut(&process)?
            .overlay(device, title, packets);
        let mut slice = packets.named(category, &name.into());
        slice.debug_annotations.push(annotation);
        packets.slice(track, overlay.span, slice);
        Some(())
    }

    /// Sends what there is to the disk.
    pub(crate) fn flush(&mut self) {
        self.write_waiting();
        self.packets.chunks.flush();
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.packets.chunks.has_failed()
    }

    pub(crate) fn finish(mut self) -> io::Result<()> {
        self.write_waiting();
        self.packets.chunks.finish()
    }

    fn write(&mut self, event: &Event) -> Option<()> {
        let Self {
            packets, processes, ..
        } = self;
        match event {
            Event::Start(_) | Event::Truncated => {}
            Event::ProcessStart(it) => {
                _ = processes.insert(it.process, ProcessTracks::new(it, packets))
            }
            Event::CudaStart(process) => packets.note(*process, Fact::CudaStarted(())),
            Event::Device(it) => {
                let gpu = note::Gpu {
                    number: it.ordinal,
                    uuid: it.uuid.clone(),
                    name: it.name.clone(),
                    mig_uuid: it.mig_uuid.clone(),
                };
                packets.note(it.process, Fact::Gpu(gpu));
            }
            Event::ThreadName(it) => processes.get_mut(&it.process)?.name_thread(it, packets),
            Event::StreamName(it) => processes
                .get_mut(&it.stream.process)?
                .name_stream(it, packets),
            Event::Call(call) if call.launch.is_some() => self.call = Some(call.clone()),
            Event::Call(call) => self.write_call(call, 0)?,
            Event::Work(work) => self.write_work(work, 0)?,
            Event::Range(it) => {
                let overlapping = Some(&it.span).filter(|_| !it.is_nested);
                let track = processes
                    .get_mut(&it.process)?
                    .thread(it.thread, overlapping, packets);
                let mut slice = packets.named(Category::Nvtx, &it.name);
                let unfinished = (!it.is_finished).then(|| Key::Unfinished.number(true));
                let cut = it.is_cut.then(|| Key::Cut.number(true));
                slice
                    .debug_annotations
                    .extend(unfinished.into_iter().chain(cut));
                packets.slice(track, it.span.clone(), slice);
            }
            Event::OpenRange(it) => {
                let range = OpenRange {
                    thread: it.thread,
                    start: it.time,
                    name: it.name.to_string(),
                };
                packets.note(it.process, Fact::OpenRange(range));
            }
            Event::Mark(it) => {
                let track = processes
                    .get_mut(&it.process)?
                    .thread(it.thread, None, packets);
                let mark = packets.named(Category::Nvtx, &it.name);
                packets.instant(track, it.time, mark);
            }
            Event::Sample(it) => {
                let track = processes.get_mut(&it.process)?.samples(it.thread, packets);
                let name = it.stack.line().to_string();
                let mut sample = packets.named(Category::Sample, &name.as_str().into());
                sample.callstack_iid = self.callstacks.of_thread(Some(&it.stack), packets);
                packets.instant(track, it.time, sample);
            }
            Event::Counters(it) => {
                self.gpus.draw_counters(it, packets);
                packets.note(0, Fact::Counters(it.into()));
            }
            Event::Loss(loss) => self.write_loss(*loss)?,
            Event::CutOff(process) => packets.note(*process, Fact::CutOff(())),
            Event::Gpu(gpu) => self.gpus.add(gpu, packets),
            Event::Reading(it) => {
                let track = self.gpus.gauge(it, packets);
                packets.counter(track, it.time, it.value);
            }
            Event::ReadingStatus(it) => {
                let failure = GaugeFailure {
                    gpu: it.gpu,
                    cause: it.failure.clone(),
                };
                packets.note(0, Fact::GaugeFailure(failure));
            }
            Event::Problem(it) => {
                self.mark_problem(it.time, &it.text);
                self.packets.note(0, Fact::Problem(it.text.clone()));
            }
            Event::Failure => packets.note(0, Fact::Failed(())),
            Event::Note(text) => packets.note(0, Fact::Note(text.clone())),
            Event::Stop(time) => packets.note(0, Fact::Stop(*time)),
            Event::Progress(time) => packets.note(0, Fact::Time(*time)),
            Event::End => packets.note(0, Fact::End(())),
        }
        Some(())
    }

    fn write_waiting(&mut self) {
        if let Some(call) = self.call.take() {
            let mut work = mem::take(&mut self.work);
            // With none here, it has one arrow, to whatever comes later.
            self.write_call(&call, work.len().clamp(1, MOST_ARROWS));
            for (part, work) in work.drain(..).enumerate() {
                self.write_work(&work, part);
            }
            self.work = work;
        }
    }

    fn write_call(&mut self, call: &Call, arrows: usize) -> Option<()> {
        let (tracks, packets) = (self.processes.get_mut(&call.process)?, &mut self.packets);
        let overlapping = Some(&call.span).filter(|_| !call.is_nested);
        let track = tracks.thread(call.thread, overlapping, packets);
        let mut slice = packets.named(Category::Call, &call.name);
        let flow = |part| Some(packets.flow(call.process, part, call.launch?));
        slice.flow_ids.extend((0..arrows).filter_map(flow));
        let bytes = call.bytes.map(|bytes| Key::Bytes.number(bytes));
        let status = (call.status != 0).then(|| Key::Status.number(call.status));
        slice
            .debug_annotations
            .extend(bytes.into_iter().chain(status));
        slice.callstack_iid = self.callstacks.of_thread(call.stack.as_ref(), packets);
        packets.slice(track, call.span.clone(), slice);
        Some(())
    }

    /// `part` says which of its call's arrows ends at it.
    fn write_work(&mut self, work: &Work, part: usize) -> Option<()> {
        let (process, packets) = (work.stream.process, &mut self.packets);
        let track = self
            .processes
            .get_mut(&process)?
            .stream(work.stream, &work.span, packets);
        let (category, annotations) = match work.kind {
            WorkKind::Kernel(it) => (
                Category::Kernel,
                vec![
                    packets.shape(Key::Grid, it.grid),
                    packets.shape(Key::Block, it.block),
                    Key::Registers.number(it.registers),
                    Key::SharedMemory.number(it.shared_memory),
                ],
            ),
            WorkKind::Copy(bytes) => (Category::Copy, vec![Key::Bytes.number(bytes)]),
            WorkKind::Set(bytes) => (Category::Set, vec![Key::Bytes.number(bytes)]),
        };
        let mut slice = packets.named(category, &work.name);
        slice.debug_annotations = annotations;
        slice
            .debug_annotations
            .extend(work.graph.map(|graph| Key::Graph.number(graph)));
        slice.flow_ids.extend(
            work.launch
                .map(|launch| packets.flow(process, part, launch)),
        );
        slice.callstack_iid = self.callstacks.of_work(work, packets);
        packets.slice(track, work.span.clone(), slice);
        Some(())
    }

    fn write_loss(&mut self, loss: Loss) -> Option<()> {
        let Loss {
            process,
            dropped,
            untimed,
            impossible,
        } = loss;
        let fact = Fact::Loss(note::Loss {
            dropped,
            untimed,
            impossible,
        });
        self.packets.note(process, fact);
        let earlier = self.dropped.insert(process, dropped).unwrap_or(0);
        if let count @ 1.. = dropped.saturating_sub(earlier) {
            let start = &self.processes.get(&process)?.start;
            let (title, pid) = (start.title(), start.pid);
            self.mark_problem(
                self.latest,
                &format!("{title}, process {pid}: {count} records were dropped"),
            );
        }
        Some(())
    }

    fn mark_problem(&mut self, time: u64, text: &str) {
        let packets = &mut self.packets;
        let new = || packets.new_track(child(0, "nvkit's problems".into()), None);
        let track = *self.problems.get_or_insert_with(new);
        let mark = packets.named(Category::Problem, &text.into());
        packets.instant(track, time, mark);
    }
}
