//! Attaching CUPTI to a program that is running.
//!
//! The first subscription waits for the GPU, and blocks every launch meanwhile. A kernel that waits
//! for a later launch would then never end, so the work is first seen to end in a harmless way.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

use crate::callback::finalizer::RARE_CALL;
use crate::ffi::fork;
use crate::library::backlog::{Backlog, drain_under_lock};
use crate::library::driver::Driver;
use crate::library::wait::Wait;
use crate::release::SHARING;
use crate::{Cupti, Error, Event, Result, SubscribeOptions, Subscriber};

/// For how long the program's calls are held up at the first try, and at the longest.
const HOLDS: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(3200)];

/// CUPTI counts calls from 1 when it attaches, so the first id tells whether it had been attached.
struct FirstId {
    is_wanted: AtomicBool,
    lowest: AtomicU32,
}

impl Cupti {
    /// As [`subscribe_with`](Self::subscribe_with), in a program that may be running CUDA on other
    /// threads. Start the session at once, and end it with [`leave`], which gives the program its
    /// full speed back:
    ///
    /// ```no_run
    /// use cupti::activity::{Kind, Options};
    /// use cupti::{Cupti, SubscribeOptions};
    /// use std::time::Duration;
    ///
    /// let briefly = |waited| waited < Duration::from_secs(10);
    /// let subscriber = Cupti::load()?.subscribe_late(&SubscribeOptions::new(), briefly, |_| {})?;
    /// let options = Options::new().enable(Kind::Kernel);
    /// let session = subscriber.trace(&options, |batch| println!("{}", batch.len()))?;
    /// std::thread::sleep(Duration::from_secs(1));
    /// // SAFETY: nothing else in this process uses CUPTI.
    /// if let Err(why) = unsafe { session.leave(briefly) }?.detached {
    ///     println!("CUPTI stays attached: {why}");
    /// }
    /// # Ok::<(), cupti::Error>(())
    /// ```
    ///
    /// Attaching deadlocks a kernel that waits for a later launch. So this first waits until the
    /// work so far has ended. `should_wait` is asked again and again, with the time so far, and if
    /// it says no, this fails with [`Error::GpuBusy`].
    ///
    /// The wait cannot cover a kernel that is launched in the few milliseconds of attaching. In a
    /// program that has made a graph, it is left out unless this is the first attaching and the
    /// driver is 570 or later, or the program has launched a graph in an earlier session and has
    /// made none since that, which was ten seconds ago or more.
    ///
    /// From CUPTI 13.3 an exclusive subscriber gets no name, since each named one leaks memory.
    ///
    /// [`leave`]: crate::activity::Session::leave
    pub fn subscribe_late(
        &self,
        options: &SubscribeOptions,
        mut should_wait: impl FnMut(Duration) -> bool,
        handler: impl Fn(Event<'_>) + Send + Sync + 'static,
    ) -> Result<Subscriber> {
        fork::check()?;
        let was_attached = self.generation().is_attached.load(Relaxed);
        let driver = self.started_driver().filter(|_| !was_attached);
        if let Some(driver) = driver {
            await_work(driver, &mut Wait::new(&mut should_wait))?;
        }

        let mut options = options.clone();
        options.is_plain = !options.allow_multiple && self.api_version()? >= SHARING;
        let first = Arc::new(FirstId {
            is_wanted: driver.is_some().into(),
            lowest: u32::MAX.into(),
        });
        let theirs = first.clone();
        let mut subscriber = self.subscribe_with(&options, move |event| match event {
            Event::Api(call) if theirs.is_wanted.load(Relaxed) => {
                theirs.lowest.fetch_min(call.correlation_id(), Relaxed);
            }
            event => handler(event),
        })?;
        if let Some(driver) = driver {
            subscriber.enable_callback(RARE_CALL)?;
            driver.make_rare_call()?;
            subscriber.disable_callback(RARE_CALL)?;
            first.is_wanted.store(false, Relaxed);
        }
        let is_first = !was_attached && (driver.is_none() || first.lowest.load(Relaxed) == 1);
        subscriber.attached = is_first.then(Instant::now);
        Ok(subscriber)
    }
}

fn await_work(driver: &'static Driver, wait: &mut Wait<'_>) -> Result<()> {
    if let Some(backlog) = Backlog::mark(driver) {
        let has_ended = wait.until(Duration::MAX, || Ok(backlog.has_ended()))?;
        return has_ended.then_some(()).ok_or(Error::GpuBusy);
    }
    let mut hold = HOLDS[0];
    while drain_under_lock(driver, hold) == Some(false) {
        // The program has at least as long to get on.
        wait.until(hold, || Ok(false))?;
        if !wait.may_go_on() {
            return Err(Error::GpuBusy);
        }
        hold = (2 * hold).min(HOLDS[1]);
    }
    Ok(())
}
