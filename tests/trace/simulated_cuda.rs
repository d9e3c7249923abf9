//! The simulator as `libcuda.so.1` and `libcupti.so.13` in one, with a scripted program.
//!
//! Each of the process's arguments is a step: a word, and its operands after spaces. Times are in
//! microseconds from the start of the process. `SCRIPT`, if it is set, has the steps instead.
//! After the step `obey`, they come from standard input.

#![allow(non_snake_case, clippy::missing_safety_doc, missing_docs)]

#[path = "simulated_counters.rs"]
mod counters;
#[path = "simulated_driver.rs"]
mod driver;
#[path = "simulated_nvtx.rs"]
mod nvtx;
#[path = "simulated_python.rs"]
mod python;

use std::ffi::{CString, OsString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant, SystemTime};
use std::{env, io, process, slice, thread};

use cupti::activity::Kind;
use cupti::raw::sys::*;
use cupti::{Cupti, DriverCallback, RuntimeCallback, StateCallback};
use nvkit_sim::{Call, CuptiSim};

static VERSION: OnceLock<u32> = OnceLock::new();
static SIM: LazyLock<CuptiSim> = LazyLock::new(|| {
    let chosen = |&version| CuptiSim::with_version(version);
    VERSION.get().map_or_else(CuptiSim::new, chosen).unwrap()
});
static CUPTI: LazyLock<Cupti> = LazyLock::new(|| SIM.load());
static SIGNALS: AtomicU32 = AtomicU32::new(0);

macro_rules! forward {
    ($($name:ident($($argument:ident: $ty:ty),*);)+) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $ty),*) -> CUptiResult {
            match cupti::raw::api(&CUPTI).$name {
                // SAFETY: the caller keeps the function's contract.
                Some(function) => unsafe { function($($argument),*) },
                None => CUPTI_ERROR_API_NOT_IMPLEMENTED,
            }
        }
    )+};
}

forward! {
    cuptiGetVersion(to: *mut u32);
    cuptiSupportedDomains(count: *mut usize, to: *mut CUpti_DomainTable);
    cuptiGetCallbackName(domain: CUpti_CallbackDomain, id: u32, to: *mut *const c_char);
    cuptiUnsubscribe(handle: CUpti_SubscriberHandle);
    cuptiEnableCallback(on: u32, handle: CUpti_SubscriberHandle, of: CUpti_CallbackDomain, id: u32);
    cuptiEnableDomain(on: u32, handle: CUpti_SubscriberHandle, of: CUpti_CallbackDomain);
    cuptiEnableAllDomains(on: u32, handle: CUpti_SubscriberHandle);
    cuptiGetGraphId(graph: CUgraph, to: *mut u32);
    cuptiGetGraphNodeId(node: CUgraphNode, to: *mut u64);
    cuptiGetTimestamp(to: *mut u64);
    cuptiSetThreadIdType(kind: CUpti_ActivityThreadIdType);
    cuptiGetThreadIdType(to: *mut CUpti_ActivityThreadIdType);
    cuptiActivityFlushAll(flags: u32);
    cuptiActivityRegisterCallbacks(
        request: CUpti_BuffersCallbackRequestFunc, complete: CUpti_BuffersCallbackCompleteFunc
    );
    cuptiActivityEnable(kind: CUpti_ActivityKind);
    cuptiActivityDisable(kind: CUpti_ActivityKind);
    cuptiActivityEnableDriverApi(id: u32, on: u8);
    cuptiActivityEnableRuntimeApi(id: u32, on: u8);
    cuptiActivityGetNextRecord(buffer: *mut u8, used: usize, to: *mut *mut CUpti_Activity);
    cuptiActivityGetNumDroppedRecords(context: CUcontext, stream: u32, to: *mut usize);
    cuptiActivityGetAttribute(of: CUpti_ActivityAttribute, size: *mut usize, to: *mut c_void);
    cuptiActivitySetAttribute(of: CUpti_ActivityAttribute, size: *mut usize, from: *mut c_void);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuptiSubscribe(
    to: *mut CUpti_SubscriberHandle,
    handler: CUpti_CallbackFunc,
    data: *mut c_void,
) -> CUptiResult {
    // SAFETY: the caller keeps the function's contract.
    let status = unsafe { cupti::raw::api(&CUPTI).cuptiSubscribe.unwrap()(to, handler, data) };
    if status == CUPTI_SUCCESS {
        driver::set_attached(true);
    }
    status
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuptiFinalize() -> CUptiResult {
    driver::set_attached(false);
    // SAFETY: the caller keeps the function's contract.
    unsafe { cupti::raw::api(&CUPTI).cuptiFinalize.unwrap()() }
}

/// The time on CUPTI's clock.
fn now() -> u64 {
    let mut time = 0;
    // SAFETY: it writes one integer.
    unsafe { cuptiGetTimestamp(&mut time) };
    time
}

/// CUPTI's clock under WSL.
extern "C" fn since_boot() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: it writes one struct.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_RAW, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32).as_nanos() as u64
}

fn marker(
    flags: CUpti_ActivityFlag,
    thread: u32,
    timestamp: u64,
    id: u32,
) -> CUpti_ActivityMarker2 {
    let (kind, objectKind) = (CUPTI_ACTIVITY_KIND_MARKER, CUPTI_ACTIVITY_OBJECT_THREAD);
    let mut record = CUpti_ActivityMarker2 {
        kind,
        flags,
        objectKind,
        timestamp,
        id,
        ..Default::default()
    };
    record.objectId.pt.threadId = thread;
    record
}

/// Loads the library that `variable` names, if there is one, as CUDA and NVTX do.
fn inject<F: Copy>(variable: &str, function: &str) -> Option<F> {
    // SAFETY: it is the agent, whose function is an `F`.
    unsafe {
        let library = libloading::Library::new(env::var_os(variable)?).ok()?;
        Some(*Box::leak(Box::new(library)).get(function).unwrap())
    }
}

/// # Safety
///
/// `record` must be that of `kind`, and its strings must never be freed.
unsafe fn emit<T>(kind: Kind, record: T) {
    let size = CUPTI.record_size(kind).unwrap().min(size_of::<T>());
    // SAFETY: the caller's promise, and records have no implicit padding.
    unsafe { SIM.emit(slice::from_raw_parts((&raw const record).cast(), size)) };
}

fn wait_until(holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60));
        thread::sleep(Duration::from_millis(2));
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn run_script() {
    let zero = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as i64;
    let steps = match env::var("SCRIPT") {
        Ok(script) => Vec::from_iter(script.split(',').map(Into::into)),
        Err(_) => Vec::from_iter(env::args_os().skip(1)),
    };
    let mut steps: Box<dyn Iterator<Item = OsString>> = Box::new(steps.into_iter());
    while let Some(step) = steps.next() {
        let step = step.into_vec();
        let words = Vec::from_iter(step.split(|&byte| byte == b' '));
        let word = |index: usize| str::from_utf8(words[index]).unwrap();
        let number = |index| word(index).parse::<u32>().unwrap();
        let number_or_zero = |index| words.get(index).map_or(0, |_| number(index));
        let time = |index| (zero + 1000 * word(index).parse::<i64>().unwrap()).cast_unsigned();
        let text = |index: usize| CString::new(words[index]).unwrap();
        let optional = |index| words.get(index).map(|_| text(index));
        // SAFETY: each record is of its kind, and the C functions take plain values.
        unsafe {
            match word(0) {
                "init" => _ = driver::cuInit(0),
                "nvtx" => nvtx::start(),
                // NAME [DOMAIN], and with no domain a null one
                "push" => nvtx::push(&text(1), optional(2).as_deref()),
                "pop" => nvtx::pop(optional(1).as_deref()),
                "plain_push" => nvtx::plain_push(&text(1)),
                "plain_pop" => nvtx::plain_pop(),
                "start_wide" => _ = nvtx::wide_start(word(1)),
                // HANDLE, on another thread
                "end_elsewhere" => {
                    let handle = number(1).into();
                    thread::spawn(move || nvtx::end(handle)).join().unwrap();
                }
                "plain_mark" => nvtx::mark(&text(1)),
                "name_stream" => nvtx::name_stream(7, &text(1)),
                "give_name" => nvtx::name_thread(process::id(), &text(1)),
                // NAME of a kernel that runs until `finish`
                "begin" => driver::begin_kernel(&text(1)),
                "finish" => driver::finish_kernel(),
                "begin_capture" => driver::set_capturing(true),
                "end_capture" => driver::set_capturing(false),
                "profiler_start" => SIM.call(&Call::new(DriverCallback::cuProfilerStart)),
                "profiler_stop" => SIM.call(&Call::new(DriverCallback::cuProfilerStop)),
                // THREADS that each launch for ever
                "loop" => (0..number(1)).for_each(|_| {
                    thread::spawn(|| {
                        loop {
                            SIM.launch(c"tick", Some(Duration::from_micros(1)));
                            thread::sleep(Duration::from_millis(2));
                        }
                    });
                }),
                "play" => SIM.play_now().unwrap(),
                // NAME COUNT
                "launch" => (0..number(2)).for_each(|_| SIM.launch(&text(1), Some(Duration::ZERO))),
                // MICROSECONDS
                "work" => SIM.launch(c"work", Some(Duration::from_micros(number(1).into()))),
                "work_at_exit" => {
                    extern "C" fn work() {
                        SIM.launch(c"at_exit", Some(Duration::ZERO));
                    }
                    libc::atexit(work);
                }
                // BOARD [MIG], each the byte that its UUID repeats
                "device" => {
                    let uuid = |byte: u32| CUuuid {
                        bytes: [byte as c_char; 16],
                    };
                    let record = CUpti_ActivityDevice6 {
                        kind: CUPTI_ACTIVITY_KIND_DEVICE,
                        name: libc::strdup(c"Card".as_ptr()),
                        uuid: uuid(number(1)),
                        isCudaVisible: 1,
                        isMigEnabled: (words.len() > 2).into(),
                        migUuid: uuid(number_or_zero(2)),
                        ..Default::default()
                    };
                    emit(Kind::Device, record);
                }
                "unfinished" => SIM.launch(c"unfinished", None),
                "runtime_calls" => {
                    SIM.call(&Call::new(RuntimeCallback::cudaLaunchKernel_v7000));
                    SIM.call(&Call::new(RuntimeCallback::cudaDeviceSynchronize_v3020));
                }
                "query" => SIM.call(&Call::new(DriverCallback::cuCtxGetDevice)),
                // NAME START END CORRELATION [CONTEXT]
                "kernel" => emit(
                    Kind::Kernel,
                    CUpti_ActivityKernel13 {
                        kind: CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                        name: text(1).into_raw(),
                        start: time(2),
                        end: time(3),
                        correlationId: number(4),
                        contextId: number_or_zero(5),
                        ..Default::default()
                    },
                ),
                // THREAD START END CORRELATION
                "call" => emit(
                    Kind::DriverCall,
                    CUpti_ActivityAPI {
                        kind: CUPTI_ACTIVITY_KIND_DRIVER,
                        cbid: DriverCallback::cuLaunchKernel.into(),
                        threadId: number(1),
                        start: time(2),
                        end: time(3),
                        correlationId: number(4),
                        ..Default::default()
                    },
                ),
                // THREAD TIME ID [NAME]
                step @ ("start" | "end" | "mark") => {
                    let flags = match step {
                        "start" => CUPTI_ACTIVITY_FLAG_MARKER_START,
                        "end" => CUPTI_ACTIVITY_FLAG_MARKER_END,
                        _ => CUPTI_ACTIVITY_FLAG_MARKER_INSTANTANEOUS,
                    };
                    let record = marker(flags, number(1), time(2), number(3));
                    emit(
                        Kind::Marker,
                        CUpti_ActivityMarker2 {
                            name: optional(4)
                                .map_or(null_mut(), CString::into_raw)
                                .cast_const(),
                            ..record
                        },
                    );
                }

                "version" => VERSION.set(number(1)).unwrap(),
                "wsl" => {
                    let set = cupti::raw::api(&CUPTI).cuptiActivityRegisterTimestampCallback;
                    set.unwrap()(Some(since_boot));
                }
                // FUNCTION COUNT: until it has been called that much more often
                "await" => {
                    let calls = || SIM.calls(word(1)).unwrap();
                    let goal = calls() + u64::from(number(2));
                    wait_until(|| calls() >= goal);
                }
                "calls" => println!("{}", SIM.calls(word(1)).unwrap()),
                "is_attached" => println!("{}", driver::is_attached()),
                "await_attached" => wait_until(|| driver::is_attached().to_string() == word(1)),
                "breaches" => println!("{:?}", SIM.breaches()),
                // As a framework's profiler, which leaves CUPTI attached.
                "profile" => {
                    driver::set_attached(true);
                    let subscriber = CUPTI.subscribe(|_| {}).unwrap();
                    subscriber
                        .enable_callback(DriverCallback::cuLaunchKernel)
                        .unwrap();
                    SIM.launch(c"profiled", Some(Duration::ZERO));
                }
                "rival" => SIM.attach_other_tool("a debugger"),
                "fail" => SIM.fail(word(1), number(2).into()).unwrap(),
                "fatal" => SIM.problem(StateCallback::FatalError, cupti::Status::OutOfMemory, None),
                "drop" => SIM.drop_records(number(1) as usize),
                "subscribe" => println!(
                    "{:?}",
                    CUPTI.subscribe(|_| {}).map(drop).map_err(|it| it.status())
                ),

                "obey" => {
                    let lines = io::stdin().lines().map(Result::unwrap);
                    steps = Box::new(lines.map(OsString::from));
                }
                "open" => std::mem::forget(libloading::Library::new(word(1)).unwrap()),
                "sleep" => thread::sleep(Duration::from_millis(number(1).into())),
                // PROGRAM
                "exec" => panic!("{}", process::Command::new(word(1)).exec()),
                "pid" => println!("{}", process::id()),
                "await_file" => wait_until(|| Path::new(word(1)).exists()),
                // FILE, which the child waits for in a range of its own. It prints the child's id.
                "fork_to_wait" => match libc::fork() {
                    0 => {
                        nvtx::plain_push(c"child");
                        wait_until(|| Path::new(word(1)).exists());
                        process::exit(0);
                    }
                    child => println!("{child}"),
                },
                "say" => println!("{}", word(1)),
                "read" => print!(
                    "{}",
                    io::stdin()
                        .lines()
                        .next()
                        .map_or(String::new(), |it| it.unwrap() + "\n")
                ),
                "exit" => process::exit(number(1).cast_signed()),
                "_exit" => libc::_exit(number(1).cast_signed()),
                "raise" => {
                    libc::signal(number(1).cast_signed(), libc::SIG_DFL);
                    libc::raise(number(1).cast_signed());
                }
                "catch" => {
                    extern "C" fn count(_: c_int) {
                        SIGNALS.fetch_add(1, Relaxed);
                    }
                    libc::signal(number(1).cast_signed(), count as *const () as usize);
                }
                "caught" => {
                    wait_until(|| SIGNALS.load(Relaxed) > 0);
                    // A second one would come within this.
                    thread::sleep(Duration::from_millis(150));
                    println!("{}", SIGNALS.load(Relaxed));
                }
                // As a process that sets its title does.
                "name_thread" => {
                    let title = CString::new(env::args().next().unwrap()).unwrap();
                    libc::prctl(libc::PR_SET_NAME, title.as_ptr());
                }
                "own_call" => {
                    let record = CUpti_ActivityAPI {
                        kind: CUPTI_ACTIVITY_KIND_DRIVER,
                        cbid: DriverCallback::cuLaunchKernel.into(),
                        threadId: process::id(),
                        start: now(),
                        end: now(),
                        ..Default::default()
                    };
                    emit(Kind::DriverCall, record);
                }
                "close" => (3..64).for_each(|descriptor| _ = libc::close(descriptor)),
                "create" => std::mem::forget(std::fs::File::create(word(1)).unwrap()),
                // The parent skips the steps up to `join`, and goes on at once.
                "fork" if libc::fork() != 0 => _ = steps.find(|step| step == "join"),
                "fork" => {}
                "join" => process::exit(0),
                "wait" => _ = libc::wait(&mut 0),
                other => panic!("there is no step {other}"),
            }
        }
    }
}
