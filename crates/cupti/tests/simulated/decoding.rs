//! Seeded property tests of the record decoder, with records of any size and any contents.

use cupti::activity::{Kind, Record};
use cupti::raw::sys::*;
use nvkit_tests::buffers::Buffer;
use nvkit_tests::decoding::{self, FUTURE, Pointee, VERSIONS, pointers, table_size};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

fn decode<T>(
    version: u32,
    records: &[Vec<u8>],
    tail: &[u8],
    describe: impl Fn(Record<'_>) -> T,
) -> Vec<T> {
    // SAFETY: each record here has only valid pointers, and each tail is cut short or of no kind.
    unsafe { decoding::decode(version, records, tail, describe) }
}

/// A record of noise. Where it is long enough to have a type, its pointers are valid.
fn record(kind: u32, version: u32, size: usize, noise: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::from_iter(noise.iter().copied().cycle().take(size));
    bytes[..4].copy_from_slice(&kind.to_ne_bytes());
    if table_size(kind, version).is_none_or(|least| size < least) {
        return bytes;
    }
    let texts = [
        c"first".as_ptr(),
        c"second".as_ptr(),
        c"not \xff UTF-8".as_ptr(),
        std::ptr::null(),
    ];
    for (offset, pointee) in pointers(kind, version) {
        let address = match pointee {
            Pointee::Text => texts[usize::from(noise[0] % 4)].expose_provenance(),
            _ => 0,
        };
        bytes[offset..][..8].copy_from_slice(&address.to_ne_bytes());
    }
    bytes
}

fn noise() -> impl Strategy<Value = Vec<u8>> {
    // Short runs of small numbers reach the enums' known values.
    prop_oneof![
        vec(any::<u8>(), 1..64),
        vec(select(&[0_u8, 0, 0, 0, 1, 2, 3, 5, 255][..]), 1..64)
    ]
}

fn known_kind() -> impl Strategy<Value = u32> {
    prop_oneof![3 => select(Kind::KNOWN).prop_map(u32::from), 1 => Just(Kind::Kernel.into())]
}

fn any_kind() -> impl Strategy<Value = u32> {
    prop_oneof![known_kind(), 1_u32..200, any::<u32>()]
}

fn text(record: Record<'_>) -> String {
    format!("{record:?} {:?} {}", record.span(), record.is_complete())
}

proptest! {
    #![proptest_config(Config {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn short_unknown_and_long_records_keep_their_kinds_and_sizes(
        version in select(VERSIONS),
        sizes in vec(1_usize..48, 16),
        kinds in vec((any_kind(), 1_usize..4, noise()), 0..12),
    ) {
        let (mut records, mut expected) = (Vec::new(), Vec::new());
        // A last record that has its table's size shows where the one before it ends.
        let last = (Kind::DriverCall.into(), 1, vec![0]);
        for (kind, repeats, noise) in kinds.iter().filter(|it| it.0 != last.0).chain([&last]) {
            let size = if *kind == last.0 { 40 } else { 8 * sizes[*kind as usize % 16] };
            let has_type = table_size(*kind, version).is_some_and(|least| size >= least);
            records.extend(vec![record(*kind, version, size, noise); *repeats]);
            expected.extend(vec![(*kind, size, has_type); *repeats]);
        }
        let seen = decode(version, &records, &[], |record| {
            assert!(!text(record).is_empty());
            (record.kind().into(), record.bytes().len(), !matches!(record, Record::Unrecognized(_)))
        });
        prop_assert_eq!(seen, expected);
    }

    #[test]
    fn a_record_reads_the_same_whatever_lies_around_it(
        version in select(VERSIONS),
        kinds in vec((known_kind(), noise()), 1..12),
    ) {
        let make = |(kind, noise): &(u32, Vec<u8>)| {
            Some(record(*kind, version, table_size(*kind, version)?, noise))
        };
        let records = Vec::from_iter(kinds.iter().filter_map(make));
        let alone = records.chunks(1).flat_map(|record| decode(version, record, &[], text));
        prop_assert_eq!(Vec::from_iter(alone), decode(version, &records, &[], text));
    }

    #[test]
    fn a_newer_record_has_the_fields_of_the_newest_known_one(
        kind in known_kind(),
        more in 1_usize..9,
        noise in noise(),
    ) {
        let size = table_size(kind, FUTURE).unwrap();
        let known = decode(CUPTI_API_VERSION, &[record(kind, FUTURE, size, &noise)], &[], text);
        let grown = vec![record(kind, FUTURE, size + 8 * more, &noise); 3];
        prop_assert_eq!(decode(FUTURE, &grown, &[], text), vec![known[0].clone(); 3]);
    }

    #[test]
    fn a_cut_or_damaged_end_loses_only_itself(
        version in select(&VERSIONS[..VERSIONS.len() - 1]),
        count in 0_usize..4,
        cut in 1_usize..26,
        is_damaged: bool,
        noise in noise(),
    ) {
        let (kind, size) = (Kind::Kernel.into(), table_size(Kind::Kernel.into(), version).unwrap());
        let whole = vec![record(kind, version, size, &noise); count];
        // Its pointers are wild.
        let tail = record(if is_damaged { 999 } else { kind }, version, 8 * cut, &[0x10]);
        prop_assert_eq!(decode(version, &whole, &tail, text), decode(version, &whole, &[], text));
    }
}

#[test]
fn a_later_field_is_absent_even_where_it_lies_in_an_older_records_padding() {
    let later = |version| {
        let kinds = [Kind::Memset, Kind::Context, Kind::Kernel].map(u32::from);
        let records =
            kinds.map(|kind| record(kind, version, table_size(kind, version).unwrap(), &[1]));
        decode(version, &records, &[], |record| match record {
            Record::Memset(it) => it.is_device_launched().is_some(),
            Record::Context(it) => it.multiprocessors().is_some(),
            Record::Kernel(it) => it.priority().is_some(),
            _ => panic!("{record:?}"),
        })
    };
    let expected = [
        [false, false, false],
        [false, true, false],
        [true, true, false],
        [true; 3],
    ];
    assert_eq!([22, 23, 130_001, 130_100].map(later), expected);
}

#[test]
fn nvlinks_two_layouts_read_alike() {
    let (kind, mut answers) = (CUPTI_ACTIVITY_KIND_NVLINK, Vec::new());
    for version in [130_100, 130_200] {
        let mut buffer = Buffer::default();
        if version == 130_100 {
            buffer.push(
                kind,
                version,
                nvkit_tests::fields!(CUpti_ActivityNvLink4 {
                    physicalNvLinkCount: 2_u32,
                    portDev0: 0xff03_u16,
                    portDev1: 0x0504_u16,
                    bandwidth: 7_u64,
                    nvswitchConnected: 1_u8,
                }),
            );
        } else {
            // SAFETY: there is room for two words, and the decoder frees it.
            let [first, second] = [[3, u32::MAX], [4, 5]].map(|ports| unsafe {
                let array = libc::malloc(8).cast::<[u32; 2]>();
                array.write(ports);
                array.expose_provenance()
            });
            buffer.push(
                kind,
                version,
                nvkit_tests::fields!(CUpti_ActivityNvLink5 {
                    physicalNvLinkCount: 2_u32,
                    portDev0: first,
                    portDev1: second,
                    bandwidth: 7_u64,
                    nvswitchConnected: 1_u8,
                }),
            );
        }
        answers.extend(decode(
            version,
            &[buffer.bytes().to_vec()],
            &[],
            |record| match record {
                Record::NvLink(it) => (it.ports(), it.bandwidth(), it.has_switch()),
                _ => panic!("{record:?}"),
            },
        ));
    }
    let ports = [vec![Some(3), None], vec![Some(4), Some(5)]];
    assert_eq!(answers, vec![(ports, 7000, true); 2]);
}
