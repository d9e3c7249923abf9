//! One window, from asking the agents to start to their last records.

use std::io::PipeReader;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use nvkit_agent::protocol::Command;
use nvkit_core::time::now;

use super::gpus::GpuReadings;
use super::job::{Job, Kind};
use super::options::Options;
use super::peers::Peers;
use super::recording::Recording;
use super::window::until;
use crate::event::{Event, Sink};

/// How often readings, descendants and the agents that have come are looked for.
pub(super) const LOOK_PERIOD: Duration = Duration::from_millis(50);

/// How often the file is brought up to date, and how often new processes are searched for.
const WRITE_PERIOD: Duration = Duration::from_millis(250);
const SEARCH_PERIOD: Duration = Duration::from_secs(1);

/// An agent gives up before these, unless its process is stopped.
const OPENING_TIMEOUT: Duration = Duration::from_secs(25);
const CLOSING_TIMEOUT: Duration = Duration::from_secs(70);

/// A shorter wait for the GPU is not worth a line.
const SILENT_WAIT: Duration = Duration::from_secs(1);

/// How the recorder's caller and the collector's thread tell each other things.
pub(super) struct Control {
    /// It is closed when the caller is done: its program or its work has ended, or it was told to.
    pub(super) stop: PipeReader,
    pub(super) is_stopped: bool,
    /// It is set when the caller will not wait any longer.
    pub(super) give_up: Arc<AtomicBool>,
    /// It is dropped once the agents of the first window are ready.
    pub(super) started: Option<Sender<()>>,
}

pub(super) struct Collector<'a, 'b> {
    pub(super) job: &'a mut dyn Job,
    pub(super) options: &'a Options,
    pub(super) control: &'a mut Control,
    pub(super) recording: &'a mut Recording<'b>,
    pub(super) gpus: &'a mut GpuReadings,
    pub(super) peers: Peers,
    /// Whether to tell the user what is happening, as for the first of several windows.
    pub(super) is_first: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The agents are attaching CUPTI.
    Opening,
    AwaitingTrigger,
    Open,
    /// The window's work is ending, and the agents are detaching CUPTI.
    Closing,
}

impl Control {
    pub(super) fn wait(&mut self, peers: &Peers, timeout: Duration) {
        self.is_stopped |= peers.wait(Some(&self.stop).filter(|_| !self.is_stopped), timeout);
    }
}

impl Collector<'_, '_> {
    /// Returns when the window ended, and whether the job did too.
    pub(super) fn run(mut self) -> (u64, bool) {
        self.job.begin_window();
        self.job.set_answer(self.options.start_command(false));
        let (mut phase, mut since, mut has_told_wait) = (Phase::Opening, Instant::now(), false);
        let (mut written, mut searched) = (since, None::<Instant>);
        let has_ended = loop {
            if phase != Phase::Closing && searched.is_none_or(|it| it.elapsed() >= SEARCH_PERIOD) {
                self.peers.admit(self.job.find_agents(), self.recording);
                searched = Some(Instant::now());
            }
            self.exchange();
            let Some(next) = self.advance(phase, since.elapsed()) else {
                break self.job.has_ended(self.control.is_stopped);
            };
            if next != phase {
                (phase, since, has_told_wait) = (next, Instant::now(), false);
                continue;
            }
            if self.job.has_ended(self.control.is_stopped) {
                break true;
            }
            if !has_told_wait && since.elapsed() >= SILENT_WAIT {
                has_told_wait = true;
                self.tell_wait(phase);
            }
            if written.elapsed() >= WRITE_PERIOD {
                written = Instant::now();
                self.tidy();
            }
            let edge = Some(until(self.recording.window.end)).filter(|_| phase == Phase::Open);
            self.control.wait(
                &self.peers,
                edge.map_or(LOOK_PERIOD, |it| it.min(LOOK_PERIOD)),
            );
        };
        (self.finish(has_ended), has_ended)
    }

    fn exchange(&mut self) {
        let recording = &mut *self.recording;
        let first = self.options.start_command(recording.is_open());
        self.peers.admit(self.job.take_started(), recording);
        self.peers.greet(&first, recording);
        self.peers.read(recording);
        if recording.is_open() {
            self.peers.tell_open_until(recording.window.end);
        }
        // Until the window opens, this throws the counters' samples away.
        self.gpus.drain(recording.window, recording);
    }

    /// `None` once the window is over, or will never open.
    fn advance(&mut self, phase: Phase, lasted: Duration) -> Option<Phase> {
        let is_running = self.job.kind() == Kind::Running;
        let is_interrupted = is_running && self.control.is_stopped;
        match phase {
            Phase::Opening | Phase::AwaitingTrigger if self.recording.is_open() => {
                self.job.set_answer(self.options.start_command(true));
                self.gpus.start();
                self.tell_start();
                Some(Phase::Open)
            }
            Phase::Opening | Phase::AwaitingTrigger if is_interrupted => None,
            Phase::Opening if !self.peers.are_ready() && lasted < OPENING_TIMEOUT => Some(phase),
            Phase::Opening if is_running && self.peers.ready == 0 && !self.gpus.has_counters() => {
                None
            }
            Phase::Opening => {
                let Some(trigger) = &self.options.trigger else {
                    self.open_after(lasted);
                    return self.advance(phase, lasted);
                };
                self.control.started = None;
                if self.is_first {
                    (self.options.notify)(&format!("waiting for {trigger}"));
                }
                Some(Phase::AwaitingTrigger)
            }
            Phase::AwaitingTrigger => {
                self.recording.tell_problems();
                Some(phase).filter(|_| !(is_running && self.peers.is_empty()))
            }
            Phase::Open if !is_interrupted && now() < self.recording.window.end => Some(phase),
            Phase::Open => {
                self.recording.window.close(now());
                self.job.set_answer(Command::StandBy);
                self.gpus.stop();
                Some(Phase::Closing)
            }
            Phase::Closing => {
                let gives_up = is_running && self.control.give_up.load(Relaxed);
                Some(phase)
                    .filter(|_| !self.peers.is_empty() && !gives_up && lasted < CLOSING_TIMEOUT)
            }
        }
    }

    fn open_after(&mut self, wait: Duration) {
        self.recording.open(now());
        if wait >= SILENT_WAIT && self.peers.ready > 0 && self.recording.window.is_mid_run {
            self.recording.take(Event::Note(format!(
                "the window opened {:.1} s late, when the GPU had finished the work from before it",
                wait.as_secs_f64()
            )));
        }
    }

    fn tell_start(&mut self) {
        self.control.started = None;
        if self.is_first && self.job.kind() == Kind::Running {
            let processes = match self.peers.ready {
                0 => "the GPUs' tracks alone".into(),
                1 => "1 process".into(),
                count => format!("{count} processes"),
            };
            (self.options.notify)(&format!("recording {processes}. Ctrl-C finishes the file"));
        }
    }

    fn tell_wait(&self, phase: Phase) {
        (self.options.notify)(match phase {
            _ if !self.is_first => return,
            Phase::Opening => "waiting for the GPU to finish the work from before the window",
            Phase::Closing if self.job.kind() == Kind::Running => {
                "waiting for the GPU to finish the window's work. Ctrl-C gives that up"
            }
            Phase::Closing => "waiting for the GPU to finish the window's work",
            Phase::AwaitingTrigger | Phase::Open => return,
        });
    }

    fn tidy(&mut self) {
        self.peers.end_the_dead();
        self.recording.flush();
        if self.recording.is_open() && self.recording.is_full() {
            self.recording.window.close(now());
        }
    }

    /// Returns the window's end.
    fn finish(mut self, has_ended: bool) -> u64 {
        let [traced, untraced] = match has_ended {
            true => self.job.close(),
            false => Default::default(),
        };
        // One may have come, and even ended, since the last look.
        self.job.set_answer(Command::StandBy);
        self.peers.admit(self.job.take_started(), self.recording);
        self.gpus.stop();
        let time = self.recording.window.now();
        let is_cut_short = time < self.recording.window.end;
        self.peers
            .hang_up(if is_cut_short { &traced } else { &[] }, self.recording);

        if !is_cut_short {
            self.recording.take(Event::Stop(time));
        } else if let Some((pid, others)) = untraced.split_first() {
            let others = match others.len() {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            self.recording.problem(format!(
                "process {pid}{others} outlived the trace untraced; any later GPU work is missing"
            ));
        }
        time
    }
}
