//! Loom's objects last for one run of a model, and cannot be made in a `const`. So each run makes
//! some beforehand, and a stand-in takes one when it is first used.

use std::cell::RefCell;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Tells a stand-in from all others, wherever it is moved.
#[derive(Default)]
pub(super) struct Id(OnceLock<u64>);

impl Id {
    pub(super) const fn new() -> Self {
        Self(OnceLock::new())
    }
}

pub(super) struct Pool<T> {
    objects: Vec<T>,
    owners: RefCell<Vec<u64>>,
}

impl<T: Default> Pool<T> {
    pub(super) fn new(size: usize) -> Self {
        Self {
            objects: (0..size).map(|_| T::default()).collect(),
            owners: RefCell::default(),
        }
    }

    pub(super) fn get(&self, id: &Id) -> &T {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let id = *id.0.get_or_init(|| NEXT.fetch_add(1, Relaxed));
        let mut owners = self.owners.borrow_mut();
        let index = owners.iter().position(|&it| it == id).unwrap_or_else(|| {
            owners.push(id);
            owners.len() - 1
        });
        self.objects.get(index).expect("the pool is too small")
    }
}
