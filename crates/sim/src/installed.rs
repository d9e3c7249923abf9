//! Which simulator stands in for a library, for the whole process.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, ReentrantMutex, ReentrantMutexGuard};

/// One for both libraries, so that tests which install both cannot deadlock.
static TURN: ReentrantMutex<()> = ReentrantMutex::new(());

/// Keeps a simulator in the place of NVIDIA's library, until it is dropped.
///
/// Meanwhile, any other thread that installs a simulator waits. If this thread installs another of
/// the same library, that takes over for as long as it is kept.
#[must_use = "the simulator is installed only until this is dropped"]
pub struct Installed {
    // Dropped first, so that the next test never sees it.
    _simulator: Arc<dyn Any>,
    _turn: ReentrantMutexGuard<'static, ()>,
}

/// The installed simulators of one library, oldest first.
pub(crate) struct Installations<T>(Mutex<Vec<Weak<T>>>);

impl<T: Any> Installations<T> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub(crate) fn add(&self, simulator: T) -> Installed {
        let (turn, simulator) = (TURN.lock(), Arc::new(simulator));
        let mut all = self.0.lock();
        all.retain(|each| each.strong_count() > 0);
        all.push(Arc::downgrade(&simulator));
        Installed {
            _simulator: simulator,
            _turn: turn,
        }
    }

    pub(crate) fn current(&self) -> Option<Arc<T>> {
        self.0.lock().iter().rev().find_map(Weak::upgrade)
    }
}

impl fmt::Debug for Installed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Installed").finish_non_exhaustive()
    }
}
