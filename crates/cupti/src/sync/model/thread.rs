//! A model's threads, and their locals.
//!
//! Loom ends all of a thread's locals at once. Here, as in std, those with no destructor outlast
//! the others.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::{mem, ptr};

use loom::thread::{Builder, JoinHandle};

loom::thread_local! {
    /// By the address of the key.
    static LOCALS: RefCell<BTreeMap<usize, Local>> = RefCell::default();
}

struct Local {
    /// `None` from the start of its destructor.
    value: Option<Rc<dyn Any>>,
    has_destructor: bool,
}

pub(crate) fn spawn<T: Send + 'static>(run: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    // In words. Loom's own size is too small for decoding, or for printing a backtrace.
    let thread = Builder::new().stack_size(1 << 15);
    thread.spawn(|| (run(), begin_exit()).0).unwrap()
}

/// Runs the destructors of this thread's locals. What it does next is as in a later destructor.
pub(crate) fn begin_exit() {
    let take = |it: &mut Local| it.value.take_if(|_| it.has_destructor);
    while let Some(value) = LOCALS.with(|all| all.borrow_mut().values_mut().find_map(take)) {
        drop(value);
    }
}

pub(crate) struct LocalKey<T>(pub(crate) fn() -> T);

impl<T: 'static> LocalKey<T> {
    pub(crate) fn try_with<R>(&'static self, run: impl FnOnce(&T) -> R) -> Result<R, ()> {
        let new = || Local {
            value: Some(Rc::new(self.0())),
            has_destructor: mem::needs_drop::<T>(),
        };
        let key = ptr::from_ref(self).addr();
        let value = LOCALS.with(|all| {
            all.borrow_mut()
                .entry(key)
                .or_insert_with(new)
                .value
                .clone()
        });
        Ok(run(value.ok_or(())?.downcast_ref().unwrap()))
    }
}

impl<T: Copy + 'static> LocalKey<Cell<T>> {
    pub(crate) fn get(&'static self) -> T {
        self.try_with(Cell::get).unwrap()
    }

    pub(crate) fn set(&'static self, value: T) {
        self.replace(value);
    }

    pub(crate) fn replace(&'static self, value: T) -> T {
        self.try_with(|cell| cell.replace(value)).unwrap()
    }
}

macro_rules! local {
    ($(static $name:ident: $ty:ty = const $initial:block;)+) => {$(
        static $name: crate::sync::model::thread::LocalKey<$ty> =
            crate::sync::model::thread::LocalKey(|| $initial);
    )+};
}
pub(crate) use local;
