//! The callbacks and activity records of a real program: recording them, and playing them back.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::mem::offset_of;
use std::ops::RangeInclusive;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use cupti::activity::{Attribute, Kind, Options, Record};
use cupti::raw::{self, sys::*};
use cupti::{
    ApiCall, CallbackId, Cupti, DriverCallback as Driver, Event, RuntimeCallback as Runtime, Site,
};
use serde::{Deserialize, Serialize};

use super::tracer::word;
use super::{Call, CuptiSim};
use crate::Result;
use crate::format::{Format, damaged};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Stream {
    api_version: u32,
    callbacks: Vec<Callback>,
    records: Vec<StoredRecord>,
}

impl Format for Stream {
    const NAME: &'static str = "nvkit-cupti-stream";
    const VERSION: u32 = 1;
    const FLAT_FROM: usize = 2;
}

impl Stream {
    fn embedded() -> Result<Self> {
        Self::from_json(include_str!("../../recordings/cupti-stream.json"))
    }

    /// From the start of its first call to the end of its last.
    fn times(&self) -> Result<RangeInclusive<u64>> {
        let (mut first, mut last) = (u64::MAX, 0);
        for record in &self.records {
            let bytes = record.bytes()?;
            let time = |at| u64::from(word(&bytes, at)) | u64::from(word(&bytes, at + 4)) << 32;
            if word(&bytes, 0) == CUPTI_ACTIVITY_KIND_RUNTIME.0 {
                first = first.min(time(offset_of!(CUpti_ActivityAPI, start)));
                last = last.max(time(offset_of!(CUpti_ActivityAPI, end)));
            }
        }
        Ok(first..=last.max(first))
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Callback {
    domain: u32,
    number: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    correlation: Option<u32>,
    /// Only the exit of a call has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    status: Option<u32>,
    /// A kernel's name, or NVTX's message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    /// The words of the parameter struct.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    parameters: Vec<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
struct StoredRecord {
    /// In hexadecimal, with zeros for its pointers.
    bytes: String,
    /// By the offsets of those.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    strings: BTreeMap<usize, String>,
}

#[rustfmt::skip]
const KINDS: [Kind; 14] = [
    Kind::Kernel, Kind::Memcpy, Kind::Memset, Kind::RuntimeCall, Kind::DriverCall, Kind::Marker,
    Kind::MarkerData, Kind::Name, Kind::Memory, Kind::Synchronization, Kind::Device, Kind::Context,
    Kind::Stream, Kind::Overhead,
];

/// Records the callbacks and activity records of `run`, which must wait for its own work, as JSON.
///
/// It is for replacing the recording that [`CuptiSim::play`] has built in.
pub fn record_cupti_stream(cupti: &Cupti, run: impl FnOnce()) -> Result<String> {
    let ((to_callbacks, callbacks), (to_records, records)) = (mpsc::channel(), mpsc::channel());
    let subscriber = cupti.subscribe(move |event| _ = to_callbacks.send(Callback::new(event)))?;
    subscriber.enable_all_domains()?;
    let options = Options::new().attribute(Attribute::SYSTEM_THREAD_IDS, true);
    let session = subscriber.trace(&options, move |batch| {
        batch
            .iter()
            .for_each(|record| _ = to_records.send(StoredRecord::new(record)));
    })?;
    for kind in KINDS {
        match kind {
            Kind::Device | Kind::Context => session.enable_with_existing(kind)?,
            _ => session.enable(kind)?,
        }
    }
    run();
    session.stop()?;
    let (callbacks, records) = (callbacks.iter().collect(), records.iter().collect());
    Stream {
        api_version: cupti.api_version()?,
        callbacks,
        records,
    }
    .to_json()
}

/// The words in the parameters of the functions whose decoding follows no pointer.
fn parameter_words(function: CallbackId) -> usize {
    use CallbackId::{DriverApi, RuntimeApi};
    let size = match function {
        DriverApi(Driver::cuLaunchKernel) => size_of::<cuLaunchKernel_params>(),
        DriverApi(Driver::cuGraphLaunch) => size_of::<cuGraphLaunch_params>(),
        DriverApi(Driver::cuMemcpyHtoDAsync_v2) => size_of::<cuMemcpyHtoDAsync_v2_params>(),
        DriverApi(Driver::cuMemcpyDtoHAsync_v2) => size_of::<cuMemcpyDtoHAsync_v2_params>(),
        DriverApi(Driver::cuMemsetD8Async) => size_of::<cuMemsetD8Async_params>(),
        DriverApi(Driver::cuMemFree_v2) => size_of::<cuMemFree_v2_params>(),
        RuntimeApi(Runtime::cudaLaunchKernel_v7000) => size_of::<cudaLaunchKernel_v7000_params>(),
        RuntimeApi(Runtime::cudaGraphLaunch_v10000) => size_of::<cudaGraphLaunch_v10000_params>(),
        RuntimeApi(Runtime::cudaMemcpyAsync_v3020) => size_of::<cudaMemcpyAsync_v3020_params>(),
        RuntimeApi(Runtime::cudaMemsetAsync_v3020) => size_of::<cudaMemsetAsync_v3020_params>(),
        RuntimeApi(Runtime::cudaFree_v3020) => size_of::<cudaFree_v3020_params>(),
        _ => 0,
    };
    size / 8
}

impl Callback {
    fn new(event: Event<'_>) -> Self {
        let (domain, number) = (event.id().domain().into(), event.id().number());
        let bare = Self {
            domain,
            number,
            ..Self::default()
        };
        match event {
            Event::Api(call) => Self {
                correlation: Some(call.correlation_id()),
                status: (call.site() == Site::Exit).then(|| call.return_status().unwrap_or(0)),
                text: call.kernel_symbol().map(String::from),
                parameters: Self::parameters(&call),
                ..bare
            },
            Event::Nvtx(call) => Self {
                text: call.message().map(String::from),
                ..bare
            },
            _ => bare,
        }
    }

    fn parameters(call: &ApiCall<'_>) -> Vec<u64> {
        let words = raw::parameters(call).cast::<u64>();
        let count = if words.is_null() {
            0
        } else {
            parameter_words(call.id())
        };
        // SAFETY: the struct has that many words. Its padding is whatever C left there.
        (0..count)
            .map(|index| unsafe { words.add(index).read_volatile() })
            .collect()
    }
}

impl StoredRecord {
    fn new(record: Record<'_>) -> Self {
        let (mut bytes, kind) = (
            record.bytes().to_vec(),
            CUpti_ActivityKind(record.kind().into()),
        );
        let offsets = RecordHistory::of(kind).map_or(&[][..], |history| history.strings);
        let text = |&offset: &usize| Some((offset, raw::text_at(&record, offset)?.to_owned()));
        let private = match record {
            Record::Kernel(_) => vec![(offset_of!(CUpti_ActivityKernel13, pAccessPolicyWindow), 8)],
            Record::Overhead(_) => vec![(offset_of!(CUpti_ActivityOverhead3, overheadData), 8)],
            Record::Device(_) => vec![
                (offset_of!(CUpti_ActivityDevice6, uuid), 16),
                (offset_of!(CUpti_ActivityDevice6, migUuid), 16),
            ],
            _ => Vec::new(),
        };
        for (offset, size) in offsets.iter().map(|&offset| (offset, 8)).chain(private) {
            bytes
                .iter_mut()
                .skip(offset)
                .take(size)
                .for_each(|byte| *byte = 0);
        }
        Self {
            bytes: bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
            strings: offsets.iter().filter_map(text).collect(),
        }
    }

    fn bytes(&self) -> Result<Vec<u8>> {
        let byte = |pair: &[u8; 2]| u8::from_str_radix(&String::from_utf8_lossy(pair), 16);
        let pairs = self.bytes.as_bytes().as_chunks().0;
        pairs
            .iter()
            .map(byte)
            .collect::<Result<_, _>>()
            .map_err(damaged)
    }
}

impl CuptiSim {
    /// Plays the embedded program, on this thread: each callback that it made on a real GPU, and
    /// then each activity record, with its real times, in the layout of the simulated release.
    ///
    /// It is four steps of copies, sets and kernels on two streams, in NVTX ranges, and a graph.
    pub fn play(&self) -> Result<()> {
        self.play_stream(&Stream::embedded()?, |_| {})
    }

    /// As [`play`](Self::play), with all its times moved so that it starts now. It takes as long as
    /// the program did, which is a few milliseconds.
    pub fn play_now(&self) -> Result<()> {
        let (stream, now) = (Stream::embedded()?, self.state.lock().now());
        let times = stream.times()?;
        thread::sleep(Duration::from_nanos(times.end() - times.start()));
        self.play_stream(&stream, |record| {
            // No other field of the recording comes near those numbers.
            for word in record.as_chunks_mut().0 {
                let time = u64::from_ne_bytes(*word);
                if times.contains(&time) {
                    *word = now.saturating_add(time - times.start()).to_ne_bytes();
                }
            }
        })
    }

    fn play_stream(&self, stream: &Stream, edit: impl Fn(&mut [u8])) -> Result<()> {
        let mut open = Vec::new();
        for callback in &stream.callbacks {
            let id = CallbackId::new(callback.domain.into(), callback.number);
            let text =
                CString::new(callback.text.as_deref().unwrap_or_default()).map_err(damaged)?;
            match (id, callback.correlation) {
                (_, Some(correlation)) => {
                    let mut call = Call::new(id).status(callback.status.unwrap_or(0));
                    if callback.text.is_some() {
                        call = call.symbol(&text);
                    }
                    if !callback.parameters.is_empty()
                        && callback.parameters.len() == parameter_words(id)
                    {
                        // SAFETY: that is the whole struct, and none of its pointers is followed.
                        call = unsafe { call.parameters(callback.parameters.as_ptr()) };
                    }
                    if callback.status.is_none() {
                        open.push(self.begin(&call, correlation));
                    } else if let Some(mut entered) = open.pop() {
                        self.reach(&call, CUPTI_API_EXIT, &mut entered);
                    }
                }
                (CallbackId::Nvtx(function), _) => self.nvtx(function, &text),
                (CallbackId::Resource(change), _) => self.resource(change),
                (CallbackId::Synchronize(wait), _) => self.synchronize(wait),
                _ => self.announce(id),
            }
        }
        for record in &stream.records {
            let strings = record
                .strings
                .iter()
                .map(|(offset, text)| (*offset, text.as_str()));
            let mut bytes = record.bytes()?;
            edit(&mut bytes);
            self.emit_known(bytes, strings);
        }
        Ok(())
    }
}
