//! What our dispatch adds to a callback, against an empty C-style one.
//!
//! It is measured twice: by calling the registered function directly, which isolates it, and
//! through the real CUPTI, around the cheapest driver call that has a callback.

use std::ffi::c_void;
use std::hint::black_box;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::{array, ptr};

use anyhow::{Context, Result, ensure};
use cudarc::driver::{CudaContext, sys as cuda};
use cupti::raw::sys::*;
use cupti::raw::{self, check};
use cupti::{Cupti, DriverCallback, Event};
use nvkit_tests::bench::{interleave, on_threads, time};

type Callback = unsafe extern "C" fn(*mut c_void, CUpti_CallbackDomain, u32, *const c_void);

const ROUNDS: usize = 201;
const THREADS: [usize; 2] = [1, 8];
const ID: u32 = CUPTI_DRIVER_TRACE_CBID_cuCtxGetDevice.0;

extern "C" fn empty(_: *mut c_void, _: CUpti_CallbackDomain, _: u32, _: *const c_void) {}

/// Keeps the decoding from being optimised away.
fn handler(event: Event<'_>) {
    black_box(event);
}

fn main() -> Result<()> {
    println!("median ns a callback, over {ROUNDS} interleaved rounds");
    println!(
        "{:14} {:>7} {:>8} {:>8} {:>8} {:>8}",
        "path", "threads", "C", "nvkit", "added", "C - C"
    );
    direct()?;
    through_cupti()
}

fn report(path: &str, threads: usize, [c, again, nvkit]: [f64; 3]) {
    println!(
        "{path:14} {threads:7} {c:8.1} {nvkit:8.1} {:8.1} {:8.1}",
        nvkit - c,
        again - c
    );
}

fn direct() -> Result<()> {
    static REGISTERED: Mutex<Option<(Callback, usize)>> = Mutex::new(None);
    extern "C" fn subscribe(
        _: *mut CUpti_SubscriberHandle,
        callback: CUpti_CallbackFunc,
        userdata: *mut c_void,
    ) -> CUptiResult {
        *REGISTERED.lock().unwrap() = callback.map(|callback| (callback, userdata.addr()));
        CUPTI_SUCCESS
    }
    let mut api = Api::default();
    api.cuptiSubscribe = Some(subscribe);
    // SAFETY: the table's one function touches none of its pointers.
    let _subscriber = unsafe { raw::load(api, ()) }.subscribe(handler)?;
    let ours = REGISTERED
        .lock()
        .unwrap()
        .context("nothing was registered")?;

    for threads in THREADS {
        let [mut a, mut b, mut c] =
            [(empty as Callback, 0), (empty, 0), ours].map(|(callback, key)| {
                move || {
                    on_threads(threads, |start| {
                        let (callback, key) =
                            black_box((callback, ptr::without_provenance_mut(key)));
                        let data = CUpti_CallbackData::default();
                        let data = (&raw const data).cast();
                        start.wait();
                        // SAFETY: this is the payload of a driver call.
                        time(200_000, || unsafe {
                            callback(key, CUPTI_CB_DOMAIN_DRIVER_API, ID, data)
                        })
                    })
                }
            });
        report(
            "direct",
            threads,
            interleave(ROUNDS, [&mut a, &mut b, &mut c]),
        );
    }
    Ok(())
}

fn get_device() {
    // SAFETY: the function writes one integer.
    _ = unsafe { cuda::cuCtxGetDevice(&mut 0) };
}

fn through_cupti() -> Result<()> {
    let cupti = Cupti::load()?;
    let context = CudaContext::new(0)?;
    let api = raw::api(&cupti);

    static CALLBACKS: AtomicU32 = AtomicU32::new(0);
    let counter = cupti.subscribe(|_| _ = CALLBACKS.fetch_add(1, Relaxed))?;
    counter.enable_callback(DriverCallback::from(ID))?;
    get_device();
    counter.unsubscribe()?;
    ensure!(
        CALLBACKS.load(Relaxed) == 2,
        "the timed call should have two callbacks"
    );

    for threads in THREADS {
        let measure = || {
            on_threads(threads, |start| {
                context.bind_to_thread().unwrap();
                start.wait();
                time(10_000, get_device) / 2.0
            })
        };
        let [mut a, mut b] = array::from_fn(|_| {
            // SAFETY: the handle is used between its subscribe and its unsubscribe, by us alone.
            || unsafe {
                let mut handle = ptr::null_mut();
                let subscribe = api.cuptiSubscribe.unwrap();
                check(
                    "subscribe",
                    subscribe(&mut handle, Some(empty), ptr::null_mut()),
                )
                .unwrap();
                let enable = api.cuptiEnableCallback.unwrap();
                check("enable", enable(1, handle, CUPTI_CB_DOMAIN_DRIVER_API, ID)).unwrap();
                let time = measure();
                check("unsubscribe", api.cuptiUnsubscribe.unwrap()(handle)).unwrap();
                time
            }
        });
        let mut ours = || {
            let subscriber = cupti.subscribe(handler).unwrap();
            subscriber
                .enable_callback(DriverCallback::from(ID))
                .unwrap();
            measure()
        };
        report(
            "through CUPTI",
            threads,
            interleave(ROUNDS, [&mut a, &mut b, &mut ours]),
        );
    }
    println!("{}, CUPTI {}", context.name()?, cupti.api_version()?);
    Ok(())
}
