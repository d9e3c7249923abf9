//! Writing records to the clients' buffers.

use std::collections::BTreeSet;
use std::ptr::null_mut;
use std::sync::Arc;

use cupti::raw::sys::*;
use parking_lot::Mutex;

use super::library::Library;
use super::selection::Selection;
use super::tracer::{Hooks, Loan, Tracer, word};

/// The right to write to the clients' buffers. Their hooks call back into the library, so its own
/// lock is never held across one.
pub(super) struct Writer<'a>(&'a Mutex<Library>);

impl Writer<'_> {
    pub(super) fn with<T>(library: &Mutex<Library>, run: impl FnOnce(Writer<'_>) -> T) -> T {
        let turn = Arc::clone(&library.lock().writing);
        let _turn = turn.lock();
        run(Writer(library))
    }

    /// Adds a record to one client's buffer, which it first hands back if it is full. Returns
    /// its exposed address, if it is there whole.
    pub(super) fn write(&self, client: usize, record: &[u8]) -> Option<usize> {
        let selected = self.tracer(client, |it| {
            it.selections
                .get(&word(record, 0))
                .map(|it| it.pack(record))
        });
        let record = selected
            .as_ref()
            .and_then(Option::as_deref)
            .unwrap_or(record);
        if self.tracer(client, |it| it.room_for(record.len()).is_some()) != Some(true) {
            if self.tracer(client, |it| it.holds_full_buffers) != Some(true) {
                self.hand_back(client, false);
            }
            self.borrow(client);
        }
        let address = self.tracer(client, |tracer| {
            let Some(loan) = tracer.room_for(record.len()) else {
                tracer.dropped += 1;
                return None;
            };
            let place = loan.address.wrapping_add(loan.used);
            // SAFETY: the buffer is ours until it is handed back, and has room.
            unsafe { place.copy_from(record.as_ptr(), record.len()) };
            loan.used += record.len();
            Some(place.expose_provenance())
        });
        address.flatten().filter(|_| selected.flatten().is_none())
    }

    pub(super) fn flush(&self, is_forced: bool) {
        let clients = Vec::from_iter(self.0.lock().tracers.keys().copied());
        for client in clients {
            self.tracer(client, |it| it.full.append(&mut it.open));
            self.hand_back(client, is_forced);
        }
    }

    fn tracer<T>(&self, client: usize, run: impl FnOnce(&mut Tracer) -> T) -> Option<T> {
        self.0.lock().tracers.get_mut(&client).map(run)
    }

    fn borrow(&self, client: usize) {
        let (mut address, mut size, mut most) = (null_mut(), 0, 0);
        let mut info = CUpti_BufferCallbackRequestInfo { structSize: 8 };
        // SAFETY: these are the arguments that the header promises a hook.
        unsafe {
            match self.tracer(client, |it| it.hooks).flatten() {
                Some(Hooks::Exclusive(Some(request), _)) => {
                    request(&mut address, &mut size, &mut most)
                }
                Some(Hooks::Shared(Some(request), _)) => {
                    request(&mut address, &mut size, &mut most, &mut info);
                }
                _ => return,
            }
        }
        let mut library = self.0.lock();
        if address.is_null() {
            // Releases before 12.9 can crash on a refusal.
            let breach = (library.version < 27).then_some("a refused buffer");
            return library.breaches.extend(breach);
        }
        let is_shared = |it: &Tracer| it.open.iter().any(|loan| loan.address == address);
        let mut is_wrong =
            !address.addr().is_multiple_of(8) || library.tracers.values().any(is_shared);
        if let Some(tracer) = library.tracers.get_mut(&client) {
            if tracer.attribute(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER) != 0 {
                // SAFETY: the client has lent that many bytes, and says that it has written them.
                let bytes = unsafe { std::slice::from_raw_parts(address, size) };
                is_wrong |= bytes != vec![0; size];
            }
            tracer.open.push(Loan {
                address,
                size,
                used: 0,
                thread: tracer.writing_thread(),
            });
        }
        (library.breaches).extend(is_wrong.then_some("an unfit buffer"));
    }

    /// Unless it is forced, it keeps the buffers of work that has not ended, and those after them.
    fn hand_back(&self, client: usize, is_forced: bool) {
        let mut library = self.0.lock();
        if is_forced {
            library.running.clear();
        }
        let running = BTreeSet::from_iter(library.running.values().copied());
        drop(library);
        let take = |it: &mut Tracer| {
            let loans = it.take_finished(&running);
            Some((loans, it.hooks?, it.selections.clone()))
        };
        let Some((loans, hooks, selections)) = self.tracer(client, take).flatten() else {
            return;
        };
        for loan in loans {
            let (address, size, used) = (loan.address, loan.size, loan.used);
            // SAFETY: the buffer is the client's own, and what its records point to is valid.
            unsafe {
                match hooks {
                    Hooks::Exclusive(_, Some(complete)) => {
                        complete(null_mut(), 0, address, size, used);
                    }
                    Hooks::Shared(_, Some(complete)) => {
                        Selection::describe(&selections, |it| complete(address, size, used, it));
                    }
                    _ => {}
                }
            }
        }
    }
}
