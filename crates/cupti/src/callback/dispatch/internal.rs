//! This crate's own use of a subscription's callbacks, which its user does not see.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;

use crate::{CallbackId, Event};

pub(crate) type Handler = Box<dyn Fn(Event<'_>) + Send + Sync>;

/// A part of this crate that needs some callbacks.
pub(crate) struct Listener {
    pub(crate) callbacks: Vec<CallbackId>,
    pub(crate) handler: Handler,
    /// Whether to subscribe with the older function meanwhile. In 13.5, the end of a subscription
    /// from the newer one silently ends serialised PC sampling too.
    pub(crate) needs_plain: bool,
}

/// What stands between one subscription's callbacks and its user's handler.
#[derive(Default)]
pub(crate) struct InternalHandlers {
    /// Whether anything ever has. It is all that dispatch reads otherwise.
    is_used: AtomicBool,
    listeners: RwLock<Vec<Arc<Listener>>>,
    /// Each callback that a listener has had, and whether the user has it enabled. They stay, since
    /// one can still be on its way.
    borrowed: RwLock<Vec<(CallbackId, bool)>>,
    /// Takes the place of all the others.
    replacement: OnceLock<Handler>,
}

impl InternalHandlers {
    #[inline]
    pub(super) fn is_used(&self) -> bool {
        self.is_used.load(Acquire)
    }

    /// Gives `deliver` each of our handlers that wants `id`. Returns whether the user's does too.
    pub(super) fn route(&self, id: CallbackId, deliver: impl Fn(&Handler)) -> bool {
        if let Some(replacement) = self.replacement.get() {
            deliver(replacement);
            return false;
        }
        let Some(is_wanted) = self.is_wanted(id) else {
            return true;
        };
        // Copied, so that no lock is held while they run.
        let listeners = self.listeners.read().clone();
        let own = listeners.iter().filter(|it| it.callbacks.contains(&id));
        own.for_each(|listener| deliver(&listener.handler));
        is_wanted
    }

    /// Whether the user has enabled `id`, if CUPTI cannot tell because it is borrowed.
    pub(crate) fn is_wanted(&self, id: CallbackId) -> Option<bool> {
        let borrowed = self.borrowed.read();
        borrowed.iter().find(|it| it.0 == id).map(|it| it.1)
    }

    /// Call it before `id` is enabled for a listener.
    pub(crate) fn borrow(&self, id: CallbackId, is_wanted: bool) {
        self.borrowed.write().push((id, is_wanted));
        self.is_used.store(true, Release);
    }

    /// Notes that the user has switched the callbacks that `covers` picks.
    pub(crate) fn set_wanted(&self, covers: impl Fn(CallbackId) -> bool, on: bool) {
        let mut borrowed = self.borrowed.write();
        let covered = borrowed.iter_mut().filter(|it| covers(it.0));
        covered.for_each(|it| it.1 = on);
    }

    /// The callbacks that the listeners need.
    pub(crate) fn needed(&self) -> Vec<CallbackId> {
        let listeners = self.listeners.read();
        Vec::from_iter(listeners.iter().flat_map(|it| &it.callbacks).copied())
    }

    pub(crate) fn set_listeners(&self, listeners: &[Arc<Listener>]) {
        *self.listeners.write() = listeners.into();
    }

    pub(crate) fn replace_handler(&self, handler: Handler) {
        self.replacement.get_or_init(|| handler);
        self.is_used.store(true, Release);
    }
}
