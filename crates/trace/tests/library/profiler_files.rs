//! Reading the files of `torch.profiler`: whole, cut, damaged, and as other tools save them.

use std::path::Path;

use nvkit_tests::timeline::{Timeline, steady};
use nvkit_tests::trace_file::gzip;
use nvkit_tests::traced::{count, total};
use nvkit_trace::event::{Source, WorkKind};
use nvkit_trace::{Error, Event, Events, Summary};
use proptest::prelude::*;

use crate::{assert_consistent, config};

/// It has Kineto's order, in which ranges come first and the process's name last.
const FILE: &str = r#"
{
  "deviceProperties": [{"id": 0, "name": "Zero"}, {"id": 3, "name": "Card é"}],
  "distributedInfo": {"backend": "nccl", "rank": 5},
  "baseTimeNanoseconds": 1790000000000000000,
  "traceEvents": [
  {"ph": "X", "cat": "user_annotation", "name": "ProfilerStep#8", "pid": 40, "tid": 40,
   "ts": 7856063000000.001, "dur": 900},
  {"ph": "X", "cat": "cpu_op", "name": "autograd::engine::evaluate_function: MmBackward0",
   "pid": 40, "tid": 41, "ts": 7856063000200, "dur": 50, "args": {"Input Dims": [[8, 8], []]}},
  {"ph": "X", "cat": "gpu_memcpy", "name": "Memcpy HtoD (Pageable -> Device)", "pid": 3, "tid": 7,
   "ts": 7856063000020.5, "dur": 100.25,
   "args": {"device": 3, "stream": 7, "correlation": 11, "bytes": 1048576,
            "memory bandwidth (GB/s)": 10.4}},
  {"ph": "X", "cat": "cuda_runtime", "name": "cudaMemcpyAsync", "pid": 40, "tid": 40,
   "ts": 7856063000010, "dur": 120, "args": {"correlation": 11}},
  {"ph": "X", "cat": "kernel", "name": "void gemm<float>(float*)", "pid": 3, "tid": 7,
   "ts": 7856063000220.125, "dur": 300.001,
   "args": {"device": 3, "stream": 7, "correlation": 12, "registers per thread": 168,
            "shared memory": 4096, "grid": [2, 64, 1], "block": [384, 1, 1]}},
  {"ph": "f", "id": 12, "pid": 3, "tid": 7, "ts": 7856063000220.125, "cat": "ac2g", "name": "ac2g"},
  {"ph": "X", "cat": "cuda_driver", "name": "cuLaunchKernel", "pid": 40, "tid": 41,
   "ts": 7856063000210, "dur": 6, "args": {"correlation": 12}},
  {"ph": "X", "cat": "gpu_user_annotation", "name": "ProfilerStep#8", "pid": 3, "tid": 7,
   "ts": 7856063000020.5, "dur": 499.626},
  {"ph": "X", "cat": "Trace", "name": "Profiler", "pid": "Spans", "tid": "x", "ts": 1, "dur": 2},
  {"name": "process_name", "ph": "M", "pid": 40, "tid": 0, "args": {"name": "python3"}}
  ],
  "traceName": "a.json"
}"#;

fn read(bytes: impl AsRef<[u8]>) -> Result<Summary, Error> {
    Ok(Summary::read_each(bytes.as_ref(), "file")?.remove(0))
}

#[test]
fn a_file_gives_its_work_calls_and_ranges_to_the_nanosecond() {
    let summary = read(FILE).unwrap();
    let (trace, process) = (&summary.traces[0], &summary.traces[0].processes[0]);
    let gpu = &trace.gpus[0];
    assert_eq!(
        (trace.source, trace.start_ns, trace.is_truncated),
        (Source::TorchProfiler, 1_797_856_063_000_000_001, false)
    );
    assert_eq!(
        (process.pid, process.rank, &*process.name),
        (40, Some(5), "python3")
    );
    assert_eq!(
        (gpu.index, gpu.name.as_deref(), gpu.span_ns),
        (3, Some("Card é"), 499_626)
    );
    assert_eq!(
        (
            gpu.parts.compute_ns,
            gpu.parts.exposed_copy_ns,
            gpu.steady.steps
        ),
        (300_001, 100_250, 1)
    );
    assert_eq!(
        total(&summary.copies, "copy host to device (pageable)").bytes,
        Some(1 << 20)
    );
    assert_eq!(total(&summary.calls, "cuLaunchKernel").time_ns, 6000);
    // With the launch of the autograd thread.
    assert_eq!(total(&summary.ranges, "ProfilerStep#8").time_ns, 400_251);

    let kernel = Events::new(FILE.as_bytes(), "file")
        .unwrap()
        .find_map(|event| match event {
            Ok(Event::Work(work)) if work.name == "gemm<float>(float*)" => Some(work.kind),
            _ => None,
        });
    let Some(WorkKind::Kernel(it)) = kernel else {
        panic!("{kernel:?}")
    };
    assert_eq!(
        (it.grid, it.block, it.registers, it.shared_memory),
        ([2, 64, 1], [384, 1, 1], 168, 4096)
    );
}

#[test]
fn a_file_is_the_same_however_it_was_saved() {
    let utf16 = |order: fn(u16) -> [u8; 2]| {
        Vec::from_iter(
            "\u{feff}"
                .encode_utf16()
                .chain(FILE.encode_utf16())
                .flat_map(order),
        )
    };
    let older = (FILE
        .replace("\"kernel\"", "\"Kernel\"")
        .replace("gpu_memcpy", "Memcpy"))
    .replace("cuda_runtime", "Runtime")
    .replace("\"tid\": 7", "\"tid\": \"stream 7\"")
    .replace("\"tid\": 41", "\"tid\": \"41\"");
    for bytes in [
        gzip(FILE.as_bytes()),
        format!("\u{feff}{FILE}\r\n").replace('\n', "\r\n").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        FILE.replace('\n', "").into(),
        older.into(),
        FILE.replace(": 3,", ": 3.0,")
            .replace(": 5}", ": \"5\"}")
            .replace("1790000000000000000", "1.79e18")
            .into(),
    ] {
        assert_eq!(read(bytes).unwrap(), read(FILE).unwrap());
    }
    let events = &FILE[FILE.find("[\n").unwrap()..=FILE.rfind(']').unwrap()];
    assert_eq!(read(events).unwrap().kernels, read(FILE).unwrap().kernels);
    assert_eq!(
        Summary::read_each([FILE; 2].concat().as_bytes(), "file")
            .unwrap()
            .len(),
        2
    );
}

#[test]
fn a_file_that_is_cut_anywhere_is_read_up_to_there_and_marked() {
    let (first, kernel_end) = (FILE.find("[\n").unwrap(), FILE.find("1, 1]}}").unwrap() + 7);
    for length in 0..FILE.len() {
        let Ok(summary) = read(&FILE.as_bytes()[..length]) else {
            assert!(length <= first);
            continue;
        };
        assert!(summary.traces[0].is_truncated && summary.traces[0].problems.is_empty());
        assert_eq!(count(&summary.kernels), u64::from(length >= kernel_end));
    }
    let packed = gzip(
        Timeline::of_steps(300, |it, _| _ = it.kernels("a b", 99))
            .json()
            .as_bytes(),
    );
    let half = read(&packed[..packed.len() / 2]).unwrap();
    assert!(half.traces[0].is_truncated && (100..200).contains(&steady(&half).steps));
    assert!(read(&packed[..packed.len() - 2]).unwrap().traces[0].is_truncated);
}

#[test]
fn no_number_is_split_where_a_read_ends() {
    let file = FILE.replace("\"traceEvents\"", "SPACE\"traceEvents\"");
    let whole = read(FILE).unwrap();
    let number = file.find("300.001").unwrap();
    for shift in 0..20 {
        let space = " ".repeat((1 << 18) - number - shift + 10);
        assert_eq!(read(file.replace("SPACE", &space)).unwrap(), whole);
    }
}

#[test]
fn an_event_that_is_not_json_costs_only_itself_and_is_told() {
    for (good, bad) in [("10.4", "inf"), ("Memcpy HtoD", "Memcpy \"HtoD\" \\x")] {
        let summary = read(FILE.replace(good, bad)).unwrap();
        let trace = &summary.traces[0];
        assert_eq!(
            (
                count(&summary.copies),
                count(&summary.kernels),
                count(&summary.calls)
            ),
            (0, 1, 2)
        );
        assert!(
            trace.has_failed && !trace.is_truncated && trace.problems[0].ends_with("left out: 1")
        );
    }
    let latin = Vec::from_iter(FILE.chars().map(|c| c as u8));
    assert_eq!(
        read(latin).unwrap().traces[0].gpus[0].name.as_deref(),
        Some("Card \u{fffd}")
    );
}

#[test]
fn work_with_no_time_is_counted_as_lost() {
    for (good, bad) in [("7856063000220.125, \"dur", "0, \"dur"), ("300.001", "-1")] {
        let summary = read(FILE.replace(good, bad)).unwrap();
        assert_eq!(
            (summary.lost.untimed, summary.traces[0].gpus[0].span_ns),
            (1, 100_250)
        );
    }
}

#[test]
fn other_json_is_refused_and_so_is_an_endless_value() {
    for (text, why) in [
        (
            r#"{"traces": [], "kernels": []}"#.into(),
            "has no \"traceEvents\"",
        ),
        ("[{\"a\": 1}]".into(), "has no \"traceEvents\""),
        ("{key: 1}".into(), "not valid JSON"),
        (
            format!("{{\"a\": \"{}", "a".repeat(40 << 20)),
            "over 16 MiB",
        ),
    ] {
        let message = read(text).unwrap_err().to_string();
        assert!(message.contains(why), "{message}");
    }
}

proptest! {
    #![proptest_config(config(2000))]

    #[test]
    fn no_edit_makes_the_reader_panic(
        edits in prop::collection::vec(
            (0..FILE.len(), 0..9_usize, r#"[0-9]{0,20}|[-.e{}\[\]",:\\]|1e15|null"#),
            1..5,
        ),
    ) {
        let mut bytes = FILE.as_bytes().to_vec();
        for (at, length, text) in edits {
            let at = at.min(bytes.len());
            bytes.splice(at..(at + length).min(bytes.len()), text.bytes());
        }
        read(bytes).iter().for_each(assert_consistent);
    }
}

/// The figures are TraceLens's own, or were computed by its definitions.
#[test]
#[ignore = "needs the traces of TraceLens and HolisticTraceAnalysis, in NVKIT_TEST_PROFILES"]
fn other_tools_traces_give_their_figures() {
    let folder = std::env::var("NVKIT_TEST_PROFILES").unwrap();
    let read =
        |name: &str| Summary::read(Path::new(&folder).join(format!("{name}.json.gz"))).unwrap();
    for (name, kernels, times) in [
        ("bert", 60, [309_438, 3_907_825, 0]),
        ("timesformer", 446, [158_433_173, 159_992_427, 0]),
        ("qwen", 1465, [45_647_311, 49_652_832, 0]),
        (
            "nccl-rank-0",
            1154,
            [547_656_000, 1_222_847_000, 336_981_000],
        ),
        (
            "nccl-rank-1",
            1104,
            [580_050_000, 1_231_186_000, 303_520_000],
        ),
    ] {
        let summary = read(name);
        let gpu = &summary.traces[0].gpus[0];
        let found = [gpu.busy_ns, gpu.span_ns, gpu.parts.exposed_communication_ns];
        assert!(
            found.iter().zip(times).all(|(a, b)| a.abs_diff(b) < 1000),
            "{name}: {found:?}"
        );
        assert_eq!(
            (count(&summary.kernels), &summary.traces[0].problems),
            (kernels, &vec![])
        );
        assert_consistent(&summary);
    }
    assert_eq!(
        read("timesformer").traces[0].gpus[0].parts.exposed_copy_ns,
        3_464_142
    );
    assert_eq!(read("cpu-only").traces[0].gpus, []);
    let mut job = read("nccl-rank-0");
    job.merge(read("nccl-rank-1"));
    assert_eq!(job.straggler.unwrap().rank, Some(1));
}
