//! A CUPTI that only walks buffers, with records of whatever sizes a test gives it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem::offset_of;

use cupti::activity::{Kind, Record};
use cupti::raw::sys::*;
use cupti::raw::{self, Decoder};

use crate::buffers::Buffer;

/// Every release that changed a record, and one from the future.
pub const VERSIONS: &[u32] = &[
    18, 20, 21, 22, 23, 24, 26, 27, 130_001, 130_100, 130_200, 130_201, 130_300, 130_400, 130_501,
    FUTURE,
];
/// A release that is newer than the headers.
pub const FUTURE: u32 = 140_000;

thread_local! {
    /// The version of this thread's library, and its size for each kind.
    static LIBRARY: RefCell<(u32, BTreeMap<u32, usize>)> = RefCell::default();
}

/// Gives this thread's library a version, and the sizes that these records have.
pub fn expect(version: u32, records: &[Vec<u8>]) {
    let kind = |record: &[u8]| u32::from_ne_bytes(record[..4].try_into().unwrap());
    let sizes = records.iter().map(|record| (kind(record), record.len()));
    LIBRARY.set((version, sizes.collect()));
}

unsafe extern "C" fn get_version(to: *mut u32) -> CUptiResult {
    // SAFETY: the caller passes room for one integer.
    unsafe { *to = LIBRARY.with_borrow(|library| library.0) };
    CUPTI_SUCCESS
}

/// That library's `cuptiActivityGetNextRecord`.
///
/// # Safety
///
/// `buffer` must be aligned to 8 and have `length` bytes, a multiple of 8. The record must be null,
/// or one of its own.
pub unsafe extern "C" fn next_record(
    buffer: *mut u8,
    length: usize,
    record: *mut *mut CUpti_Activity,
) -> CUptiResult {
    // SAFETY: the caller's promise.
    unsafe {
        let size_at = |offset: usize| {
            let kind = buffer.add(offset).cast::<u32>().read();
            LIBRARY.with_borrow(|library| library.1.get(&kind).copied())
        };
        let last = (*record).addr().checked_sub(buffer.addr());
        let offset = last.map_or(0, |last| last + size_at(last).unwrap());
        match (offset < length).then(|| size_at(offset)) {
            Some(None) => CUPTI_ERROR_INVALID_KIND,
            Some(Some(size)) if offset + size <= length => {
                *record = buffer.add(offset).cast();
                CUPTI_SUCCESS
            }
            _ => CUPTI_ERROR_MAX_LIMIT_REACHED,
        }
    }
}

/// What `describe` makes of each record, as a library with these sizes hands them over.
///
/// # Safety
///
/// The [`pointers`] of each record that has a type must be null or valid. `tail` must not start
/// with a whole record.
pub unsafe fn decode<T>(
    version: u32,
    records: &[Vec<u8>],
    tail: &[u8],
    describe: impl FnMut(Record<'_>) -> T,
) -> Vec<T> {
    expect(version, records);
    let mut api = Api::default();
    api.cuptiGetVersion = Some(get_version);
    api.cuptiActivityGetNextRecord = Some(next_record);
    let mut buffer = Buffer::default();
    records.iter().for_each(|record| buffer.push_bytes(record));
    buffer.push_bytes(tail);
    // Exactly as long as its contents, so that a memory checker sees a read past them.
    let mut buffer = buffer.clone();
    // SAFETY: the two functions keep their contracts, and the caller's promise covers the records.
    unsafe {
        let mut decoder = Decoder::new(&raw::load(api, ())).unwrap();
        let batch = decoder.decode(buffer.bytes());
        batch.iter().map(describe).collect()
    }
}

/// The size of a kind that has a type, as the headers of a release give it.
pub fn table_size(kind: u32, version: u32) -> Option<usize> {
    Kind::from(kind).c_name()?;
    RecordHistory::of(CUpti_ActivityKind(kind))?.size_in(version)
}

/// What a field of a record points to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pointee {
    /// A string that CUPTI keeps.
    Text,
    /// A string from `malloc`, which the client frees.
    OwnedText,
    /// An access policy window, which CUPTI keeps.
    Window,
    /// An overhead's details, which the client frees.
    Details,
    /// A word for each NVLink, which the client frees.
    Ports,
}

/// The offset of each pointer in a record of a kind that has a type.
pub fn pointers(kind: u32, version: u32) -> Vec<(usize, Pointee)> {
    let history = RecordHistory::of(CUpti_ActivityKind(kind)).unwrap();
    let text = match Kind::from(kind) {
        Kind::Device if version >= 26 => Pointee::OwnedText,
        _ => Pointee::Text,
    };
    let mut all = match Kind::from(kind) {
        Kind::Kernel | Kind::SerializedKernel => vec![(
            offset_of!(CUpti_ActivityKernel13, pAccessPolicyWindow),
            Pointee::Window,
        )],
        Kind::Overhead => vec![(
            offset_of!(CUpti_ActivityOverhead3, overheadData),
            Pointee::Details,
        )],
        Kind::NvLink if version >= 130_200 => vec![
            (offset_of!(CUpti_ActivityNvLink5, portDev0), Pointee::Ports),
            (offset_of!(CUpti_ActivityNvLink5, portDev1), Pointee::Ports),
        ],
        _ => Vec::new(),
    };
    all.extend(history.strings.iter().map(|&offset| (offset, text)));
    all.retain(|&(offset, _)| history.added_in(offset).is_none_or(|it| it <= version));
    all
}
