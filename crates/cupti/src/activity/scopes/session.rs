//! Starting and stopping a trace of scopes.

use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::{fmt, mem};

use super::accounts::{Account, Accounts};
use super::flusher::{Flusher, Message};
use super::scope::{CURRENT, Link, Scope};
use super::usage::{KernelNames, WORK};
use crate::activity::{Attribute, Options, Record, Tagger, Totals};
use crate::ffi::fork;
use crate::ffi::thread::spawn;
use crate::{Cupti, Result, SubscribeOptions, release};

/// A trace that knows whose each piece of work is, from [`Cupti::trace_scopes`].
///
/// It holds the process's subscription. Dropping it [stops](Self::stop) it.
#[must_use = "dropping a session stops it"]
pub struct ScopedSession<T> {
    link: Arc<Link<T>>,
    /// It is `None` once the session has been told to stop.
    flusher: Option<JoinHandle<()>>,
}

impl Cupti {
    /// Starts a trace of kernels, copies and sets, each of which goes to the [`Scope`] that has
    /// launched it. Use it to get the GPU time of each request of a server.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let sim = nvkit_sim::CuptiSim::new()?;
    /// # let cupti = sim.load();
    /// # let infer = async || sim.launch(c"_Z6matmulPf", Some(Duration::from_millis(3)));
    /// let session = cupti.trace_scopes(|_, _| {})?;
    ///
    /// # tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
    /// let scope = session.scope("request 17");
    /// scope.run_async(infer()).await;
    /// let usage = scope.usage().await?;
    ///
    /// assert_eq!(usage.time(), Duration::from_millis(3));
    /// assert_eq!(usage.kernels["matmul(float*)"].count, 1);
    /// # Ok::<(), cupti::Error>(()) })?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// `consumer` gets each record, with the value of its scope if it has one, even if that has
    /// been dropped by then. It runs as that of [`trace`](Self::trace) does, but need not wait for
    /// a buffer to fill: the session flushes ten times a second.
    pub fn trace_scopes<T: Send + Sync + 'static>(
        &self,
        mut consumer: impl FnMut(Record<'_>, Option<&T>) + Send + 'static,
    ) -> Result<ScopedSession<T>> {
        fork::check()?;
        let (tagger, mut tags) = Tagger::new();
        let subscriber = self.subscribe_with(&SubscribeOptions::plain(), move |event| {
            // Launches in no scope are tagged too, or one could meet an old tag once ids wrap round.
            tagger.observe(&event, || Some(CURRENT.get()));
        })?;
        subscriber.enable_tagging()?;

        let has_thread_buffers = self.api_version()? >= const { release::version("12.3") };
        let options = match has_thread_buffers {
            true => Options::new().attribute(Attribute::PER_THREAD_BUFFERS, true),
            // No flush gets a shared buffer while the GPU is busy, so it has to fill quickly.
            false => Options::new().buffer_size(8 << 10).buffers(4096),
        };
        let options = WORK.into_iter().fold(options, Options::enable);
        let accounts = Arc::new(Accounts::new());
        let (theirs, mut names) = (accounts.clone(), KernelNames::default());
        let session = subscriber.trace(&options, move |batch| {
            for record in batch {
                let account = tags
                    .of(&record)
                    .launch
                    .flatten()
                    .and_then(|id| theirs.find(id));
                if let Some(account) = &account {
                    account.add(&record, &mut names);
                }
                consumer(record, account.as_ref().map(|it| &it.value));
            }
        })?;

        let consumer_thread = session.live().consumer.thread().id();
        let (sender, messages) = mpsc::channel();
        let flusher = Flusher::new(session, accounts.clone(), has_thread_buffers);
        let flusher = spawn("cupti-flusher", move || flusher.run(messages))?;
        Ok(ScopedSession {
            link: Arc::new(Link {
                accounts,
                flusher: sender,
                threads: [consumer_thread, flusher.thread().id()],
            }),
            flusher: Some(flusher),
        })
    }
}

impl<T> ScopedSession<T> {
    /// A new scope. The consumer gets `value` with its records, which may be a request's id, or
    /// `()`. It is dropped once the scope has been, and its last record has come.
    pub fn scope(&self, value: T) -> Scope<T> {
        let account = match fork::is_child() {
            // A thread that is gone may hold a lock.
            true => Arc::new(Account::unused(value)),
            false => self.link.accounts.open(value),
        };
        Scope::new(account, self.link.clone())
    }

    /// Stops as [`Session::stop`](crate::activity::Session::stop) does, so without waiting for the
    /// GPU. Its scopes can still be used, and get no more work.
    pub fn stop(mut self) -> Result<Totals> {
        self.end()
    }

    fn end(&mut self) -> Result<Totals> {
        if fork::is_child() {
            mem::forget((self.flusher.take(), self.link.clone()));
        }
        fork::check()?;
        if let Some(flusher) = self.flusher.take() {
            let _ = self.link.flusher.send(Message::Stop);
            self.link.check_waiting()?;
            // The outcome tells of a panic.
            let _ = flusher.join();
        }
        self.link.accounts.outcome()
    }
}

impl<T> Drop for ScopedSession<T> {
    fn drop(&mut self) {
        // `stop` is there for those who want the error.
        let _ = self.end();
    }
}

impl<T> fmt::Debug for ScopedSession<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedSession").finish_non_exhaustive()
    }
}
