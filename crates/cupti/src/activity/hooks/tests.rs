//! Loom's models of a buffer's round, through the real hooks, pipeline and decoder.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use loom::thread::JoinHandle;

use super::*;
use crate::activity::{Options, Totals};
use crate::sync::model::thread::spawn;
use crate::sync::model::{alloc, check};

/// A record is this unknown kind, and a number that tells it from the others.
const KIND: u32 = 999;
const RECORD_SIZE: usize = 8;

// All of a model's threads run on one of the system's, so these are shared, and order nothing.
thread_local! {
    static REQUEST: Cell<CUpti_BuffersCallbackRequestFunc> = const { Cell::new(None) };
    /// Whether the session has left CUPTI, whose handle may then be dead.
    static HAS_LEFT: Cell<bool> = const { Cell::new(false) };
    static LATE_CALLS: Cell<u32> = const { Cell::new(0) };
    /// The addresses that CUPTI holds.
    static HELD: RefCell<BTreeSet<usize>> = RefCell::default();
}

unsafe extern "C" fn get_version(to: *mut u32) -> CUptiResult {
    // SAFETY: the function's contract.
    unsafe { *to = CUPTI_API_VERSION };
    CUPTI_SUCCESS
}

extern "C" fn register_callbacks(
    request: CUpti_BuffersCallbackRequestFunc,
    _: CUpti_BuffersCallbackCompleteFunc,
) -> CUptiResult {
    REQUEST.set(request);
    CUPTI_SUCCESS
}

unsafe extern "C" fn next_record(
    buffer: *mut u8,
    _: usize,
    record: *mut *mut CUpti_Activity,
) -> CUptiResult {
    LATE_CALLS.set(LATE_CALLS.get() + u32::from(HAS_LEFT.get()));
    // SAFETY: the function's contract.
    match unsafe { record.replace(buffer.cast()) }.is_null() {
        true => CUPTI_SUCCESS,
        false => CUPTI_ERROR_MAX_LIMIT_REACHED,
    }
}

extern "C" fn count_dropped(_: CUcontext, _: u32, _: *mut usize) -> CUptiResult {
    LATE_CALLS.set(LATE_CALLS.get() + u32::from(HAS_LEFT.get()));
    CUPTI_SUCCESS
}

/// A buffer that CUPTI holds.
struct Loan(*mut u8, usize);

// SAFETY: CUPTI fills a buffer on one thread, and returns it on another.
unsafe impl Send for Loan {}

impl Loan {
    fn request() -> Self {
        let (mut address, mut size) = (null_mut(), 0);
        // SAFETY: each pointer is to a local.
        unsafe { REQUEST.get().unwrap()(&mut address, &mut size, &mut 0) };
        let is_new = HELD.with_borrow_mut(|held| held.insert(address.addr()));
        assert!(is_new, "a buffer was lent twice");
        Self(address, size)
    }

    /// Writes one record, and returns the buffer.
    fn complete(self, number: u32) {
        let Self(address, size) = self;
        assert!(alloc::live().contains(&address.addr()), "freed while lent");
        HELD.with_borrow_mut(|held| held.remove(&address.addr()));
        // SAFETY: the buffer is live and aligned, and its one record has no pointer.
        unsafe {
            let before = address.cast::<[u32; 2]>().replace([KIND, number]);
            assert_eq!(before, [0; 2], "a buffer was lent with old records");
            complete(null_mut(), 0, address, size, RECORD_SIZE);
        }
    }
}

/// What a session does with its hooks, with a pool of one buffer.
struct Session<'a> {
    slot: &'a Slot,
    pipeline: Arc<Pipeline>,
    consumer: JoinHandle<()>,
    delivered: Arc<parking_lot::Mutex<Vec<u32>>>,
}

impl<'a> Session<'a> {
    fn start(slot: &'a Slot) -> Self {
        let mut api = Api::default();
        api.cuptiGetVersion = Some(get_version);
        api.cuptiActivityRegisterCallbacks = Some(register_callbacks);
        api.cuptiActivityGetNextRecord = Some(next_record);
        api.cuptiActivityGetNumDroppedRecords = Some(count_dropped);
        // SAFETY: the functions keep their contracts, and there is no handle.
        let calls = unsafe { Calls::new(crate::raw::load(api, ()), None) }.unwrap();
        let options = Options::new().buffers(1).buffer_size(4 << 10);
        let pipeline = Arc::new(Pipeline::new(&calls, &options));
        let delivered = Arc::<parking_lot::Mutex<Vec<u32>>>::default();
        let (theirs, numbers) = (pipeline.clone(), delivered.clone());
        let number = |bytes: &[u8]| u32::from_ne_bytes(*bytes.last_chunk().unwrap());
        let consumer = spawn(move || {
            theirs.run(|batch| (numbers.lock()).extend(batch.iter().map(|it| number(it.bytes()))));
        });
        HAS_LEFT.set(false);
        connect(slot, Arc::downgrade(&pipeline));
        register(slot, &calls).unwrap();
        Self {
            slot,
            pipeline,
            consumer,
            delivered,
        }
    }

    /// Returns the numbers of the records that the consumer got, in ascending order.
    fn stop(self) -> Vec<u32> {
        connect(self.slot, Weak::new());
        self.pipeline.close();
        HAS_LEFT.set(true);
        self.consumer.join().unwrap();
        let mut numbers = self.delivered.lock().clone();
        let expected = Totals {
            delivered: numbers.len() as u64,
            ..Totals::default()
        };
        assert_eq!(self.pipeline.totals(), expected);
        numbers.sort();
        numbers
    }
}

/// Runs a model in which CUPTI returns all that it takes.
fn check_lending(preemptions: usize, model: fn(&Slot)) {
    check(preemptions, move || {
        model(&Slot::claim().unwrap());
        assert_eq!(LATE_CALLS.take(), 0, "CUPTI was called after the stop");
        assert_eq!(alloc::live(), BTreeSet::new(), "a buffer has leaked");
    });
}

#[test]
fn each_record_of_two_threads_is_delivered_once() {
    check_lending(2, |slot| {
        let session = Session::start(slot);
        let other = spawn(|| Loan::request().complete(1));
        let own = Loan::request();
        assert!(session.pipeline.has_lent());
        own.complete(2);
        other.join().unwrap();
        assert!(!session.pipeline.has_lent());
        assert_eq!(session.stop(), [1, 2]);
    });
}

#[test]
fn a_buffer_can_be_lent_and_returned_at_any_point_of_a_stop() {
    check_lending(3, |slot| {
        let session = Session::start(slot);
        let cupti = spawn(|| Loan::request().complete(1));
        assert!(matches!(session.stop()[..], [] | [1]));
        cupti.join().unwrap();
    });
}

#[test]
fn a_stop_delivers_every_buffer_that_it_takes_back() {
    check_lending(3, |slot| {
        let session = Session::start(slot);
        let (loan, pipeline) = (Loan::request(), session.pipeline.clone());
        let cupti = spawn(|| loan.complete(1));
        let delivered = session.stop();
        cupti.join().unwrap();
        assert_eq!(delivered.is_empty(), pipeline.has_lent());
    });
}

#[test]
fn a_late_buffer_never_reaches_the_next_session_of_its_slot() {
    check_lending(2, |slot| {
        let first = Session::start(slot);
        let late = Loan::request();
        let cupti = spawn(|| late.complete(1));
        first.stop();
        let second = Session::start(slot);
        Loan::request().complete(2);
        assert_eq!(second.stop(), [2]);
        cupti.join().unwrap();
    });
}

#[test]
fn once_an_epochs_buffers_are_back_a_drain_waits_for_their_records() {
    check_lending(2, |slot| {
        let session = Session::start(slot);
        let loan = Loan::request();
        let cupti = spawn(|| {
            loan.complete(1);
            Loan::request().complete(2);
        });
        if session
            .pipeline
            .has_returned(0..session.pipeline.end_epoch())
        {
            session.pipeline.drain();
            assert!(session.delivered.lock().contains(&1));
        }
        cupti.join().unwrap();
        assert_eq!(session.stop(), [1, 2]);
    });
}
