//! User-defined records, whose layout comes with each buffer. Only a session reads those.

use std::ptr::null_mut;
use std::sync::{LazyLock, Mutex, OnceLock};

use cupti::activity::{Batch, Field, Kind, Options, Record, SharedSession, Value};
use cupti::raw::{self, sys::*};
use nvkit_sim::CuptiSim;
use nvkit_tests::decoding;

use super::input::{Heap, Input};

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Unsigned,
    Signed,
    Text,
    Bytes,
}

/// A field, its id in C, and how it is read.
type Selected = (Field, u32, Class);

/// The kinds that the session selects, and their fields.
#[rustfmt::skip]
const SELECTIONS: [(Kind, [Selected; 3]); 3] = [
    (Kind::Kernel, [
        (Field::KERNEL_NAME, KERNEL_FIELD_NAME.0, Class::Text),
        (Field::KERNEL_GRID_X, KERNEL_FIELD_GRID_X.0, Class::Signed),
        (Field::KERNEL_END, KERNEL_FIELD_END.0, Class::Unsigned),
    ]),
    (Kind::Marker, [
        (Field::MARKER_NAME, MARKER_FIELD_NAME.0, Class::Text),
        (Field::MARKER_DOMAIN, MARKER_FIELD_DOMAIN.0, Class::Text),
        (Field::MARKER_ID, MARKER_FIELD_ID.0, Class::Unsigned),
    ]),
    (Kind::Name, [
        (Field::NAME_OBJECT_KIND, NAME_FIELD_OBJECT_KIND.0, Class::Unsigned),
        (Field::NAME_OBJECT_ID, NAME_FIELD_OBJECT_ID.0, Class::Bytes),
        (Field::NAME_NAME, NAME_FIELD_NAME.0, Class::Text),
    ]),
];

/// A record's fields and their values, or `None` if its kind is not selected.
type Description = Option<Vec<(Field, String)>>;

static HOOKS: OnceLock<(
    CUpti_BuffersCallbackRequestFunc_v2,
    CUpti_BuffersCallbackCompleteFunc_v2,
)> = OnceLock::new();
static DELIVERED: Mutex<Vec<Description>> = Mutex::new(Vec::new());

/// One for all inputs, since a stop takes milliseconds.
static SESSION: LazyLock<Mutex<SharedSession>> = LazyLock::new(|| {
    extern "C" fn register(
        _: CUpti_SubscriberHandle,
        request: CUpti_BuffersCallbackRequestFunc_v2,
        complete: CUpti_BuffersCallbackCompleteFunc_v2,
    ) -> CUptiResult {
        HOOKS.get_or_init(|| (request, complete));
        CUPTI_SUCCESS
    }
    extern "C" fn enable(
        _: CUpti_SubscriberHandle,
        _: CUpti_ActivityKind,
        _: *mut CUpti_ActivityConfig,
    ) -> CUptiResult {
        CUPTI_SUCCESS
    }
    extern "C" fn flush(_: u32) -> CUptiResult {
        CUPTI_SUCCESS
    }
    unsafe extern "C" fn next_record(
        _: CUpti_SubscriberHandle,
        buffer: *mut u8,
        length: usize,
        record: *mut *mut CUpti_Activity,
    ) -> CUptiResult {
        // SAFETY: the function's contract.
        unsafe { decoding::next_record(buffer, length, record) }
    }

    let sim = CuptiSim::with_version(CUPTI_API_VERSION).unwrap();
    let mut api = raw::api(&sim.load()).clone();
    api.cuptiActivityRegisterCallbacks_v2 = Some(register);
    api.cuptiActivityEnable_v2 = Some(enable);
    api.cuptiActivityFlushAll = Some(flush);
    api.cuptiActivityGetNextRecord_v2 = Some(next_record);
    // SAFETY: the simulator's functions live as long as it does, and ours keep their contracts.
    let cupti = unsafe { raw::load(api, sim) };
    let select = |options: Options, (kind, fields): (_, [(_, _, _); 3])| {
        options.select(kind, &fields.map(|it| it.0))
    };
    let options = SELECTIONS.into_iter().fold(Options::new(), select);
    let consumer = |batch: Batch<'_>| DELIVERED.lock().unwrap().extend(batch.iter().map(describe));
    Mutex::new(cupti.trace_shared(&options, consumer).unwrap())
});

fn describe(record: Record<'_>) -> Description {
    assert!(!format!("{record:?}").is_empty());
    serde_json::to_writer(std::io::sink(), &record).unwrap();
    let Record::Selected(record) = record else {
        return None;
    };
    let each = record.fields().map(|(field, value)| {
        assert_eq!(record.get(field), Some(value));
        (field, format!("{value:?}"))
    });
    Some(each.collect())
}

/// An entry of a later release, which has grown.
#[repr(C)]
struct Entry(CUpti_ActivityFieldLayoutEntry, [u64; 2]);

/// One kind's fields: of any size and alignment, unknown, or past the end, but never overlapping.
struct Layout {
    entries: Vec<Entry>,
    size: usize,
}

impl Layout {
    fn new(fields: &[(Field, u32, Class)], input: &mut Input<'_>) -> Self {
        let mut end = 4;
        let mut entry = |id: u32| {
            let (shape, place) = (usize::from(input.byte()), usize::from(input.byte()));
            let (size, offset) = ([8, 4, 2, 1, 0, 3, 16, 8][shape % 8], end + place % 8);
            end = offset + size;
            let entry = CUpti_ActivityFieldLayoutEntry {
                structSize: size_of::<Entry>(),
                fieldId: if shape < 240 { id.cast_signed() } else { -1 },
                offset: if place < 240 {
                    offset
                } else {
                    usize::MAX - (255 - place)
                },
                size,
                alignment: 1,
            };
            Entry(entry, [u64::MAX; 2])
        };
        let entries = Vec::from_iter(fields.iter().map(|it| entry(it.1)));
        let size = end.saturating_sub(input.byte().saturating_sub(224).into());
        let size = size.max(4).next_multiple_of(8);
        Self { entries, size }
    }

    /// Makes the strings of `record` valid, and says what its fields then are.
    fn write(
        &self,
        fields: &[(Field, u32, Class)],
        record: &mut [u8],
        (input, heap): (&mut Input<'_>, &mut Heap),
    ) -> Description {
        let each = fields.iter().zip(&self.entries);
        let each = each.filter_map(|(&(field, _, class), Entry(entry, _))| {
            let bytes = record.get_mut(entry.offset..)?.get_mut(..entry.size)?;
            let extended = |fill| std::array::from_fn(|at| *bytes.get(at).unwrap_or(&fill));
            let text;
            let value = match (class, entry.size) {
                _ if entry.fieldId < 0 => return None,
                (Class::Unsigned, 1 | 2 | 4 | 8) => {
                    Value::Unsigned(u64::from_le_bytes(extended(0)))
                }
                (Class::Signed, size @ (1 | 2 | 4 | 8)) => {
                    let sign = if bytes[size - 1] < 128 { 0 } else { 255 };
                    Value::Signed(i64::from_le_bytes(extended(sign)))
                }
                (Class::Text, 8) => {
                    text = heap.text(bytes[0], input);
                    bytes.copy_from_slice(&text.0.to_ne_bytes());
                    Value::Text(text.1.as_ref()?)
                }
                _ => Value::Bytes(bytes),
            };
            Some((field, format!("{value:?}")))
        });
        Some(each.collect())
    }
}

pub(super) fn run(mut input: Input<'_>) {
    let session = SESSION.lock().unwrap();
    let mut layouts = SELECTIONS.map(|(_, fields)| Layout::new(&fields, &mut input));
    let (mut heap, mut records, mut expected) = (Heap::default(), Vec::new(), Vec::new());
    while !input.0.is_empty() && records.len() < 64 {
        let index = usize::from(input.byte() % 4);
        let selected = SELECTIONS.get(index).zip(layouts.get(index));
        // Another kind must not be taken for a typed record, whose pointers would be wild.
        let (kind, size) = selected.map_or((Kind::SerializedKernel, 256), |(it, layout)| {
            (it.0, layout.size)
        });
        let mut record = input.bytes(size);
        record[..4].copy_from_slice(&u32::from(kind).to_ne_bytes());
        let write = |((_, fields), layout): (&(_, [_; 3]), &Layout)| {
            layout.write(fields, &mut record, (&mut input, &mut heap))
        };
        expected.push(selected.and_then(write));
        records.push(record);
    }

    let mut described = layouts.each_mut().map(|it| CUpti_ActivityRecordLayout {
        structSize: size_of::<CUpti_ActivityRecordLayout>(),
        pEntries: it.entries.as_mut_ptr().cast(),
        numFields: it.entries.len(),
        recordSize: it.size,
    });
    let mut table = vec![null_mut(); CUPTI_ACTIVITY_KIND_COUNT.0 as usize];
    for ((kind, _), layout) in SELECTIONS.iter().zip(&mut described) {
        table[u32::from(*kind) as usize] = layout;
    }
    let mut info = CUpti_BufferCallbackCompleteInfo {
        structSize: size_of::<CUpti_BufferCallbackCompleteInfo>(),
        threadId: 0,
        ppRecordLayouts: table.as_mut_ptr(),
        numRecordLayouts: table.len(),
    };
    decoding::expect(CUPTI_API_VERSION, &records);
    let (bytes, (request, complete)) = (records.concat(), HOOKS.get().unwrap());
    let (mut buffer, mut size) = (null_mut(), 0);
    // SAFETY: the buffer has room for the records, and all that they and `info` point to is valid.
    unsafe {
        request.unwrap()(&mut buffer, &mut size, &mut 0, null_mut());
        assert!(bytes.len() <= size);
        buffer.copy_from(bytes.as_ptr(), bytes.len());
        complete.unwrap()(buffer, size, bytes.len(), &mut info);
    }
    drop(heap);
    session.flush().unwrap();
    assert_eq!(std::mem::take(&mut *DELIVERED.lock().unwrap()), expected);
}
