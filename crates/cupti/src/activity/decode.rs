//! Finding the records in a buffer, and the pointers in the records.
//!
//! The library gives the records' sizes, since only it knows those that are newer than this crate.

use std::mem::offset_of;
use std::{ptr, slice};

use cupti_sys::*;

use super::calls::Calls;
use super::contents::{Contents, Entry, Place, Pointee, bytes_at, kind_of};
use super::variant::Variant;
use super::{Field, Kind};
use crate::release;

/// Reads the buffers of one library.
pub(crate) struct Reader {
    pub(super) calls: Calls,
    /// By kind.
    plans: Vec<Option<Plan>>,
    selections: Vec<(Kind, Vec<Field>)>,
}

/// How to treat one kind's records.
struct Plan {
    variant: Variant,
    size: usize,
    pointers: Vec<(usize, Pointee)>,
}

/// How to take one kind's records from one buffer.
#[derive(Clone, Copy, Default)]
struct Step {
    entry: Entry,
    has_pointers: bool,
}

/// The latest names by their addresses, which is quicker than a map.
struct NameCache([(u64, Place); 512]);

impl Reader {
    pub(crate) fn new(calls: Calls, selections: &[(Kind, Vec<Field>)]) -> Self {
        let plan = |number| Plan::new(Kind::from(number), calls.version);
        Self {
            plans: (0..CUPTI_ACTIVITY_KIND_COUNT.0).map(plan).collect(),
            calls,
            selections: selections.to_vec(),
        }
    }

    /// Fills `contents`, and returns how many bytes at the end are no records.
    ///
    /// # Safety
    ///
    /// `bytes` must be aligned to 8, and be records that this library has handed over, with `info`
    /// if it gave any. What both point to must be valid, and what a client frees is freed here.
    pub(crate) unsafe fn read(
        &self,
        bytes: &mut [u8],
        info: Option<&CUpti_BufferCallbackCompleteInfo>,
        contents: &mut Contents,
    ) -> usize {
        contents.reset(self.calls.version);
        let length = bytes.len().min(u32::MAX as usize);
        let base = bytes.as_mut_ptr();
        if let Some(info) = info {
            // SAFETY: the caller's promise.
            unsafe { self.locate_fields(info, contents) };
        }

        // SAFETY: the caller's promise. The record is null, or one that lies in the buffer.
        let after = |mut record: *mut u8| match unsafe {
            self.calls.next_record(base, length, &mut record)
        } {
            CUPTI_SUCCESS => Ok(record.addr().wrapping_sub(base.addr())),
            status => Err(status),
        };

        // Asking the library is most of the cost, so it is asked once for the size of each kind.
        let mut steps = [Step::default(); 128];
        let mut recent = NameCache([(0, Place(0)); _]);
        let (mut start, mut last, mut limit) = (0, ptr::null_mut(), length);
        while start < limit {
            if after(last) != Ok(start) {
                break;
            }
            last = base.wrapping_add(start);
            // SAFETY: the library has found a record there.
            let kind = kind_of(unsafe { slice::from_raw_parts(last, length - start) });
            let next = after(last).map(|next| next.wrapping_sub(start));
            let step = self.step(kind, next, length - start);
            let size = step.entry.size as usize;
            if next != Ok(size) {
                // The size is a guess, so nothing after it can be trusted.
                limit = start + size;
            }
            // SAFETY: the caller's promise, for records that lie in the buffer.
            let end = unsafe {
                self.copy_pointees(slice::from_raw_parts_mut(last, size), step, contents);
                contents.entries.push(step.entry);
                if let Some(known) = steps.get_mut(kind.0 as usize) {
                    *known = step;
                }
                let rest = slice::from_raw_parts_mut(last.add(size), limit - start - size);
                limit - self.take_known(rest, &steps, &mut recent, contents)
            };
            let size = contents
                .entries
                .last()
                .map_or(0, |entry| entry.size as usize);
            (start, last) = (end, base.wrapping_add(end - size));
        }
        bytes.len() - start
    }

    /// Takes records up to the first whose kind has no step yet, and returns the bytes left.
    ///
    /// # Safety
    ///
    /// As for [`read`](Self::read), and `steps` must be right for these records.
    #[inline(never)]
    unsafe fn take_known(
        &self,
        mut rest: &mut [u8],
        steps: &[Step; 128],
        recent: &mut NameCache,
        contents: &mut Contents,
    ) -> usize {
        const KERNEL: CUpti_ActivityKind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
        const NAME: usize = offset_of!(CUpti_ActivityKernel13, name);
        const WINDOW: usize = offset_of!(CUpti_ActivityKernel13, pAccessPolicyWindow);
        let kernel = steps[KERNEL.0 as usize].entry;
        let is_typed =
            matches!(kernel.variant, Variant::Kernel) && kernel.size as usize >= WINDOW + 8;
        // Its own branch also lets the processor run ahead, without waiting to learn each size.
        let quick = if is_typed {
            u64::from(KERNEL.0)
        } else {
            u64::MAX
        };

        let mut entries = std::mem::take(&mut contents.entries);
        while let Some(kind) = bytes_at(rest, 0).map(u32::from_ne_bytes) {
            if u64::from(kind) == quick {
                let Some(record) = rest.split_off_mut(..kernel.size as usize) else {
                    break;
                };
                let address = bytes_at(record, NAME).map_or(0, u64::from_ne_bytes);
                let slot =
                    &mut recent.0[(address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 55) as usize];
                if slot.0 == address && bytes_at(record, WINDOW) == Some([0; 8]) {
                    record[NAME..][..8].copy_from_slice(&slot.1.0.to_ne_bytes());
                } else {
                    // SAFETY: the caller's promise.
                    unsafe { self.copy_pointees(record, steps[kind as usize], contents) };
                    *slot = (
                        address,
                        Place(bytes_at(record, NAME).map_or(0, u64::from_ne_bytes)),
                    );
                }
                entries.push(kernel);
            } else {
                let Some(&step) = steps.get(kind as usize).filter(|it| it.entry.size != 0) else {
                    break;
                };
                let Some(record) = rest.split_off_mut(..step.entry.size as usize) else {
                    break;
                };
                if step.has_pointers {
                    // SAFETY: the caller's promise.
                    unsafe { self.copy_pointees(record, step, contents) };
                }
                entries.push(step.entry);
            }
        }
        contents.entries = entries;
        rest.len()
    }

    /// # Safety
    ///
    /// `record` must be one that `step` is for, and what it points to must be valid.
    #[inline(never)]
    unsafe fn copy_pointees(&self, record: &mut [u8], step: Step, contents: &mut Contents) {
        match (step.entry.variant, self.plan(kind_of(record))) {
            // SAFETY: the caller's promise.
            (Variant::Selected, _) => unsafe { contents.copy_selected_texts(record) },
            (Variant::Unrecognized, _) | (_, None) => {}
            (_, Some(plan)) => {
                for &(offset, pointee) in &plan.pointers {
                    // SAFETY: the caller's promise.
                    unsafe { contents.copy_pointee(record, offset, pointee) };
                }
            }
        }
    }

    fn plan(&self, kind: CUpti_ActivityKind) -> Option<&Plan> {
        self.plans
            .get(kind.0 as usize)?
            .as_ref()
            .filter(|_| self.selections.is_empty())
    }

    /// How to take a record that has `room` bytes, given how far off the library finds the `next`.
    #[cold]
    fn step(
        &self,
        kind: CUpti_ActivityKind,
        next: Result<usize, CUptiResult>,
        room: usize,
    ) -> Step {
        let plan = self.plan(kind);
        let size = match next {
            Ok(size) if (1..=room).contains(&size) => size,
            // The last record of a release that is newer than the table may have grown.
            Err(CUPTI_ERROR_MAX_LIMIT_REACHED) if self.calls.version > CUPTI_API_VERSION => room,
            // Before damage, or a record that is cut short, only the table says where it ends.
            _ => plan.map_or(room, |plan| plan.size.min(room)),
        };
        let is_selected = self
            .selections
            .iter()
            .any(|(other, _)| other.to_sys() == kind);
        let (variant, has_pointers) = match plan.filter(|plan| size >= plan.size) {
            Some(plan) => (plan.variant, !plan.pointers.is_empty()),
            None if is_selected => (Variant::Selected, true),
            None => (Variant::Unrecognized, false),
        };
        let size = size as u32;
        Step {
            entry: Entry { size, variant },
            has_pointers,
        }
    }

    /// # Safety
    ///
    /// What `info` points to must be valid.
    unsafe fn locate_fields(
        &self,
        info: &CUpti_BufferCallbackCompleteInfo,
        contents: &mut Contents,
    ) {
        for (kind, fields) in &self.selections {
            // SAFETY: the caller's promise.
            let layout = unsafe {
                let layouts = crate::ffi::shape::array(info.ppRecordLayouts, info.numRecordLayouts);
                layouts
                    .get(kind.to_sys().0 as usize)
                    .and_then(|layout| layout.as_ref())
            };
            let Some(layout) = layout else { continue };
            let mut entry = layout.pEntries;
            for _ in 0..layout.numFields {
                // SAFETY: the caller's promise.
                let Some(it) = (unsafe { entry.as_ref() }) else {
                    break;
                };
                // Each entry states its size, which a later release may raise.
                entry = entry.wrapping_byte_add(it.structSize.max(size_of_val(it)));
                let field = fields
                    .iter()
                    .find(|field| field.id.cast_signed() == it.fieldId);
                let range = it.offset..it.offset.saturating_add(it.size);
                contents
                    .fields
                    .extend(field.map(|field| (kind.to_sys(), *field, range)));
            }
        }
    }
}

impl Plan {
    fn new(kind: Kind, version: u32) -> Option<Self> {
        let variant = Variant::of(kind)?;
        let history = RecordHistory::of(kind.to_sys())?;
        let text = match kind {
            // The header has said so only since 13.0, but 12.8 allocates one for each record too.
            Kind::Device if version >= const { release::version("12.8") } => Pointee::OwnedText,
            _ => Pointee::Text,
        };
        let mut pointers = Vec::from_iter(history.strings.iter().map(|&offset| (offset, text)));
        pointers.extend_from_slice(match kind {
            Kind::Kernel | Kind::SerializedKernel => &[(
                offset_of!(CUpti_ActivityKernel13, pAccessPolicyWindow),
                Pointee::Window,
            )],
            Kind::Overhead => &[(
                offset_of!(CUpti_ActivityOverhead3, overheadData),
                Pointee::OverheadDetails,
            )],
            Kind::NvLink => &[
                (offset_of!(CUpti_ActivityNvLink5, portDev0), Pointee::Ports),
                (offset_of!(CUpti_ActivityNvLink5, portDev1), Pointee::Ports),
            ],
            _ => &[],
        });
        pointers.retain(|&(offset, _)| history.added_in(offset).is_none_or(|it| it <= version));
        let size = history.size_in(version)?;
        Some(Self {
            variant,
            size,
            pointers,
        })
    }
}
