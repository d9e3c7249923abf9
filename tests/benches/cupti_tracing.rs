//! What tracing adds to a launch, against a C-style consumer that only counts, and what is left of
//! that after a session has stopped.
//!
//! Given the path of an injection library that traces GPU work, it times that too, in this process.

use std::hint::black_box;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use cupti::activity::{Kind, Record};
use cupti::raw::sys::*;
use cupti::{Cupti, raw};
use nvkit_tests::bench::{interleave, median, on_threads, time};
use nvkit_tests::program::run;
use nvkit_tests::records::{WORK, options};

const ROUNDS: usize = 31;
const LAUNCHES: u64 = 20_000;
const BUFFER_SIZE: usize = 4 << 20;

fn main() -> anyhow::Result<()> {
    // `cargo bench` passes a flag.
    let injection = std::env::args().skip(1).find(|it| !it.starts_with('-'));
    run("prepare", 0, 0);
    let repeat = |measure: &dyn Fn() -> f64| median((0..9).map(|_| measure()).collect());
    let never = [repeat(&launch), repeat(&idle_call)];
    let cupti = &Cupti::load()?;
    LIBRARY.get_or_init(|| cupti.clone());
    let ours = || traced(cupti, launch);

    println!(
        "CUPTI {}: median ns, over {ROUNDS} interleaved rounds",
        cupti.api_version()?
    );
    // This lets CUPTI start its threads before any thread is pinned.
    traced(cupti, || time(1, || run("storm", LAUNCHES, 0)));
    let [c, again, nvkit] = interleave(ROUNDS, [&mut count_only, &mut count_only, &mut { ours }]);
    println!(
        "a traced launch: C {c:.0}, nvkit {nvkit:.0}, ratio {:.3}, C / C {:.3}",
        nvkit / c,
        again / c
    );
    if let Some(path) = injection {
        // SAFETY: whoever names the library trusts it. It is never unloaded.
        let start = unsafe {
            let library = Box::leak(Box::new(libloading::Library::new(&path)?));
            *library.get::<extern "C" fn() -> i32>(c"InitializeInjection")?
        };
        let injected = || launch_under(|| assert_eq!(start(), 1));
        let [c, again, nvkit] = interleave(
            3 * ROUNDS,
            [&mut { injected }, &mut { injected }, &mut { ours }],
        );
        println!(
            "against {path}: C {c:.0}, nvkit {nvkit:.0}, ratio {:.3}, C / C {:.3}",
            nvkit / c,
            again / c
        );
    }

    println!(
        "{:44} {:>8} {:>14}",
        "with no session", "launch", "cudaGetDevice"
    );
    println!(
        "{:44} {:8.0} {:14.1}",
        "before CUPTI is loaded (not interleaved)", never[0], never[1]
    );
    let with_calls = [&WORK[..], &[Kind::RuntimeCall, Kind::DriverCall]].concat();
    let [launches, calls] = [launch, idle_call].map(|measure: fn() -> f64| {
        let after = |kinds: &[Kind], detaches| {
            // SAFETY: no other thread calls CUPTI, and nothing else in the process uses it.
            let detach = || unsafe { cupti.detach() }.unwrap();
            detach();
            let session = cupti.trace(&options(kinds), |_| {}).unwrap();
            run("storm", 100, 0);
            session.stop().unwrap();
            if detaches {
                detach();
            }
            measure()
        };
        interleave(
            ROUNDS / 2,
            [
                &mut || after(&WORK, false),
                &mut || after(&with_calls, false),
                &mut || after(&with_calls, true),
            ],
        )
    });
    let labels = [
        "after tracing GPU work",
        "after tracing that and every call",
        "after that, and detaching",
    ];
    for (index, label) in labels.iter().enumerate() {
        println!("{label:44} {:8.0} {:14.1}", launches[index], calls[index]);
    }
    Ok(())
}

/// The nanoseconds for each of many empty kernels, the wait for the last included.
fn launch() -> f64 {
    on_threads(1, |_| time(1, || run("storm", LAUNCHES, 0))) / LAUNCHES as f64
}

fn idle_call() -> f64 {
    on_threads(1, |_| time(1, || run("idle_calls", LAUNCHES, 0))) / LAUNCHES as f64
}

/// Runs `measure`, which makes one storm, under a session that reads each kernel.
fn traced(cupti: &Cupti, measure: impl FnOnce() -> f64) -> f64 {
    let session = cupti.trace(&options(&WORK).buffer_size(BUFFER_SIZE), |batch| {
        for record in batch {
            if let Record::Kernel(it) = record {
                black_box((it.name(), it.span(), it.grid(), it.block(), it.stream_id()));
            }
        }
    });
    let (session, result) = (session.unwrap(), measure());
    assert_eq!(session.stop().unwrap().delivered, LAUNCHES);
    result
}

static LIBRARY: OnceLock<Cupti> = OnceLock::new();
static COUNT: AtomicU64 = AtomicU64::new(0);

/// The least that a tracer can do, with a session's settings.
fn count_only() -> f64 {
    unsafe extern "C" fn request(buffer: *mut *mut u8, size: *mut usize, most: *mut usize) {
        // SAFETY: CUPTI passes three valid pointers.
        unsafe { (*buffer, *size, *most) = (libc::calloc(1, BUFFER_SIZE).cast(), BUFFER_SIZE, 0) };
    }
    unsafe extern "C" fn complete(_: CUcontext, _: u32, buffer: *mut u8, _: usize, used: usize) {
        let next = raw::api(LIBRARY.wait()).cuptiActivityGetNextRecord.unwrap();
        let mut record = null_mut();
        // SAFETY: the buffer is the one from `request`, and CUPTI is done with it.
        unsafe {
            while next(buffer, used, &mut record) == CUPTI_SUCCESS {
                COUNT.fetch_add(1, Relaxed);
            }
            libc::free(buffer.cast());
        }
    }

    let api = raw::api(LIBRARY.wait());
    let (zeroed, mut yes) = (CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, 1_u8);
    // SAFETY: the hooks keep CUPTI's contract, the attribute is one byte, and no session is
    // running.
    let result = launch_under(|| unsafe {
        ok(api.cuptiActivitySetAttribute.unwrap()(
            zeroed,
            &mut 1,
            (&raw mut yes).cast(),
        ));
        ok(api.cuptiActivityRegisterCallbacks.unwrap()(
            Some(request),
            Some(complete),
        ));
        for kind in WORK {
            ok(api.cuptiActivityEnable.unwrap()(CUpti_ActivityKind(
                kind.into(),
            )));
        }
    });
    assert_eq!(COUNT.swap(0, Relaxed), LAUNCHES);
    result
}

/// Times a launch under the C-style tracer that `start` turns on, and turns it off again.
fn launch_under(start: impl FnOnce()) -> f64 {
    start();
    let (result, api) = (launch(), raw::api(LIBRARY.wait()));
    // SAFETY: they take integers, and no session is running.
    unsafe {
        for kind in WORK {
            ok(api.cuptiActivityDisable.unwrap()(CUpti_ActivityKind(
                kind.into(),
            )));
        }
        ok(api.cuptiActivityFlushAll.unwrap()(
            CUPTI_ACTIVITY_FLAG_FLUSH_FORCED.0,
        ));
    }
    result
}

fn ok(status: CUptiResult) {
    assert_eq!(status, CUPTI_SUCCESS);
}
