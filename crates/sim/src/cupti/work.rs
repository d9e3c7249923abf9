//! The scripted CUDA program's activity records.

use std::ffi::{CString, c_char};
use std::thread;

use cupti::CallbackId;
use cupti::raw::sys::*;

use super::tracer::{EXCLUSIVE, word};
use super::writer::Writer;
use super::{Call, CuptiSim};

/// Writes fields of a record: `put!(bytes, Struct { field: value })`, each value of its field's
/// type.
macro_rules! put {
    ($bytes:ident, $ty:ty { $($field:ident: $value:expr),+ $(,)? }) => {$(
        let value = $value.to_ne_bytes();
        $bytes[std::mem::offset_of!($ty, $field)..][..value.len()].copy_from_slice(&value);
    )+};
}
pub(super) use put;

unsafe extern "C" {
    fn strdup(text: *const c_char) -> *mut c_char;
}

impl CuptiSim {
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
    /// Returns where the exclusive session has it.
    pub(super) fn emit_known<'a>(
        &self,
        mut record: Vec<u8>,
        strings: impl IntoIterator<Item = (usize, &'a str)>,
    ) -> Option<usize> {
        let (mut library, kind) = (self.state.lock(), word(&record, 0));
        let size = library.record_size(kind)?;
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
        })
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

    fn write(&self, record: &[u8], finish: impl Fn(&mut [u8])) -> Option<usize> {
        Writer::with(&self.state, |writer| {
            let mut exclusive = None;
            for client in self.clients(record) {
                let mut record = record.to_vec();
                finish(&mut record);
                let address = writer.write(client, &record);
                exclusive = exclusive.or(address.filter(|_| client == EXCLUSIVE));
            }
            exclusive
        })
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
