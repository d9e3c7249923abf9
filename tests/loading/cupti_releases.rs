//! NVIDIA's own releases of libcupti, on a machine with no driver.

use std::ffi::c_void;
use std::path::Path;
use std::{env, fs, ptr};

use cupti::activity::{Kind, Options, Record};
use cupti::counters::{Catalog, Collector, MetricKind};
use cupti::raw::{Decoder, sys::*};
use cupti::{Cupti, DriverCallback, Error, LiveContext, OptionalExt, Status};
use nvkit_tests::buffers::Buffer;
use nvkit_tests::{child, fields};

const RELEASES: [&str; 5] = ["12.1.105", "12.8.90", "13.0.85", "13.2.86", "13.5.76"];

/// What the last two say, whatever is asked: they do nothing without a driver, or crash.
const REFUSAL: &str = "CUPTI needs the CUDA driver (libcuda.so.1: cannot open";

/// Runs `exercise` in a process for each release. The first three must answer as `expected`.
fn with_each_release(expected: [&str; 3], exercise: fn(&Cupti) -> cupti::Result<String>) {
    if child::is_child() {
        let answer = Cupti::load().and_then(|cupti| exercise(&cupti));
        return child::answer(answer.unwrap_or_else(|error| error.to_string()));
    }
    for (release, expected) in RELEASES.iter().zip(expected.iter().chain(&[REFUSAL; 2])) {
        let answer = child::ask(child::command().env("NVKIT_CUPTI_LIBRARY", library(release)));
        assert!(answer.starts_with(expected), "{release}: {answer}");
    }
}

fn library(release: &str) -> std::path::PathBuf {
    let releases = env::var_os("NVKIT_TEST_CUPTI_RELEASES").expect("`cargo xtask ci` sets this");
    Path::new(&releases)
        .join(release)
        .join(format!("libcupti.so.{}", &release[..2]))
}

#[test]
#[ignore = "needs NVIDIA's wheels and no driver; `cargo xtask ci` runs it"]
fn each_release_gives_its_names_and_fails_safely() {
    let expected = [
        "version 18, messages false",
        "version 26, messages true",
        "version 130001, messages true",
    ];
    with_each_release(expected, |cupti| {
        for &status in Status::KNOWN {
            // An older release refuses the newer codes.
            if let Ok(name) = cupti.result_string(status) {
                assert_eq!(Some(&*name), status.c_name());
            }
        }
        assert_eq!(
            cupti.result_string(Status::NotReady)?,
            "CUPTI_ERROR_NOT_READY"
        );
        assert_eq!(
            cupti.callback_name(DriverCallback::from(30))?,
            "cu64MemAlloc"
        );

        // SAFETY: nothing else uses CUPTI. A bare `cuptiFinalize` would crash 12.8 here.
        let detached = unsafe { cupti.detach() };
        // SAFETY: it is refused before the context is looked at, which is what is being tested.
        let context = unsafe { LiveContext::from_raw(cupti, ptr::dangling_mut::<c_void>(), ()) };
        let refused = [
            cupti.supported_domains().map(drop),
            cupti.subscribe(|_| {}).map(drop),
            cupti
                .trace(&Options::new().enable(Kind::Kernel), |_| {})
                .map(drop),
            cupti.trace_shared(&Options::new(), |_| {}).map(drop),
            cupti.chip_name(0).map(drop),
            cupti.supports_device(0).map(drop),
            context.map(drop),
            detached,
        ];
        assert!(
            refused
                .iter()
                .all(|it| matches!(it, Err(Error::NoDriver { .. }))),
            "{refused:?}"
        );
        let message = cupti.error_message(Status::NotReady).optional()?;
        let has_messages = message.is_some_and(|message| !message.is_empty());
        Ok(format!(
            "version {}, messages {has_messages}",
            cupti.api_version()?
        ))
    });
}

#[test]
#[ignore = "needs NVIDIA's wheels and no driver; `cargo xtask ci` runs it"]
fn each_release_steps_over_records_by_the_tables_sizes() {
    with_each_release(["34 kinds", "36 kinds", "37 kinds"], |cupti| {
        let (version, mut buffer) = (cupti.api_version()?, Buffer::default());
        let sized = |&kind: &Kind| Some((kind, cupti.record_size(kind).ok()?));
        let kinds = Vec::from_iter(Kind::KNOWN.iter().filter_map(sized));
        for (kind, _) in kinds.iter().chain(&kinds) {
            buffer.push(CUpti_ActivityKind((*kind).into()), version, &[]);
        }
        let mut decoder = Decoder::new(cupti)?;
        // SAFETY: they have this release's sizes, or the test fails, and every pointer is null.
        let records = unsafe { decoder.decode(buffer.bytes()) };
        assert!(!format!("{records:?}").contains("Unrecognized(Unrecognized"));
        let seen = Vec::from_iter(records.iter().map(|it| (it.kind(), it.bytes().len())));
        assert_eq!(seen, [&kinds[..], &kinds].concat());
        Ok(format!("{} kinds", kinds.len()))
    });
}

#[test]
#[ignore = "needs NVIDIA's wheels and no driver; `cargo xtask ci` runs it"]
fn each_release_has_its_own_fields_and_a_damaged_end_is_left_out() {
    let expected = [
        "saxpy None, 9 None",
        "saxpy None, 9 Some(0)",
        "saxpy Some(false), 9 Some(0)",
    ];
    with_each_release(expected, |cupti| {
        let (version, mut answers) = (cupti.api_version()?, Vec::new());
        let cut_kernel = [&10_u32.to_ne_bytes()[..], &[0xff; 60]].concat();
        for end in [&[][..], &cut_kernel, &[0; 256], &[0xee; 256]] {
            let (mut buffer, name) = (Buffer::default(), c"saxpy".as_ptr().expose_provenance());
            let kernel = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
            buffer.push(
                kernel,
                version,
                fields!(CUpti_ActivityKernel13 { name: name }),
            );
            let copy = CUPTI_ACTIVITY_KIND_MEMCPY;
            buffer.push(
                copy,
                version,
                fields!(CUpti_ActivityMemcpy7 { bytes: 9_u64 }),
            );
            buffer.push_bytes(end);
            let describe = |record| match record {
                Record::Kernel(it) => format!("{} {:?}", it.name(), it.is_device_launched()),
                Record::Memcpy(it) => format!("{} {:?}", it.bytes(), it.copy_count()),
                _ => panic!("{record:?}"),
            };
            let mut decoder = Decoder::new(cupti)?;
            // SAFETY: the one pointer of a whole record is a constant string.
            let records = unsafe { decoder.decode(buffer.bytes()) };
            answers.push(Vec::from_iter(records.iter().map(describe)).join(", "));
        }
        answers.dedup();
        assert_eq!(answers.len(), 1, "{answers:?}");
        Ok(answers.remove(0))
    });
}

#[test]
#[ignore = "needs NVIDIA's wheels and no driver; `cargo xtask ci` runs it"]
fn each_release_lists_and_describes_the_metrics_of_gh100() {
    let too_old = "the loaded library has no cuptiProfilerHostGetSupportedChips";
    with_each_release([too_old, "[3284, ", "[3389, 205, 56]"], |cupti| {
        let catalog = Catalog::new(cupti, "gh100", Collector::RangeProfiler)?;
        let lists = MetricKind::KNOWN.iter().map(|&kind| catalog.metrics(kind));
        let lists = lists.collect::<Result<Vec<_>, _>>()?;
        for (&kind, names) in MetricKind::KNOWN.iter().zip(&lists) {
            assert_eq!(catalog.describe(&names[0])?.kind, kind);
            assert!(!catalog.suffixes(&names[0])?.is_empty());
        }
        let read = catalog.describe("dram__bytes_read")?;
        assert_eq!((&*read.hardware_unit, &*read.dimension), ("dram", "byte"));
        assert_eq!(
            catalog.passes(&["dram__bytes_read.sum", "dram__bytes_write.sum"])?,
            1
        );
        assert!(catalog.passes(&["sm__throughput.avg.pct_of_peak_sustained_elapsed"])? > 1);
        assert!(catalog.max_metrics_per_pass()? > 1);

        for wrong in [
            "dram__bytes_raed.sum",
            "dram__bytes_read",
            "dram__bytes_read.summ",
        ] {
            let message = catalog.passes(&[wrong]).unwrap_err().to_string();
            let start =
                format!("GH100 has no metric `{wrong}`; the nearest are dram__bytes_read.sum,");
            assert!(message.starts_with(&start), "{message}");
        }
        for odd in ["", ".", "a\0b", "é".repeat(50_000).as_str()] {
            assert!(catalog.passes(&[odd]).is_err() && catalog.describe(odd).is_err());
        }
        let chip = Catalog::new(cupti, "GH10", Collector::PmSampler)
            .unwrap_err()
            .to_string();
        assert!(
            chip.contains("no chip `GH10`; the nearest are GH100"),
            "{chip}"
        );
        assert!(Catalog::new(cupti, "GH100", Collector::from(7)).is_err());
        let sass = cupti.sass_metrics("GH100")?;
        assert!(
            sass.iter()
                .any(|metric| metric.name == "smsp__sass_inst_executed")
        );
        Ok(format!("{:?}", Vec::from_iter(lists.iter().map(Vec::len))))
    });
}

/// It answers nothing without a driver, but its symbols can be read.
#[test]
#[ignore = "needs NVIDIA's wheels and no driver; `cargo xtask ci` runs it"]
fn the_newest_release_exports_every_function_that_is_called() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/coverage.md");
    let page = fs::read_to_string(path).unwrap();
    let wrapped = page
        .split("### Wrapped")
        .last()
        .unwrap()
        .split("###")
        .next()
        .unwrap();
    let names = wrapped
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let names = Vec::from_iter(names.filter(|name| !name.starts_with("cuptiCheckpoint")));
    // SAFETY: it is CUPTI, it is never closed, and none of its functions is called.
    unsafe {
        let newest = libloading::Library::new(library(RELEASES[4])).unwrap();
        let missing = names
            .iter()
            .filter(|name| newest.get::<*const c_void>(**name).is_err());
        assert_eq!(Vec::from_iter(missing), [&""; 0]);
        std::mem::forget(newest);
    }
    assert!(names.len() > 100 && names.contains(&"cuptiFinalize"));
}
