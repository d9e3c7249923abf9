//! The scripted CUDA program's activity records.

use std::ffi::{CStr, CString, c_char};
use std::mem::offset_of;
use std::time::Duration;
use std::{ptr, thread};

use cupti::raw::sys::*;
use cupti::{CallbackId, DriverCallback};

use super::tracer::{EXCLUSIVE, word};
use super::writer::Writer;
use super::{Call, CuptiSim};

/// Writes fields of a record: `put!(bytes, Struct { field: value })`, each value of its field's
/// type.
macro_rules! put {
    ($bytes:ident, $ty:ty { $($field:ident: $value:expr),+ $(,)? }) => {$(
        let value = $value.to_ne_bytes();
        $bytes[offset_of!($ty, $field)..][..value.len()].copy_from_slice(&value);
    )+};
}

unsafe extern "C" {
    fn strdup(text: *const c_char) -> *mut c_char;
}

impl CuptiSim {
    /// Launches one thread of a kernel on stream 7, with `cuLaunchKernel`, and has it run for
    /// `duration`. With `None` it never ends, and its record is incomplete.
    pub fn launch(&self, kernel: &CStr, duration: Option<Duration>) {
        let call = Call::new(DriverCallback::cuLaunchKernel).symbol(kernel);
        let run = |correlation| self.emit_kernel(kernel, duration, correlation, 0);
        self.make_call(&call, run);
    }

    /// As [`launch`](Self::launch), for a kernel that runs until the returned function is called.
    /// Until then, only a forced flush delivers its buffer to an exclusive session.
    pub fn start_kernel(&self, kernel: &CStr) -> impl FnOnce() + Send + use<> {
        let (call, start) = (
            Call::new(DriverCallback::cuLaunchKernel).symbol(kernel),
            self.state.lock().now(),
        );
        let correlation = self.make_call(&call, |correlation| {
            Writer::with(&self.state, |_| {
                self.emit_kernel(kernel, None, correlation, 0);
                let library = &mut *self.state.lock();
                let kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL.0;
                let tracer = library
                    .tracers
                    .get(&EXCLUSIVE)
                    .filter(|it| it.kinds.contains(&kind));
                let loan = tracer
                    .and_then(|it| it.loan.as_ref())
                    .zip(library.record_size(kind));
                let address =
                    loan.map(|(it, size)| it.address.expose_provenance() + it.used - size);
                library
                    .running
                    .extend(address.map(|address| (correlation, address)));
            });
        });
        let state = self.state.clone();
        move || {
            let mut library = state.lock();
            if let Some(address) = library.running.remove(&correlation) {
                let record = ptr::with_exposed_provenance_mut::<CUpti_ActivityKernel13>(address);
                // SAFETY: its buffer is still ours, and every release's record has these two.
                unsafe { ((*record).start, (*record).end) = (start, library.now()) };
            }
        }
    }

    /// `node` is 0 outside a graph, and otherwise has the graph's id in its upper half.
    pub(super) fn emit_kernel(
        &self,
        kernel: &CStr,
        duration: Option<Duration>,
        correlation: u32,
        node: u64,
    ) {
        let start = duration.map_or(0, |_| self.state.lock().now());
        let time = duration
            .unwrap_or_default()
            .as_nanos()
            .try_into()
            .unwrap_or(u64::MAX);
        let name = self.state.lock().intern_c(kernel.into());
        let mut bytes = vec![0; size_of::<CUpti_ActivityKernel13>()];
        put!(
            bytes,
            CUpti_ActivityKernel13 {
                kind: CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL.0,
                start: start,
                end: start.saturating_add(time),
                contextId: 1_u32,
                streamId: 7_u32,
                correlationId: correlation,
                graphId: (node >> 32) as u32,
                graphNodeId: node,
                gridX: 1_u32,
                gridY: 1_u32,
                gridZ: 1_u32,
                blockX: 1_u32,
                blockY: 1_u32,
                blockZ: 1_u32,
                name: name.expose_provenance(),
            }
        );
        self.emit_known(bytes, []);
    }

    /// Gives a record to each session that has its kind enabled, as a future CUPTI might. From now
    /// on, that kind has this record's size.
    ///
    /// # Safety
    ///
    /// Each pointer in it must be null, or valid for its field until the record has been read.
    pub unsafe fn emit(&self, record: &[u8]) {
        let mut record = record.to_vec();
        record.resize(record.len().max(8).next_multiple_of(8), 0);
        self.state
            .lock()
            .sizes
            .insert(word(&record, 0), record.len());
        self.write(&record, |_| {});
    }

    /// Has CUPTI count `records` that it could not write.
    pub fn drop_records(&self, records: usize) {
        let mut library = self.state.lock();
        library
            .tracers
            .values_mut()
            .for_each(|tracer| tracer.dropped += records);
    }

    /// Has CUPTI keep the running sessions' full buffers until a flush, as it does while the work
    /// in them is unfinished.
    pub fn hoard_buffers(&self) {
        let mut library = self.state.lock();
        (library.tracers.values_mut()).for_each(|tracer| tracer.holds_full_buffers = true);
    }

    /// Gives out a record that has no pointer but to `strings`, in the simulated release's size.
    pub(super) fn emit_known<'a>(
        &self,
        mut record: Vec<u8>,
        strings: impl IntoIterator<Item = (usize, &'a str)>,
    ) {
        let (mut library, kind) = (self.state.lock(), word(&record, 0));
        let Some(size) = library.record_size(kind) else {
            return;
        };
        record.resize(size, 0);
        let mut owned = None;
        for (offset, text) in strings.into_iter().filter(|(offset, _)| offset + 8 <= size) {
            record[offset..][..8]
                .copy_from_slice(&library.intern(text).expose_provenance().to_ne_bytes());
            if kind == CUPTI_ACTIVITY_KIND_DEVICE.0 && library.version >= 26 {
                owned = CString::new(text).ok().map(|text| (offset, text));
            }
        }
        drop(library);
        self.write(&record, |record| {
            // From 12.8 on, each client frees a device's name.
            if let Some((offset, text)) = &owned {
                // SAFETY: it is a C string.
                let copy = unsafe { strdup(text.as_ptr()) };
                record[*offset..][..8].copy_from_slice(&copy.expose_provenance().to_ne_bytes());
            }
        });
    }

    /// The record of a call that has just ended, and those of its external ids.
    pub(super) fn emit_call(&self, call: &Call, correlation: u32, start: u64) {
        let kind = match call.id {
            CallbackId::DriverApi(_) => CUPTI_ACTIVITY_KIND_DRIVER,
            _ => CUPTI_ACTIVITY_KIND_RUNTIME,
        };
        let mut bytes = [0; size_of::<CUpti_ActivityAPI>()];
        put!(
            bytes,
            CUpti_ActivityAPI {
                kind: kind.0,
                cbid: call.id.number(),
                start: start,
                end: self.state.lock().now(),
                processId: std::process::id(),
                threadId: thread_id(),
                correlationId: correlation,
                returnValue: call.status,
            }
        );
        Writer::with(&self.state, |writer| {
            for client in self.clients(&bytes) {
                for external in self.external_ids(client, correlation) {
                    writer.write(client, &external);
                }
                writer.write(client, &bytes);
            }
        });
    }

    fn external_ids(&self, client: usize, correlation: u32) -> Vec<Vec<u8>> {
        let mut library = self.state.lock();
        let (tracer, kind) = (
            library.tracer(client),
            CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION,
        );
        let own = tracer
            .correlations
            .iter()
            .filter(|it| it.0 == thread::current().id());
        // Of each kind, the last one pushed stays.
        let innermost = std::collections::BTreeMap::from_iter(own.map(|it| (it.1, it.2)));
        let record = |(external_kind, id): (u32, u64)| {
            let mut bytes = vec![0; size_of::<CUpti_ActivityExternalCorrelation>()];
            put!(
                bytes,
                CUpti_ActivityExternalCorrelation {
                    kind: kind.0,
                    externalKind: external_kind,
                    externalId: id,
                    correlationId: correlation,
                }
            );
            bytes
        };
        innermost
            .into_iter()
            .filter(|_| tracer.kinds.contains(&kind.0))
            .map(record)
            .collect()
    }

    fn write(&self, record: &[u8], finish: impl Fn(&mut [u8])) {
        Writer::with(&self.state, |writer| {
            for client in self.clients(record) {
                let mut record = record.to_vec();
                finish(&mut record);
                writer.write(client, &record);
            }
        });
    }

    fn clients(&self, record: &[u8]) -> Vec<usize> {
        let library = self.state.lock();
        let wanting = library
            .tracers
            .iter()
            .filter(|(_, tracer)| tracer.wants(record));
        wanting.map(|(client, _)| *client).collect()
    }
}

#[cfg(target_os = "linux")]
fn thread_id() -> u32 {
    nix::unistd::gettid().as_raw().cast_unsigned()
}

#[cfg(not(target_os = "linux"))]
fn thread_id() -> u32 {
    0
}
