//! Loom's models of dispatch.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::{iter, ptr};

use cupti_sys::{Api, CUpti_CallbackDomain};
use loom::thread::JoinHandle;

use super::registry::{Key, Registry};
use super::{Registration, line, trampoline};
use crate::sync::AtomicUsize;
use crate::sync::model::check;
use crate::sync::model::thread::{begin_exit, spawn};

/// Plain memory: loom fails any access that is not ordered with a write.
struct Flag(loom::cell::Cell<bool>);

// SAFETY: a model's threads take turns on one of the system's.
unsafe impl Sync for Flag {}

struct Tenant(Arc<Flag>);

impl Tenant {
    fn new() -> (Self, Arc<Flag>) {
        let is_dropped = Arc::new(Flag(loom::cell::Cell::new(false)));
        (Self(is_dropped.clone()), is_dropped)
    }
}

impl Drop for Tenant {
    fn drop(&mut self) {
        let_others_run();
        self.0.0.set(true);
    }
}

/// Loom preempts a thread only where it touches what another does.
fn let_others_run() {
    static SHARED: AtomicUsize = AtomicUsize::new(0);
    SHARED.fetch_add(1, Relaxed);
}

/// A registration, as a model watches it.
#[derive(Clone)]
struct Watched {
    registry: Arc<Registry<Tenant>>,
    key: Key,
    /// It keeps a successor from having the same address.
    tenant: Weak<Tenant>,
    is_dropped: Arc<Flag>,
}

impl Watched {
    fn new() -> Self {
        Self::register(Arc::new(Registry::new()))
    }

    fn register(registry: Arc<Registry<Tenant>>) -> Self {
        let (tenant, is_dropped) = Tenant::new();
        let tenant = Arc::new(tenant);
        Self {
            tenant: Arc::downgrade(&tenant),
            key: registry.register(tenant).unwrap(),
            registry,
            is_dropped,
        }
    }

    fn is_dropped(&self) -> bool {
        self.is_dropped.0.get()
    }

    /// Returns whether it was let in.
    fn visit_and(&self, inside: impl FnOnce()) -> bool {
        let mut is_in = false;
        self.registry.visit(self.key, |tenant| {
            assert!(ptr::eq(tenant, self.tenant.as_ptr()), "another's value");
            inside();
            assert!(!self.is_dropped(), "dropped under a visitor");
            is_in = true;
        });
        is_in
    }

    fn visit(&self) -> bool {
        self.visit_and(|| {})
    }

    fn close(&self) {
        self.registry.close(self.key);
    }

    fn close_and_wait(&self) {
        self.close();
        self.registry.wait(self.key);
        assert!(self.is_dropped(), "the wait ended early");
    }

    fn spawn<T: Send + 'static>(&self, run: fn(&Self) -> T) -> JoinHandle<T> {
        let own = self.clone();
        spawn(move || run(&own))
    }

    /// Closes it with no wait, beside these threads. One of them all must drop it.
    fn close_beside<const N: usize>(&self, visitors: [fn(&Self) -> bool; N]) {
        let visitors = visitors.map(|it| self.spawn(it));
        self.close();
        visitors.into_iter().for_each(|it| _ = it.join().unwrap());
        assert!(self.is_dropped(), "nobody dropped it");
    }
}

#[test]
fn a_wait_ends_once_the_value_is_dropped_and_no_sooner() {
    check(4, || {
        let it = Watched::new();
        let visitor = it.spawn(|it| it.visit() & it.visit());
        it.close_and_wait();
        assert!(!it.visit());
        visitor.join().unwrap();
    });
}

#[test]
fn the_last_to_leave_drops_the_value() {
    check(3, || Watched::new().close_beside([Watched::visit; 2]));
}

#[test]
fn exiting_threads_share_a_counter() {
    check(3, || {
        let exiting = |it: &Watched| {
            line::current();
            begin_exit();
            assert_eq!(line::current(), line::SHARED);
            it.visit()
        };
        Watched::new().close_beside([exiting; 2]);
    });
}

#[test]
fn a_visit_inside_a_visit_leaves_the_outer_one_counted() {
    check(4, || {
        Watched::new().close_beside([|it| it.visit_and(|| _ = it.visit())]);
    });
}

#[test]
fn a_visitor_can_close_its_own_key_beside_another() {
    check(3, || {
        let it = Watched::new();
        let other = it.spawn(Watched::visit);
        assert!(it.visit_and(|| it.close()));
        other.join().unwrap();
        assert!(it.is_dropped());
    });
}

#[test]
fn a_late_visitor_neither_meets_nor_drops_a_successor() {
    check(3, || {
        let old = Watched::new();
        let late = old.spawn(Watched::visit);
        old.close();
        let new = Watched::register(old.registry.clone());
        old.close_and_wait();
        assert!(new.visit());
        new.close();
        late.join().unwrap();
        assert!(new.is_dropped());
    });
}

#[test]
fn a_late_visitor_cannot_drop_a_successor_under_its_visitor() {
    check(3, || {
        let old = Watched::new();
        let late = old.spawn(Watched::visit);
        old.close_and_wait();
        let new = Watched::register(old.registry.clone());
        let visitor = new.spawn(Watched::visit);
        new.close();
        visitor.join().unwrap();
        late.join().unwrap();
        assert!(new.is_dropped(), "nobody dropped it");
    });
}

#[test]
fn a_visitor_that_comes_after_the_close_cannot_keep_a_slot_busy() {
    check(4, || {
        let old = Watched::new();
        old.close();
        let new = Watched::register(old.registry.clone());
        let late = old.spawn(Watched::visit);
        new.close();
        assert!(new.is_dropped() && !late.join().unwrap());
    });
}

#[test]
fn a_slot_is_taken_until_its_value_has_been_dropped() {
    check(3, || {
        let old = Watched::new();
        let owner = old.spawn(Watched::close);
        let new = Watched::register(old.registry.clone());
        owner.join().unwrap();
        let visitor = new.spawn(Watched::visit);
        new.close_and_wait();
        visitor.join().unwrap();
    });
}

#[test]
fn a_destructor_can_use_the_registry() {
    struct Reentrant(Option<Arc<Registry<Self>>>);
    impl Drop for Reentrant {
        fn drop(&mut self) {
            if let Some(registry) = &self.0 {
                registry.close(registry.register(Arc::new(Self(None))).unwrap());
            }
        }
    }
    check(0, || {
        let registry = Arc::new(Registry::new());
        let value = Arc::new(Reentrant(Some(registry.clone())));
        registry.close(registry.register(value).unwrap());
        assert_eq!(Arc::strong_count(&registry), 1);
    });
}

#[test]
fn a_key_brings_its_value_with_it_however_it_travels() {
    check(4, || {
        static KEY: AtomicUsize = AtomicUsize::new(0);
        let registry = Arc::new(Registry::new());
        registry.close(registry.register(Arc::new("old")).unwrap());
        let theirs = registry.clone();
        let owner = spawn(move || KEY.store(theirs.register(Arc::new("new")).unwrap().0, Relaxed));
        registry.visit(Key(KEY.load(Relaxed)), |value| assert_eq!(*value, "new"));
        owner.join().unwrap();
    });
}

#[test]
fn a_full_registry_refuses_and_recovers() {
    check(0, || {
        let registry = Registry::new();
        let keys = Vec::from_iter(iter::from_fn(|| registry.register(Arc::new(()))));
        assert_eq!(keys.len(), 2);
        registry.close(keys[1]);
        assert!(registry.register(Arc::new(())).is_some());
    });
}

#[test]
fn a_line_has_one_owner_at_a_time_who_sees_what_the_last_one_left() {
    check(3, || {
        let uses = Arc::new([(); line::SHARED].map(|()| Flag(loom::cell::Cell::new(false))));
        let start = || {
            let uses = uses.clone();
            spawn(move || uses.get(line::current()).map(|it| it.0.set(true)))
        };
        let threads = [start(), start(), start()];
        threads.into_iter().for_each(|it| _ = it.join().unwrap());
        assert_eq!(line::current(), 0, "it was not given back");
    });
}

#[test]
fn what_follows_a_handler_runs_once_and_after_its_last_callback() {
    check(4, || {
        static RUNS: AtomicUsize = AtomicUsize::new(0);
        let (tenant, is_dropped) = Tenant::new();
        // SAFETY: the table is empty.
        let cupti = unsafe { crate::raw::load(Api::default(), ()) };
        let handler = Registration::new(&cupti, move |_| assert!(!{ &tenant }.0.0.get())).unwrap();
        let key = handler.userdata().addr();
        let callback = spawn(move || {
            let (userdata, domain) = (ptr::without_provenance_mut(key), CUpti_CallbackDomain(99));
            // SAFETY: an unknown domain's payload is never read.
            unsafe { trampoline(userdata, domain, 1, ptr::null()) }
        });
        handler.close_then(Box::new(move || {
            assert!(is_dropped.0.get());
            RUNS.fetch_add(1, Relaxed);
        }));
        callback.join().unwrap();
        assert_eq!((RUNS.load(Relaxed), handler.status.panic()), (1, None));
    });
}
