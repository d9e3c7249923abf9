//! The stack of a thread that is calling CUDA, and that of one which is not.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, fence};

use nix::sys::pthread::pthread_self;
use parking_lot::Mutex;

use super::autograd::Autograd;
use super::interpreter::{Interpreter, unknown_build};
use super::memory::{InPlace, Memory, Snapshot};
use super::table::{Key, Known, Table};
use super::threads::{NO_PASS, Thread, Threads};
use crate::link::Link;
use crate::protocol::{Message, StackId};
use crate::timeline::Timeline;

/// Those of one capture.
pub(crate) struct Stacks {
    python: Interpreter,
    autograd: Autograd,
    pub(super) link: Arc<Link>,
    pub(super) threads: Threads,
    table: Mutex<Table>,
    /// Whether a whole stack has been read through the kernel, and all of it made sense.
    is_proven: AtomicBool,
    /// Whether one made none before that.
    is_refuted: AtomicBool,
}

impl Stacks {
    /// `None` if the process has no Python that we know. The recorder is told of any other.
    pub(crate) fn new(link: &Arc<Link>) -> Option<Self> {
        let python = Interpreter::find()?.inspect_err(|why| link.queue(&Message::NoStacks(why)));
        Some(Self {
            python: python.ok()?,
            autograd: Autograd::default(),
            link: link.clone(),
            threads: Threads::new(),
            table: Mutex::new(Table::new(link.clone())),
            is_proven: false.into(),
            is_refuted: false.into(),
        })
    }

    /// This thread's, which must be inside CUDA. That of PyTorch's autograd thread goes on from the
    /// stack that called `backward`.
    pub(crate) fn own(&self) -> Option<StackId> {
        let state = self.python.own_state();
        let base = self.threads.own().and_then(|thread| {
            thread.called.store(Timeline::get().now(), Relaxed);
            thread.state.store(state.unwrap_or(0), Relaxed);
            self.backward_of(thread)
        });
        match state {
            Some(state) if self.is_proven.load(Relaxed) => self.read_in_place(state, base),
            Some(state) => self.prove(state, base),
            None => base,
        }
    }

    /// That of another thread, if it has frames of its own.
    pub(super) fn copy(&self, thread: &Thread) -> Option<Known> {
        if !self.is_proven.load(Relaxed) {
            return None;
        }
        let frames = thread.copy_frames(&self.python)?;
        (self.table.lock()).add(&self.python, thread.backward(), &frames)
    }

    /// The stack that has called `backward`, if this is the autograd thread.
    #[inline]
    fn backward_of(&self, own: &Thread) -> Option<StackId> {
        if !own.is_autograd.load(Relaxed) {
            return None;
        }
        // Copying another thread's frames costs more than a launch does.
        let pass = self.autograd.pass();
        if pass.is_none_or(|it| it != own.pass.load(Relaxed)) {
            own.set_backward(self.find_backward(), pass.unwrap_or(NO_PASS));
        }
        own.backward()
    }

    #[inline]
    fn read_in_place(&self, state: usize, base: Option<StackId>) -> Option<StackId> {
        let python = &self.python;
        // SAFETY: the layout is proven. This thread's frames stand still and keep their code alive,
        // and the interpreter's shutdown frees neither. It does free a daemon thread's state, to
        // the allocator, so a word of that is not followed if the shutdown has begun.
        let memory = &mut unsafe { InPlace::new() };
        if python.is_finalizing() {
            return None;
        }
        let top = memory.word(state, python.layout.thread.top)?;
        fence(Acquire);
        if python.is_finalizing() {
            return None;
        }

        let mut key = Key::new(base);
        python.walk(memory, top, |frame| key.add(frame))?;
        let mut table = self.table.lock();
        if let Some(known) = table.get(&key) {
            return known.stack;
        }
        let mut frames = Vec::new();
        python.walk(memory, top, |frame| frames.push(frame))?;
        table.add(python, base, &frames)?.stack
    }

    /// Reads this thread's stack in a way that no wrong guess can crash.
    #[cold]
    fn prove(&self, state: usize, base: Option<StackId>) -> Option<StackId> {
        if self.is_refuted.load(Relaxed) {
            return None;
        }
        let (python, pthread) = (&self.python, pthread_self() as usize);
        let frames = python.frames_of(&mut Snapshot::default(), state, pthread);
        let known = frames.and_then(|it| self.table.lock().add(python, base, &it));
        match known {
            Some(known) if known.stack != base => self.is_proven.store(true, Relaxed),
            None if !python.is_finalizing() && !self.is_refuted.swap(true, Relaxed) => {
                let why = unknown_build(&python.version);
                self.link.queue(&Message::NoStacks(&why));
            }
            _ => {}
        }
        known?.stack
    }

    /// `None` if several threads are in different calls of `backward`.
    #[cold]
    fn find_backward(&self) -> Option<StackId> {
        let others = (self.threads.all().iter()).filter(|it| !it.is_autograd.load(Relaxed));
        let mut callers = others.filter_map(|thread| self.copy(thread)?.backward);
        let first = callers.next()?;
        callers.all(|it| it == first).then_some(first)
    }
}
