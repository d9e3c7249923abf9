//! The CUPTI session of one process, and the thread that obeys the recorder and flushes.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;
use std::{fmt, io, mem, thread};

use cupti::activity::{Attribute, Kind, Options, Session, Totals};
use cupti::{CudaVersion, Cupti, Event, StateCallback, Status, SubscribeOptions};
use nix::sys::signal::{SigSet, SigmaskHow};
use nvkit_core::time::now;
use parking_lot::Mutex;

use crate::calls::{self, Functions};
use crate::encode::Encoder;
use crate::identity;
use crate::link::Link;
use crate::protocol::{Calls, Command, Message};

/// A flush takes each thread's buffer from it, and the next one delivers that, once its work has
/// ended. So a process that is killed loses two periods at most.
const FLUSH_PERIOD: Duration = Duration::from_millis(100);

/// For how long a program's exit waits for a recorder that has stopped reading.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

/// With the session's spares, at most 28 MiB of records are held, unless CUPTI itself keeps more.
const POOL_BYTES: usize = 12 << 20;

const WORK: [Kind; 5] = [
    Kind::Kernel,
    Kind::Memcpy,
    Kind::PeerMemcpy,
    Kind::Memset,
    Kind::Memory,
];

/// Traces this process for one recorder, until that hangs up.
pub struct Agent {
    pub(crate) cupti: Cupti,
    calls: Calls,
    link: Arc<Link>,
    functions: Arc<Functions>,
    /// CUPTI's own errors, which it makes on threads that must not wait for the recorder.
    errors: Arc<Mutex<Vec<String>>>,
    /// Whether a capture has started, for the encoder.
    has_started: Arc<AtomicBool>,
    state: Mutex<State>,
    /// Apart from the state, which is locked during a flush that can block.
    exits: Sender<ExitRequest>,
    /// Whether an exit would wait for the thread in vain.
    is_unresponsive: AtomicBool,
    thread: Mutex<Option<JoinHandle<()>>>,
}

/// How far the process's exit has come.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Exit {
    /// To one of our handlers. The program's earlier ones are still to run.
    Handler,
    Last,
}

/// The sender is dropped when the records have been sent.
type ExitRequest = (Exit, Sender<()>);

struct State {
    /// `None` once it has ended.
    session: Option<Session>,
    has_cuda: bool,
    /// Whether the recorder wants records, and whether CUPTI has been told so.
    is_capturing: bool,
    is_recording: bool,
    /// The recorder has been told of this many.
    errors: usize,
    dropped: u64,
    lost: u64,
}

impl Agent {
    /// Greets the recorder, waits for its first commands, and starts recording NVTX.
    ///
    /// It returns `None` if the process is not traced, and the recorder then knows why. In place of
    /// `cupti` there may be such a reason.
    pub fn start(link: Link, cupti: Result<Cupti, String>) -> Option<Arc<Self>> {
        let (commands, link) = (link.exchange_greetings()?, Arc::new(link));
        let &Command::Prepare(calls) = commands.first()? else {
            return None;
        };
        let (name, rank) = (&identity::name(), identity::rank());
        link.send_all(&[Message::Hello { name, rank }]);

        // Threads inherit this, so that the program's signals go only to its own.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK);
        let agent = cupti.and_then(|cupti| {
            let (exits, requests) = mpsc::channel();
            let agent = Self::new(&cupti, calls, &link, exits);
            let agent = agent.map_err(|error| explain(&cupti, &error))?;
            agent.obey(&commands, &mut agent.state.lock());
            agent
                .spawn(requests)
                .map_err(|error| format!("cannot start a thread: {error}"))
        });
        let _ = mask.and_then(|mask| mask.thread_set_mask());
        let report = |why: &String| {
            link.send_all(&[
                Message::Problem(&format!("it is not traced: {why}")),
                Message::End { is_exiting: false },
            ]);
        };
        agent.inspect_err(report).ok()
    }

    fn new(
        cupti: &Cupti,
        calls: Calls,
        link: &Arc<Link>,
        exits: Sender<ExitRequest>,
    ) -> cupti::Result<Self> {
        let errors = Arc::<Mutex<Vec<String>>>::default();
        let noted = errors.clone();
        // Whoever holds the subscription keeps the buffers.
        let named = SubscribeOptions::new().name("nvkit trace");
        let subscriber = cupti.subscribe_with(&named, move |event| {
            if let Event::State(state) = event {
                let words = state
                    .message()
                    .map_or_else(String::new, |it| format!(" ({it})"));
                let text = format!("CUPTI reports: {}{words}", state.status());
                let mut noted = noted.lock();
                if noted.len() < 16 && !noted.contains(&text) {
                    noted.push(text);
                }
            }
        })?;
        for severity in [StateCallback::FatalError, StateCallback::Error] {
            // Before 12.2 there are none.
            let _ = subscriber.enable_callback(severity);
        }

        let options = Options::new()
            .attribute(Attribute::SYSTEM_THREAD_IDS, true)
            .enable(Kind::Marker)
            .enable(Kind::Name);
        // A flush never takes a shared buffer while the GPU is busy, so that has to fill quickly.
        let (options, size) = if cupti.cuda_version()? >= CudaVersion::new(12, 3) {
            let options = options.attribute(Attribute::PER_THREAD_BUFFERS, true);
            (options, 128 << 10)
        } else {
            (options, 8 << 10)
        };
        let options = options.buffer_size(size).buffers(POOL_BYTES / size);
        let functions = Arc::new(Functions::new(cupti, calls));
        let has_started = Arc::<AtomicBool>::default();
        let mut encoder = Encoder::new(link.clone(), functions.clone(), has_started.clone());
        let session = subscriber.trace(&options, move |batch| encoder.send(batch))?;
        let agent = Self {
            cupti: cupti.clone(),
            calls,
            link: link.clone(),
            functions,
            errors,
            has_started,
            state: Mutex::new(State {
                session: Some(session),
                has_cuda: false,
                is_capturing: false,
                is_recording: false,
                errors: 0,
                dropped: 0,
                lost: 0,
            }),
            exits,
            is_unresponsive: AtomicBool::new(false),
            thread: Mutex::new(None),
        };
        agent.compare_clocks(&agent.state.lock());
        Ok(agent)
    }

    fn spawn(self, exits: Receiver<ExitRequest>) -> io::Result<Arc<Self>> {
        let agent = Arc::new(self);
        let theirs = agent.clone();
        let thread = thread::Builder::new().name("nvkit-agent".into());
        *agent.thread.lock() = Some(thread.spawn(move || theirs.run(exits))?);
        Ok(agent)
    }

    /// Starts recording CUDA too. Single functions can be chosen only now, before it has started.
    pub(crate) fn cuda_is_starting(&self) {
        self.link.send_all(&[Message::CudaStarted]);
        let state = &mut *self.state.lock();
        let Some(session) = &state.session else {
            return;
        };
        state.has_cuda = true;
        let outcome = session
            .enable(Kind::Device)
            .and_then(|()| match self.calls {
                Calls::Key => self.functions.enable(session),
                Calls::None | Calls::All => Ok(()),
            });
        if let Err(error) = outcome.and_then(|()| self.switch_kinds(state)) {
            self.fail(&error);
            state.has_cuda = false;
        }
    }

    /// Starts recording CUDA too, in a process where that may have started already.
    pub fn join_cuda(&self) {
        self.cuda_is_starting();
        if let Some(session) = &self.state.lock().session {
            // If it has not, the devices' records come when it does.
            let _ = session.enable_with_existing(Kind::Device);
        }
    }

    /// Waits for the thread, once the recorder has hung up.
    pub fn join(&self) {
        // A panic there has been printed.
        let _ = self.thread.lock().take().map(JoinHandle::join);
    }

    /// Sends all that there is, and leaves the session as it is: CUDA may be half torn down.
    pub(crate) fn flush_for_exit(&self, exit: Exit) {
        let (sender, sent) = mpsc::channel();
        if !self.is_unresponsive.load(Relaxed) && self.exits.send((exit, sender)).is_ok() {
            self.link.stop_receiving();
            let mut steps = self.link.progress.steps();
            while sent.recv_timeout(EXIT_TIMEOUT) == Err(RecvTimeoutError::Timeout) {
                if mem::replace(&mut steps, self.link.progress.steps()) == steps {
                    return self.is_unresponsive.store(true, Relaxed);
                }
            }
        }
    }

    fn run(&self, exits: Receiver<ExitRequest>) {
        let first = loop {
            let commands = self.link.receive(FLUSH_PERIOD);
            if let Ok(exit) = exits.try_recv() {
                break exit;
            }
            // The recorder ends a trace, for whatever reason, by hanging up.
            let ticked = commands.map(|it| self.tick(&it).inspect_err(|error| self.fail(error)));
            if !matches!(ticked, Ok(Ok(()))) {
                return self.stop(exits);
            }
        };
        // From here on, this thread calls CUPTI only while the exiting one waits for it.
        for (index, (exit, sent)) in std::iter::once(first).chain(exits).enumerate() {
            let state = &mut *self.state.lock();
            // CUPTI's own handlers may have run since the first, so it is not called for nothing.
            let is_due = |session: &&Session| index == 0 || session.has_unflushed_records();
            if let Some(session) = state.session.as_ref().filter(is_due) {
                let totals = session.force_flush().and_then(|()| session.totals());
                self.send_totals(state, totals.inspect_err(|error| self.fail(error)).ok());
            }
            if exit == Exit::Last {
                self.link.send_all(&[Message::End { is_exiting: true }]);
            }
            drop(sent);
        }
    }

    fn stop(&self, exits: Receiver<ExitRequest>) {
        let state = &mut *self.state.lock();
        let totals = state.session.take().and_then(|it| it.stop().ok());
        self.send_totals(state, totals);
        let exit = exits.try_recv().ok();
        let is_exiting = exit.is_some();
        self.link.send_all(&[Message::End { is_exiting }]);
        self.is_unresponsive.store(true, Relaxed);
    }

    fn send_totals(&self, state: &mut State, totals: Option<Totals>) {
        if let Some(bytes @ 1..) = totals.map(|totals| totals.unreadable_bytes) {
            let text = format!("CUPTI cannot read {bytes} bytes of its records");
            self.errors.lock().push(text);
        }
        state.lost = totals.map_or(state.lost, |totals| totals.lost());
        self.send_errors(state);
        self.link.send_all(&[Message::Flushed { lost: state.lost }]);
    }

    /// CUPTI's clock is not always ours, as under WSL. With no reading it is taken to be.
    fn compare_clocks(&self, state: &State) {
        let read = |_| {
            let (before, cupti, after) = (now(), state.session.as_ref()?.timestamp(), now());
            Some((
                after.abs_diff(before),
                cupti.ok()?.0,
                before.midpoint(after),
            ))
        };
        // The quickest of a few, since a thread can be put aside between two readings.
        if let Some((_, cupti, system)) = (0..3).filter_map(read).min() {
            self.link.send_all(&[Message::Clock { cupti, system }]);
        }
    }

    fn obey(&self, commands: &[Command], state: &mut State) {
        for command in commands {
            match command {
                Command::Prepare(_) => {}
                Command::Start => state.is_capturing = true,
                Command::Stop => state.is_capturing = false,
            }
            self.has_started.fetch_or(state.is_capturing, Relaxed);
        }
    }

    fn tick(&self, commands: &[Command]) -> cupti::Result<()> {
        let state = &mut *self.state.lock();
        self.obey(commands, state);
        self.send_errors(state);
        self.compare_clocks(state);
        self.switch_kinds(state)?;
        let Some(session) = &state.session else {
            return Ok(());
        };
        session.flush()?;
        let mut totals = session.totals()?;
        if totals.dropped > mem::replace(&mut state.dropped, totals.dropped) {
            // Every buffer is stuck behind work that does not end. Its times are the lesser loss.
            session.force_flush()?;
            totals = session.totals()?;
        }
        state.lost = totals.lost();
        self.link.send_all(&[Message::Flushed { lost: state.lost }]);
        Ok(())
    }

    /// Has the costly kinds on only during a capture.
    fn switch_kinds(&self, state: &mut State) -> cupti::Result<()> {
        let is_due = state.has_cuda && state.is_capturing;
        let Some(session) = &state.session else {
            return Ok(());
        };
        if mem::replace(&mut state.is_recording, is_due) == is_due {
            return Ok(());
        }
        let calls = calls::KINDS.iter().filter(|_| self.calls == Calls::All);
        WORK.iter().chain(calls).try_for_each(|&kind| match is_due {
            true => session.enable(kind),
            false => session.disable(kind),
        })
    }

    fn send_errors(&self, state: &mut State) {
        let unsent = self.errors.lock()[state.errors..].to_vec();
        state.errors += unsent.len();
        unsent
            .iter()
            .for_each(|text| self.link.send_all(&[Message::Problem(text)]));
    }

    fn fail(&self, error: &cupti::Error) {
        let text = format!("tracing has stopped: {}", explain(&self.cupti, error));
        self.link.send_all(&[Message::Problem(&text)]);
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent").finish_non_exhaustive()
    }
}

fn explain(cupti: &Cupti, error: &cupti::Error) -> String {
    let advice = match error.status() {
        // This is what a release says of a GPU that came after it.
        Some(Status::InvalidDevice | Status::NotSupported) => "may be too old for this GPU",
        Some(Status::NotInitialized) => "may not suit this driver or this GPU",
        _ => return error.to_string(),
    };
    let library = cupti
        .library_path()
        .map_or("CUPTI".into(), |it| it.to_string_lossy());
    format!("{error}. {library} {advice}: install the CUPTI of the driver's CUDA release")
}
