//! The threads that have called CUDA, and copying their frames from another thread.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64, AtomicUsize};

use nix::sys::prctl;
use nix::sys::pthread::pthread_self;
use nvkit_core::trace_names::is_autograd_thread;
use parking_lot::Mutex;

use super::frames::RawFrame;
use super::interpreter::Interpreter;
use super::memory::{Memory, Snapshot};
use crate::os;
use crate::protocol::StackId;

/// Further threads have stacks in their calls, but are not sampled.
const MOST_THREADS: usize = 256;

/// Two copies of a tight loop are now and then torn in the same place.
const COPIES: usize = 4;

/// A frame that has returned stays in memory, so a torn copy can begin at it, and it looks the same
/// each time. An innermost frame that is not seen to run takes this many copies.
const COPIES_OF_A_STILL_FRAME: usize = 9;

/// PyTorch's number for no backward pass.
pub(super) const NO_PASS: i32 = -1;

// The capture, and the thread's place in its list. It has no destructor, so that it still works in
// the program's exit handlers.
thread_local!(static OWN_PLACE: Cell<Option<(u32, usize)>> = const { Cell::new(None) });

pub(super) struct Threads {
    capture: u32,
    /// A new thread takes the place of one that has ended.
    all: Box<[Thread]>,
    used: AtomicUsize,
    adding: Mutex<()>,
}

/// Only its own thread writes the atomics, each of which is good by itself.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Thread {
    /// The system's.
    pub(super) id: AtomicU32,
    pthread: AtomicUsize,
    /// The address of its `PyThreadState` in its latest call, or 0.
    pub(super) state: AtomicUsize,
    /// When that call began.
    pub(super) called: AtomicU64,
    pub(super) is_autograd: AtomicBool,
    /// If it is, the stack that has called `backward`, and the number of that pass.
    backward: AtomicU32,
    pub(super) pass: AtomicI32,
    copy: Mutex<FrameCopy>,
}

#[derive(Default)]
struct FrameCopy {
    snapshot: Snapshot,
    /// The latest frames that all the copies agreed on.
    confirmed: Vec<RawFrame>,
}

impl Threads {
    pub(super) fn new() -> Self {
        static CAPTURES: AtomicU32 = AtomicU32::new(0);
        Self {
            capture: CAPTURES.fetch_add(1, Relaxed),
            all: (0..MOST_THREADS).map(|_| Thread::default()).collect(),
            used: AtomicUsize::new(0),
            adding: Mutex::new(()),
        }
    }

    /// Each keeps its place.
    pub(super) fn all(&self) -> &[Thread] {
        &self.all[..self.used.load(Acquire)]
    }

    #[inline]
    pub(super) fn own(&self) -> Option<&Thread> {
        self.all.get(match OWN_PLACE.get() {
            Some((capture, place)) if capture == self.capture => place,
            _ => self.add(),
        })
    }

    #[cold]
    fn add(&self) -> usize {
        let (_turn, id, known) = (self.adding.lock(), os::thread_id(), self.all());
        let is_free = |it: &Thread| it.id.load(Relaxed) == id || os::has_ended(it.id.load(Relaxed));
        let place = known.iter().position(is_free).unwrap_or(known.len());
        if let Some(own) = self.all.get(place) {
            let name = prctl::get_name().unwrap_or_default();
            own.state.store(0, Relaxed);
            own.id.store(id, Relaxed);
            own.pthread.store(pthread_self() as usize, Relaxed);
            (own.is_autograd).store(is_autograd_thread(&name.to_string_lossy()), Relaxed);
            own.set_backward(None, NO_PASS);
            self.used.fetch_max(place + 1, Release);
        }
        OWN_PLACE.set(Some((self.capture, place)));
        place
    }
}

impl Thread {
    #[inline]
    pub(super) fn backward(&self) -> Option<StackId> {
        StackId::new(self.backward.load(Relaxed))
    }

    pub(super) fn set_backward(&self, stack: Option<StackId>, pass: i32) {
        self.backward.store(stack.map_or(0, StackId::get), Relaxed);
        self.pass.store(pass, Relaxed);
    }

    /// Its frames, innermost first, unless it has none or they were torn.
    ///
    /// A thread that runs may change them during a copy. So only what several agree on is kept.
    pub(super) fn copy_frames(&self, python: &Interpreter) -> Option<Vec<RawFrame>> {
        let (state, pthread) = (self.state.load(Relaxed), self.pthread.load(Relaxed));
        let copy = &mut *Some(&self.copy).filter(|_| state != 0)?.lock();
        let mut read = || {
            copy.snapshot.refresh();
            python.frames_of(&mut copy.snapshot, state, pthread)
        };
        let mut frames = read().or_else(&mut read)?;
        if frames != copy.confirmed {
            // The depth of the frame that was last seen to run.
            let mut running = None;
            for count in 1..COPIES_OF_A_STILL_FRAME {
                if count >= COPIES && running == Some(frames.len()) {
                    break;
                }
                if keep_common(&mut frames, &read()?) {
                    running = Some(frames.len());
                }
            }
            copy.confirmed.clone_from(&frames);
        }
        Some(frames).filter(|it| !it.is_empty())
    }
}

/// Keeps the outer frames that `later` has too, up to the first that has moved on in its code.
/// Returns whether one has.
fn keep_common(frames: &mut Vec<RawFrame>, later: &[RawFrame]) -> bool {
    let pairs = || frames.iter().rev().zip(later.iter().rev());
    let same = pairs()
        .take_while(|(first, second)| first == second)
        .count();
    let has_moved = pairs().nth(same).is_some_and(|it| it.0.code == it.1.code);
    frames.drain(..frames.len() - same - usize::from(has_moved));
    has_moved
}

impl Interpreter {
    /// It fails unless `state` is that of `pthread`.
    pub(super) fn frames_of(
        &self,
        memory: &mut Snapshot,
        state: usize,
        pthread: usize,
    ) -> Option<Vec<RawFrame>> {
        let (layout, mut frames) = (&self.layout.thread, Vec::new());
        if memory.word(state, layout.id)? != pthread {
            return None;
        }
        let top = memory.word(state, layout.top)?;
        self.walk(memory, top, |frame| frames.push(frame))?;
        Some(frames)
    }
}
