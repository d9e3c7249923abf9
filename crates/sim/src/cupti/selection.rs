//! User-defined records, for the commonest fields of kernels.

use std::collections::BTreeMap;
use std::mem::offset_of;
use std::ptr::null_mut;

use cupti::raw::sys::*;

use super::reply::Outcome;

type Kernel = CUpti_ActivityKernel13;

/// Each field's id, and its offset and size in the whole record.
const FIELDS: [(CUpti_ActivityKernelFieldIds, usize, usize); 9] = [
    (KERNEL_FIELD_KIND, 0, 4),
    (
        KERNEL_FIELD_REGISTERS_PER_THREAD,
        offset_of!(Kernel, registersPerThread),
        2,
    ),
    (KERNEL_FIELD_START, offset_of!(Kernel, start), 8),
    (KERNEL_FIELD_END, offset_of!(Kernel, end), 8),
    (KERNEL_FIELD_STREAM_ID, offset_of!(Kernel, streamId), 4),
    (KERNEL_FIELD_GRID_X, offset_of!(Kernel, gridX), 4),
    (KERNEL_FIELD_BLOCK_X, offset_of!(Kernel, blockX), 4),
    (KERNEL_FIELD_NAME, offset_of!(Kernel, name), 8),
    (
        KERNEL_FIELD_LAUNCH_PRIORITY,
        offset_of!(Kernel, priority),
        4,
    ),
];

#[derive(Debug, Clone)]
pub(super) struct Selection {
    /// Each with its offset in the whole record.
    entries: Vec<(CUpti_ActivityFieldLayoutEntry, usize)>,
    pub(super) size: usize,
}

impl Selection {
    pub(super) fn new(kind: CUpti_ActivityKind, ids: &[i32]) -> Outcome<Self> {
        let (mut entries, mut end) = (Vec::new(), 0_usize);
        for &id in ids {
            let field = FIELDS.iter().find(|field| field.0.0 == id.cast_unsigned());
            let field = field.filter(|_| kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
            let &(_, source, size) = field.ok_or(CUPTI_ERROR_NOT_SUPPORTED)?;
            let entry = CUpti_ActivityFieldLayoutEntry {
                structSize: size_of::<CUpti_ActivityFieldLayoutEntry>(),
                fieldId: id,
                offset: end.next_multiple_of(size),
                size,
                alignment: size,
            };
            end = entry.offset + size;
            entries.push((entry, source));
        }
        Ok(Self {
            entries,
            size: end.next_multiple_of(8),
        })
    }

    pub(super) fn pack(&self, record: &[u8]) -> Vec<u8> {
        let mut packed = vec![0; self.size];
        for &(CUpti_ActivityFieldLayoutEntry { offset, size, .. }, source) in &self.entries {
            if let Some(bytes) = record.get(source..source + size) {
                packed[offset..][..size].copy_from_slice(bytes);
            }
        }
        packed
    }

    /// Hands `run` the layouts, in the form that goes with a buffer.
    pub(super) fn describe(
        by_kind: &BTreeMap<u32, Self>,
        run: impl FnOnce(*mut CUpti_BufferCallbackCompleteInfo),
    ) {
        let entries = |it: &Self| Vec::from_iter(it.entries.iter().map(|entry| entry.0));
        let mut entries = Vec::from_iter(by_kind.values().map(entries));
        let layout = |(it, entries): (&Self, &mut Vec<_>)| CUpti_ActivityRecordLayout {
            structSize: size_of::<CUpti_ActivityRecordLayout>(),
            pEntries: entries.as_mut_ptr(),
            numFields: entries.len(),
            recordSize: it.size,
        };
        let mut layouts = Vec::from_iter(by_kind.values().zip(&mut entries).map(layout));
        let mut table = [null_mut(); CUPTI_ACTIVITY_KIND_COUNT.0 as usize];
        for (&kind, layout) in by_kind.keys().zip(&mut layouts) {
            table[kind as usize] = layout;
        }
        run(&mut CUpti_BufferCallbackCompleteInfo {
            structSize: size_of::<CUpti_BufferCallbackCompleteInfo>(),
            threadId: 0,
            ppRecordLayouts: table.as_mut_ptr(),
            numRecordLayouts: table.len(),
        });
    }
}
