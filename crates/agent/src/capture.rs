//! One capture: obeying the recorder, flushing, and ending.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{iter, mem};

use cupti::activity::Totals;
use nvkit_core::time::now;
use parking_lot::Mutex;

use crate::cuda::{CudaTrace, Failure, Library, Moment, Plan};
use crate::link::Link;
use crate::protocol::{Calls, Command, Message, Request, Trigger};
use crate::timeline::{Edge, Timeline, TriggerWatch};
use crate::{identity, os};

/// A flush takes each thread's buffer from it, and the next one delivers that, once its work has
/// ended. So a process that is killed loses two periods at most.
const FLUSH_PERIOD: Duration = Duration::from_millis(100);

/// For how long the work from before a capture has to end, and then that of the capture.
const ATTACH_TIMEOUT: Duration = Duration::from_secs(20);
const WORK_TIMEOUT: Duration = Duration::from_secs(60);

/// The least time that there is to find the GPU idle in.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(2);

/// For how long the last records wait for their times, once the recorder has hung up.
const HANG_UP_TIMEOUT: Duration = Duration::from_millis(500);

/// For how long a program's exit waits for a recorder that has stopped reading.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Capture {
    plan: Plan,
    trigger: Arc<TriggerWatch>,
    state: Mutex<State>,
    inputs: Sender<Input>,
    /// These two end a wait for the GPU, in which no input is read.
    has_hung_up: AtomicBool,
    is_exiting: AtomicBool,
    /// Whether an exit would wait for the thread in vain.
    is_unresponsive: AtomicBool,
}

#[derive(Default)]
struct State {
    cuda: Option<CudaTrace>,
    has_cuda: bool,
    /// Whether the recorder wants records now, and whether they are being made.
    is_due: bool,
    is_recording: bool,
    has_failed: bool,
}

pub(crate) enum Input {
    Command(Command),
    HungUp,
    Trigger(Edge),
    /// The sender is dropped when the records have been sent.
    Exit(Exit, Sender<()>),
}

/// How far the process's exit has come.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Exit {
    /// To one of our handlers. The program's earlier ones are still to run.
    Handler,
    Last,
}

impl Capture {
    /// The receiver is for [`run`](Self::run).
    pub(crate) fn new(
        library: Library,
        link: Arc<Link>,
        request: Request,
        has_cuda: bool,
    ) -> (Self, Receiver<Input>) {
        let (calls, trigger) = (request.calls, request.trigger);
        let (inputs, receiver) = mpsc::channel();
        let sender = inputs.clone();
        let watch = Arc::new(TriggerWatch::new(move |edge| {
            _ = sender.send(Input::Trigger(edge))
        }));
        let (is_due, profiler) = (trigger.is_none(), trigger == Some(Trigger::Profiler));
        if let Some(Trigger::Range(name)) = trigger {
            Timeline::get().set_trigger(Some((name, watch.clone())));
        }
        let capture = Self {
            plan: Plan {
                library,
                link,
                calls,
                has_stacks: request.stacks && calls != Calls::None,
                profiler: profiler.then(|| watch.clone()),
            },
            trigger: watch,
            state: Mutex::new(State {
                has_cuda,
                is_due,
                ..State::default()
            }),
            inputs,
            has_hung_up: false.into(),
            is_exiting: false.into(),
            is_unresponsive: false.into(),
        };
        (capture, receiver)
    }

    /// Starts recording, or waiting for the trigger. That can take as long as the GPU's work does.
    pub(crate) fn begin(self: &Arc<Self>) {
        let state = &mut *self.state.lock();
        let (name, rank) = (&identity::name(), identity::rank());
        self.send(&[Message::Hello { name, rank }]);
        if state.has_cuda {
            self.send(&[Message::CudaStarted]);
        }
        let capture = self.clone();
        match os::spawn("nvkit-commands", move || capture.read_commands()) {
            Ok(_) => self.advance(state, Moment::Later),
            Err(error) => self.fail(
                state,
                &Failure::Other(format!("cannot start a thread: {error}")),
            ),
        }
        if !state.has_failed {
            self.send(&[Message::Ready]);
        }
    }

    /// For the thread that is inside `cuInit`.
    pub(crate) fn cuda_is_starting(&self) {
        let state = &mut *self.state.lock();
        state.has_cuda = true;
        self.send(&[Message::CudaStarted]);
        os::without_signals(|| self.advance(state, Moment::InsideCuInit));
    }

    /// Sends all that there is, and leaves the session as it is: CUDA may be half torn down.
    pub(crate) fn flush_for_exit(&self, exit: Exit) {
        let ((sender, sent), progress) = (mpsc::channel(), &self.plan.link.progress);
        if !self.is_unresponsive.load(Relaxed)
            && self.inputs.send(Input::Exit(exit, sender)).is_ok()
        {
            self.is_exiting.store(true, Relaxed);
            let mut steps = progress.steps();
            while sent.recv_timeout(EXIT_TIMEOUT) == Err(RecvTimeoutError::Timeout) {
                if mem::replace(&mut steps, progress.steps()) == steps {
                    return self.is_unresponsive.store(true, Relaxed);
                }
            }
        }
    }

    /// Goes on to the end of the capture. `release` is called when another could start.
    pub(crate) fn run(&self, inputs: Receiver<Input>, release: impl FnOnce()) {
        let (exit, ended) = (self.obey(&inputs), Instant::now());
        self.trigger.cancel();
        if let Some(exit) = exit.or_else(|| self.await_work(&inputs)) {
            return self.follow_exit(iter::once(exit).chain(inputs));
        }
        // No start of CUDA brings it back now.
        let over = State {
            has_failed: true,
            ..State::default()
        };
        let cuda = mem::replace(&mut *self.state.lock(), over).cuda;
        self.leave(
            cuda,
            WORK_TIMEOUT
                .saturating_sub(ended.elapsed())
                .max(LEAVE_TIMEOUT),
        );
        self.close(release);
    }

    /// Ends a capture that has no session.
    pub(crate) fn close(&self, release: impl FnOnce()) {
        Timeline::get().stop_recording();
        release();
        self.send(&[Message::End {
            is_exiting: self.is_exiting.load(Relaxed),
        }]);
        self.plan.link.close();
    }

    /// Returns at the end of the window, or with the start of the process's exit.
    fn obey(&self, inputs: &Receiver<Input>) -> Option<Input> {
        let (mut flush, mut stop) = (Instant::now() + FLUSH_PERIOD, None::<Instant>);
        loop {
            let next = stop.map_or(flush, |stop| stop.min(flush));
            let input = inputs.recv_timeout(next.saturating_duration_since(Instant::now()));
            let state = &mut *self.state.lock();
            match input {
                Ok(exit @ Input::Exit(..)) => return Some(exit),
                Ok(Input::HungUp) => return None,
                Ok(Input::Command(Command::Stop(after))) => {
                    stop = Instant::now().checked_add(after)
                }
                Ok(Input::Command(Command::Record)) => self.record(state),
                Ok(Input::Trigger(Edge::Start(_held))) => {
                    self.record(state);
                    self.send(&[Message::Triggered(now())]);
                }
                Ok(Input::Trigger(Edge::End(time))) => self.send(&[Message::TriggerEnded(time)]),
                Ok(Input::Command(_)) | Err(_) => {}
            }
            if Instant::now() >= flush {
                self.flush(state, CudaTrace::flush);
                flush = Instant::now() + FLUSH_PERIOD;
            }
            if state.has_failed || stop.is_some_and(|stop| Instant::now() >= stop) {
                return None;
            }
        }
    }

    fn record(&self, state: &mut State) {
        if !mem::replace(&mut state.is_due, true) {
            match state.cuda.as_mut().map(CudaTrace::record) {
                Some(Err(failure)) => self.fail(state, &failure),
                _ => self.advance(state, Moment::Later),
            }
        }
    }

    /// Brings CUPTI and the timeline to what `state` asks for.
    fn advance(&self, state: &mut State, moment: Moment) {
        let needs_cupti = state.has_cuda && (state.is_due || self.plan.profiler.is_some());
        if needs_cupti && state.cuda.is_none() && !state.has_failed {
            let should_wait = |waited| waited < ATTACH_TIMEOUT && !self.is_over();
            match CudaTrace::start(&self.plan, moment, state.is_due, should_wait) {
                Ok(cuda) => state.cuda = Some(cuda),
                Err(failure) => self.fail(state, &failure),
            }
        }
        if state.is_due && !state.has_failed && !mem::replace(&mut state.is_recording, true) {
            self.plan.link.send(&mut Timeline::get().start_recording());
        }
    }

    fn flush(&self, state: &mut State, flush: impl FnOnce(&mut CudaTrace) -> Result<(), Failure>) {
        if let Some(Err(failure)) = state.cuda.as_mut().map(flush) {
            self.fail(state, &failure);
        }
        self.send_the_rest(state.cuda.as_ref().map(CudaTrace::totals));
    }

    fn send_the_rest(&self, totals: Option<Totals>) {
        let dropped = Timeline::get().send(&self.plan.link);
        let Totals {
            unreadable_bytes, ..
        } = totals.unwrap_or_default();
        let lost = totals.unwrap_or_default().lost().saturating_add(dropped);
        self.send(&[Message::Flushed {
            lost,
            unreadable_bytes,
        }]);
    }

    /// Lets the window's work end, so that it has its times. It returns an exit that has begun.
    fn await_work(&self, inputs: &Receiver<Input>) -> Option<Input> {
        let state = &mut *self.state.lock();
        let (mut listened, mut flushed) = (Duration::ZERO, Duration::ZERO);
        let has_ended = state.cuda.as_ref().is_none_or(|cuda| {
            cuda.wait_for_work(|waited| {
                if waited >= flushed + FLUSH_PERIOD {
                    self.send_the_rest(Some(cuda.totals()));
                    flushed = waited;
                }
                if !self.has_hung_up.load(Relaxed) {
                    listened = waited;
                }
                waited < WORK_TIMEOUT.min(listened + HANG_UP_TIMEOUT)
                    && !self.is_exiting.load(Relaxed)
            })
        });
        let exit = inputs
            .try_iter()
            .find(|input| matches!(input, Input::Exit(..)));
        if !has_ended && exit.is_none() && self.has_hung_up.load(Relaxed) {
            // The recorder will not wait while we leave.
            self.flush(state, CudaTrace::force_flush);
            self.send(&[Message::End { is_exiting: false }]);
        }
        exit
    }

    fn leave(&self, cuda: Option<CudaTrace>, timeout: Duration) {
        let should_wait = |waited| waited < timeout && !self.is_exiting.load(Relaxed);
        let (totals, stays) = cuda.map(|cuda| cuda.leave(should_wait)).unzip();
        self.send_the_rest(totals);
        if let Some(why) = stays.flatten().filter(|_| !self.is_exiting.load(Relaxed)) {
            self.send(&[Message::StaysAttached(&why)]);
        }
    }

    /// From here on, this thread calls CUPTI only while the exiting one waits for it.
    fn follow_exit(&self, inputs: impl Iterator<Item = Input>) {
        for (index, input) in inputs.enumerate() {
            let Input::Exit(exit, _waiting) = input else {
                continue;
            };
            // CUPTI's own handlers may have run since the first, so it is not called for nothing.
            self.flush(&mut self.state.lock(), |cuda| {
                match index == 0 || cuda.has_unflushed_records() {
                    true => cuda.force_flush(),
                    false => Ok(()),
                }
            });
            if exit == Exit::Last {
                self.send(&[Message::End { is_exiting: true }]);
            }
        }
    }

    fn read_commands(&self) {
        // With a timeout, to notice that the program has closed the socket.
        while let Ok(commands) = self.plan.link.receive(FLUSH_PERIOD) {
            (commands.into_iter())
                .for_each(|command| _ = self.inputs.send(Input::Command(command)));
        }
        self.has_hung_up.store(true, Relaxed);
        let _ = self.inputs.send(Input::HungUp);
    }

    fn is_over(&self) -> bool {
        self.has_hung_up.load(Relaxed) || self.is_exiting.load(Relaxed)
    }

    fn fail(&self, state: &mut State, failure: &Failure) {
        let consequence = match state.cuda {
            Some(_) => "tracing has stopped",
            None => "it is not traced",
        };
        if !mem::replace(&mut state.has_failed, true) {
            failure.tell(consequence, |messages| self.send(messages));
        }
    }

    fn send(&self, messages: &[Message<'_>]) {
        self.plan.link.send_all(messages);
    }
}
