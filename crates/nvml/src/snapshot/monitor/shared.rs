//! What a monitor's threads and its handle all have.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::latest::Problem;
use super::store::Store;
use crate::Result;
use crate::snapshot::extra::Extra;
use crate::snapshot::metrics::{Metrics, Snapshot};
use crate::snapshot::options::Options;
use crate::thread::spawn;

type OnSnapshot = Box<dyn Fn(&Snapshot, Metrics) + Send + Sync>;
type OnProblems = Box<dyn Fn(&[Problem]) + Send + Sync>;

pub(super) struct Settings {
    pub(super) options: Options,
    pub(super) extra: Option<Extra<()>>,
    pub(super) period: Duration,
    pub(super) counts_xids: bool,
    pub(super) on_snapshot: OnSnapshot,
    pub(super) on_problems: OnProblems,
}

pub(super) struct Shared {
    pub(super) settings: Settings,
    pub(super) store: Mutex<Store>,
    control: Mutex<Control>,
    changed: Condvar,
}

#[derive(Default)]
struct Control {
    order: Order,
    /// Counts the sessions that have been given up.
    session: u64,
    /// The threads that a stopped monitor waits for.
    threads: usize,
}

/// What a thread is to do after a pause.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) enum Order {
    #[default]
    Continue,
    ReadOnceMore,
    End,
}

impl Shared {
    pub(super) fn new(settings: Settings) -> Self {
        Self {
            store: Mutex::new(Store::new(&settings.options, settings.period)),
            settings,
            control: Mutex::default(),
            changed: Condvar::new(),
        }
    }

    /// Starts a thread that [`await_threads`](Self::await_threads) waits for.
    pub(super) fn spawn(
        self: &Arc<Self>,
        name: String,
        run: impl FnOnce(&Arc<Self>) + Send + 'static,
    ) -> Result<()> {
        struct Counted(Arc<Shared>);
        impl Drop for Counted {
            fn drop(&mut self) {
                self.0.change(|control| control.threads -= 1);
            }
        }
        self.control.lock().threads += 1;
        let counted = Counted(self.clone());
        spawn(name, move || run(&{ counted }.0)).map(drop)
    }

    pub(super) fn await_threads(&self, most: Duration) {
        let control = &mut self.control.lock();
        self.changed
            .wait_while_for(control, |it| it.threads > 0, most);
    }

    /// An order cannot be taken back.
    pub(super) fn order(&self, order: Order) {
        self.change(|control| {
            if order > control.order {
                control.order = order;
            }
        });
    }

    /// Ends the threads of the present session, and returns the number of the next.
    pub(super) fn next_session(&self) -> u64 {
        self.change(|control| control.session += 1);
        self.control.lock().session
    }

    /// Sleeps for `time`, unless there is something else for a thread of `session` to do.
    pub(super) fn pause(&self, session: u64, time: Duration) -> Order {
        let order = |control: &Control| match control.session == session {
            true => control.order,
            false => Order::End,
        };
        let control = &mut self.control.lock();
        self.changed
            .wait_while_for(control, |it| order(it) == Order::Continue, time);
        order(control)
    }

    fn change(&self, change: impl FnOnce(&mut Control)) {
        change(&mut self.control.lock());
        self.changed.notify_all();
    }
}

/// Held by each thread that has a handle of an NVML session, and dropped after that handle.
pub(super) type SessionUser = std::sync::mpsc::Sender<std::convert::Infallible>;
