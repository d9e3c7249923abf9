//! Loom's atomics, with the rule of `SeqCst` that they lack.
//!
//! Loom lets a `SeqCst` load miss an earlier `SeqCst` write, and so rejects right code. Its usual
//! cure, a fence, orders everything else too, and so passes wrong code. Here loom's atomic holds
//! only the number of a write, and a load that loom has given too old a one takes the latest.
//! So the order of all `SeqCst` accesses is the one in which they ran, where Rust allows a few more.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::Ordering::{self, SeqCst};

use super::pool::{Id, Pool};

loom::lazy_static! {
    static ref LOCATIONS: Pool<Location> = Pool::new(16);
}

thread_local! {
    /// How often time has passed. All of a model's threads run on one of the system's.
    static MOMENT: Cell<u64> = const { Cell::new(0) };
}

pub(super) fn prepare() {
    let _ = &*LOCATIONS;
}

/// Has every write so far reach every thread, which orders nothing.
pub(super) fn let_time_pass() {
    MOMENT.set(MOMENT.get() + 1);
}

#[derive(Default)]
struct Location {
    /// The number of a write, or zero for the initial value.
    current: loom::sync::atomic::AtomicUsize,
    numbers: Cell<usize>,
    /// Oldest first.
    writes: RefCell<Vec<Write>>,
}

struct Write {
    number: usize,
    value: usize,
    order: Ordering,
    moment: u64,
}

/// No write has it, so an exchange that expects it only reads the latest.
const NO_WRITE: usize = usize::MAX;

impl Location {
    fn next_number(&self) -> usize {
        self.numbers.update(|it| it + 1);
        self.numbers.get()
    }

    fn note(&self, number: usize, value: usize, order: Ordering) {
        let moment = MOMENT.get();
        self.writes.borrow_mut().push(Write {
            number,
            value,
            order,
            moment,
        });
    }

    /// Whether a load with `order` must see a later write than that of this `number`.
    fn is_hidden(&self, number: usize, order: Ordering) -> bool {
        let writes = self.writes.borrow();
        let mut later = writes.iter().rev().take_while(|it| it.number != number);
        later.any(|it| (it.order, order) == (SeqCst, SeqCst) || it.moment < MOMENT.get())
    }
}

pub(crate) struct Atomic<T> {
    id: Id,
    initial: usize,
    kind: PhantomData<fn() -> T>,
}

pub(crate) type AtomicBool = Atomic<bool>;
pub(crate) type AtomicUsize = Atomic<usize>;
pub(crate) type AtomicPtr<T> = Atomic<*mut T>;

pub(crate) trait Word: Copy {
    fn to_word(self) -> usize;
    fn from_word(word: usize) -> Self;
}

macro_rules! words {
    ($([$($generic:ident)?] $ty:ty: $to:expr, $from:expr;)+) => {$(
        impl<$($generic)?> Word for $ty {
            fn to_word(self) -> usize {
                $to(self)
            }
            fn from_word(word: usize) -> Self {
                $from(word)
            }
        }
    )+};
}

words! {
    [] bool: usize::from, |word| word != 0;
    [] usize: usize::from, usize::from;
    [T] *mut T: Self::expose_provenance, ptr::with_exposed_provenance_mut;
}

impl<T: Word> Atomic<T> {
    const fn with(initial: usize) -> Self {
        Self {
            id: Id::new(),
            initial,
            kind: PhantomData,
        }
    }

    fn location(&self) -> &'static Location {
        LOCATIONS.get(&self.id)
    }

    fn value(&self, number: usize) -> usize {
        let writes = self.location().writes.borrow();
        let write = writes.iter().find(|it| it.number == number);
        write.map_or(self.initial, |it| it.value)
    }

    pub(crate) fn load(&self, order: Ordering) -> T {
        let it = self.location();
        let mut number = it.current.load(order);
        if it.is_hidden(number, order) {
            number = (it.current.compare_exchange(NO_WRITE, 0, order, order)).unwrap_err();
        }
        T::from_word(self.value(number))
    }

    pub(crate) fn store(&self, value: T, order: Ordering) {
        let (it, number) = (self.location(), self.location().next_number());
        it.current.store(number, order);
        it.note(number, value.to_word(), order);
    }

    pub(crate) fn compare_exchange(
        &self,
        old: T,
        new: T,
        success: Ordering,
        failure: Ordering,
    ) -> Result<T, T> {
        let (it, number) = (self.location(), self.location().next_number());
        let is_old = |number| self.value(number) == old.to_word();
        loop {
            let latest = it.writes.borrow().last().map_or(0, |it| it.number);
            let expected = if is_old(latest) { latest } else { NO_WRITE };
            match (it.current).compare_exchange(expected, number, success, failure) {
                Ok(_) => break,
                Err(found) if is_old(found) => {}
                Err(found) => return Err(T::from_word(self.value(found))),
            }
        }
        it.note(number, new.to_word(), success);
        Ok(old)
    }
}

impl AtomicBool {
    pub(crate) const fn new(value: bool) -> Self {
        Self::with(value as usize)
    }
}

impl<T> AtomicPtr<T> {
    pub(crate) fn new(value: *mut T) -> Self {
        Self::with(value.to_word())
    }
}

impl AtomicUsize {
    pub(crate) const fn new(value: usize) -> Self {
        Self::with(value)
    }

    pub(crate) fn fetch_add(&self, value: usize, order: Ordering) -> usize {
        let (it, number) = (self.location(), self.location().next_number());
        let before = self.value(it.current.swap(number, order));
        it.note(number, before.wrapping_add(value), order);
        before
    }

    pub(crate) fn fetch_sub(&self, value: usize, order: Ordering) -> usize {
        self.fetch_add(value.wrapping_neg(), order)
    }
}
