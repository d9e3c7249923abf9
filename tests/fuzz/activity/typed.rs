//! Records in the layouts of the headers: whole, grown, too short, unknown, and before damage.

use std::collections::BTreeMap;
use std::mem::offset_of;

use cupti::activity::{Kind, Record};
use cupti::raw::sys::*;
use cupti::raw::text_at;
use nvkit_tests::decoding::{FUTURE, Pointee, decode, pointers, table_size};

use super::input::{Heap, Input, decoded, give};

const MOST_RECORDS: usize = 128;
/// No record has it, so the library stops there.
const DAMAGE: u32 = 999;

/// A record, and what its pointers lead to.
struct Written {
    bytes: Vec<u8>,
    has_type: bool,
    pointees: Vec<(usize, Expected)>,
}

enum Expected {
    Text(Option<String>),
    /// The size of the window, which is none if it is zero.
    Window(u64),
    Ports(Vec<Option<u32>>),
    Details,
}

/// Each record takes a byte for its kind, and one for its size and its repeats.
pub(super) fn run(version: u32, mut input: Input<'_>) {
    let ending = input.byte();
    // A library that disagrees with its own headers is noticed only where another record follows.
    let has_odd_sizes = ending % 4 == 3;
    let (mut heap, mut sizes, mut all) = (Heap::default(), BTreeMap::new(), Vec::new());
    let closing = u32::from(Kind::DriverCall);
    sizes.insert(closing, table_size(closing, version).unwrap());
    while !input.0.is_empty() && all.len() < MOST_RECORDS {
        let (kind, shape) = (u32::from(input.byte()), usize::from(input.byte()));
        let size = *sizes.entry(kind).or_insert_with(|| {
            match table_size(kind, version).filter(|_| !has_odd_sizes) {
                Some(size) if version == FUTURE => size + shape % 16 * 8,
                Some(size) => size,
                None => 8 + shape % 16 * 24,
            }
        });
        let noise = input.bytes(size);
        for _ in 0..=shape / 16 {
            all.push(write(kind, version, &noise, &mut input, &mut heap));
        }
    }
    if has_odd_sizes {
        all.push(write(
            closing,
            version,
            &vec![0; sizes[&closing]],
            &mut input,
            &mut heap,
        ));
    }

    // Its pointers are wild.
    let mut tail = vec![0x10; usize::from(ending / 4) * 8];
    match (ending % 4, all.last()) {
        (1, Some(last)) if !tail.is_empty() => {
            tail[..4].copy_from_slice(&last.bytes[..4]);
            tail.truncate(last.bytes.len() - 8);
        }
        (2, _) if !tail.is_empty() => tail[..4].copy_from_slice(&DAMAGE.to_ne_bytes()),
        _ => tail.clear(),
    }

    let records = Vec::from_iter(all.iter().map(|it| it.bytes.clone()));
    let (mut written, mut heap) = (all.iter(), Some(heap));
    let check = |record: Record<'_>| {
        // From here on, the records must stand by themselves.
        heap.take();
        let expected = written.next().expect("a record was made up");
        // Where no table says how long the last is, its end is a guess.
        let is_open = written.len() == 0 && (version == FUTURE || !expected.has_type);
        compare(record, expected, is_open && !tail.is_empty());
    };
    // SAFETY: `write` leaves only valid pointers, and the tail is cut short or of no kind.
    let count = unsafe { decode(version, &records, &tail, check) }.len();
    assert_eq!(count, all.len());
}

fn word(bytes: &[u8], offset: usize) -> u32 {
    u32::from_ne_bytes(*bytes[offset..].first_chunk().unwrap())
}

fn write(kind: u32, version: u32, noise: &[u8], input: &mut Input<'_>, heap: &mut Heap) -> Written {
    let mut bytes = noise.to_vec();
    bytes[..4].copy_from_slice(&kind.to_ne_bytes());
    let has_type = table_size(kind, version).is_some_and(|least| bytes.len() >= least);
    let mut pointees = Vec::new();
    let places = has_type.then(|| pointers(kind, version));
    for (offset, pointee) in places.into_iter().flatten() {
        let choice = bytes[offset];
        let (address, expected) = match pointee {
            Pointee::Text => {
                let (address, text) = heap.text(choice, input);
                (address, Expected::Text(text))
            }
            Pointee::OwnedText if choice == 0 => (0, Expected::Text(None)),
            Pointee::OwnedText => {
                let text = input.text();
                (give(&text), Expected::Text(Some(decoded(&text))))
            }
            Pointee::Window if choice.is_multiple_of(2) => (0, Expected::Window(0)),
            Pointee::Window => {
                let window = input.bytes(size_of::<CUaccessPolicyWindow>());
                let size = window[offset_of!(CUaccessPolicyWindow, num_bytes)..].first_chunk();
                let size = u64::from_ne_bytes(*size.unwrap());
                (heap.keep(&window), Expected::Window(size))
            }
            Pointee::Details if choice == 0 => (0, Expected::Details),
            Pointee::Details => {
                let cause = word(&bytes, offset_of!(CUpti_ActivityOverhead3, overheadKind));
                // Of another cause's details, nothing is known.
                let size = match CUpti_ActivityOverheadKind(cause) {
                    CUPTI_ACTIVITY_OVERHEAD_COMMAND_BUFFER_FULL => {
                        size_of::<CUpti_ActivityOverheadCommandBufferFullData>()
                    }
                    _ => 1,
                };
                (give(&input.bytes(size)), Expected::Details)
            }
            Pointee::Ports if choice == 0 => (0, Expected::Ports(Vec::new())),
            Pointee::Ports => {
                let count = offset_of!(CUpti_ActivityNvLink5, physicalNvLinkCount);
                bytes[count + 1..][..3].fill(0);
                let ports = input.bytes(4 * word(&bytes, count) as usize);
                let each = ports.chunks(4).map(|port| word(port, 0));
                let each = each.map(|port| Some(port).filter(|&it| it != u32::MAX));
                (give(&ports), Expected::Ports(each.collect()))
            }
        };
        bytes[offset..][..8].copy_from_slice(&address.to_ne_bytes());
        pointees.push((offset, expected));
    }
    Written {
        bytes,
        has_type,
        pointees,
    }
}

fn compare(record: Record<'_>, written: &Written, is_end_unknown: bool) {
    // Each of these reads every field.
    assert!(!format!("{record:?}").is_empty());
    assert!(record.is_complete() || record.span().is_none());
    serde_json::to_writer(std::io::sink(), &record).unwrap();

    assert_eq!(!matches!(record, Record::Unrecognized(_)), written.has_type);
    let mut bytes = record.bytes().to_vec();
    if is_end_unknown {
        bytes.truncate(written.bytes.len());
        bytes.extend(&written.bytes[bytes.len()..]);
    }
    for (index, (offset, expected)) in written.pointees.iter().enumerate() {
        bytes[*offset..][..8].copy_from_slice(&written.bytes[*offset..][..8]);
        match (expected, record) {
            (Expected::Text(text), _) => assert_eq!(text_at(&record, *offset), text.as_deref()),
            (Expected::Window(size), Record::Kernel(it)) => {
                assert_eq!(it.access_policy_window().map_or(0, |it| it.bytes), *size);
            }
            (Expected::Ports(ports), Record::NvLink(it)) => assert_eq!(it.ports()[index], *ports),
            (Expected::Details, Record::Overhead(_)) => {}
            _ => panic!("{record:?} is of the wrong type"),
        }
    }
    assert_eq!(bytes, written.bytes);
}
