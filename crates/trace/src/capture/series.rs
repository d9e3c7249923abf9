//! A recording's windows, one after another.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use nvkit_core::time::now;
use parking_lot::Mutex;

use super::collect::{Collector, Control, LOOK_PERIOD};
use super::gpus::GpuReadings;
use super::job::{Job, Kind};
use super::options::{Notify, Options};
use super::peers::Peers;
use super::prepared::Prepared;
use super::recording::{Output, Recording};
use super::window::{Window, after, until};
use crate::Summary;
use crate::event::{Event, Sink};

/// All that the collector's thread has.
pub(super) struct Series {
    pub(super) job: Box<dyn Job>,
    pub(super) options: Options,
    pub(super) output: Output,
    pub(super) control: Control,
    pub(super) prepared: Prepared,
}

impl Series {
    /// Fails, with the reasons, only if no window of a running job could be opened.
    pub(super) fn run(mut self) -> Result<Summary, String> {
        if self.options.period.is_some() {
            self.options.notify = without_repeats(self.options.notify.clone());
        }
        let (mut due, mut windows, mut largest) = (
            after(self.prepared.began, self.options.delay),
            Vec::new(),
            0,
        );
        loop {
            let is_due = self.await_window(due);
            if !is_due && !windows.is_empty() {
                break;
            }
            let size = self.output.size();
            let (window, has_ended) = self.record(is_due, windows.len());
            match window {
                Ok(window) => windows.push(window),
                Err(why) if windows.is_empty() => return Err(why),
                Err(why) if has_ended || why.is_empty() => {}
                Err(why) => (self.options.notify)(&format!("a window is left out: {why}")),
            }
            largest = self.output.size().saturating_sub(size).max(largest);
            let has_failed = windows.last().is_some_and(|it| it.traces[0].is_truncated);
            let path = self.output.path.display();
            (self.options.notify)(&match self.options.period {
                _ if has_ended => break,
                Some(_) if self.output.size().saturating_add(largest) > self.options.max_size => {
                    format!("{path} has no room for another window, and is finished")
                }
                Some(period) if !has_failed => {
                    due = next_after(due, period);
                    continue;
                }
                _ => format!("the window has ended, and {path} is finished"),
            });
            break;
        }
        Ok(Summary::merge_all(windows, |_, _| {}))
    }

    /// Returns whether it has come before the end of the job.
    fn await_window(&mut self, due: u64) -> bool {
        if due == self.prepared.began {
            return true;
        }
        self.control.started = None;
        loop {
            let is_interrupted = self.job.kind() == Kind::Running && self.control.is_stopped;
            if is_interrupted || self.job.has_ended(self.control.is_stopped) {
                return false;
            }
            if until(due).is_zero() {
                return true;
            }
            self.control
                .wait(&Peers::default(), until(due).min(2 * LOOK_PERIOD));
        }
    }

    /// Returns the window's summary or why there is none, and whether the job has ended.
    fn record(&mut self, is_due: bool, earlier: usize) -> (Result<Summary, String>, bool) {
        let Self {
            job,
            options,
            output,
            control,
            prepared,
        } = self;
        let counters = (is_due && options.has_counters).then(|| prepared.take_counters());
        let (counters, no_counters) = match counters.transpose() {
            Ok(counters) => (counters, None),
            Err(why) => (None, Some(why)),
        };
        let (kind, is_first) = (job.kind(), earlier == 0);
        let is_from_start = is_first
            && kind != Kind::Running
            && options.delay.is_zero()
            && options.trigger.is_none();
        let window = Window::new(
            if is_from_start { prepared.began } else { now() },
            !is_from_start,
        );
        let number = options.period.map(|_| earlier as u32 + 1);
        let mut gpus = GpuReadings::new(&prepared.nvml, counters);
        let mut recording = Recording::new(window, number, gpus.has_counters(), options, output);
        for text in prepared.note.clone().into_iter().chain(no_counters) {
            recording.take(Event::Note(text));
        }
        if is_from_start && kind == Kind::Launched {
            recording.open(prepared.began);
        }
        let (mut end, has_ended) = if is_due {
            let (job, recording, gpus, peers) =
                (&mut **job, &mut recording, &mut gpus, Peers::default());
            Collector {
                job,
                options,
                control,
                recording,
                gpus,
                peers,
                is_first,
            }
            .run()
        } else {
            let failures = job.take_started().into_iter().filter_map(Result::err);
            failures.for_each(|why| recording.failure(why));
            (window.asked, true)
        };

        if !recording.is_open() {
            let cause = match &options.trigger {
                _ if !is_due => ", within the delay".into(),
                Some(trigger) => format!(": {trigger} did not come"),
                None => String::new(),
            };
            if kind == Kind::Running || !is_first {
                let problems = recording.untold_problems().join("\n");
                let why = match (problems.is_empty(), has_ended) {
                    (false, _) => problems,
                    (true, true) if !control.is_stopped => {
                        format!("the job ended before the window opened{cause}")
                    }
                    (true, _) if is_first => format!("the window did not open{cause}"),
                    (true, _) => String::new(),
                };
                return (Err(why), has_ended);
            }
            end = window.asked;
            recording.open(end);
            recording.problem(format!("the program ended before the window opened{cause}"));
        }
        let window = Window {
            end,
            ..recording.window
        };
        gpus.finish(window, &mut recording);
        (recording.finish(end).ok_or_else(String::new), has_ended)
    }
}

/// What holds for one window mostly holds for all that follow.
fn without_repeats(notify: Notify) -> Notify {
    let told = Mutex::new(HashSet::new());
    Arc::new(move |text| {
        if told.lock().insert(text.to_owned()) {
            notify(text);
        }
    })
}

/// The first time in step with `due` that has not passed.
fn next_after(due: u64, period: Duration) -> u64 {
    let period = after(0, period).max(1);
    let passed = now().saturating_sub(due) / period;
    due.saturating_add(period.saturating_mul(passed + 1))
}
