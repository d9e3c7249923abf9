//! What callback dispatch and the lending of buffers share state with.
//!
//! This crate's unit tests get stand-ins that loom schedules, so that the models run the code that
//! ships. Those work only inside `model::check`. Every other build gets the real things.

#[cfg(test)]
pub(crate) mod model;

#[cfg(not(test))]
pub(crate) use {
    parking_lot::{Condvar, Mutex, RwLock},
    std::alloc,
    std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize},
    std::thread_local as local,
};

#[cfg(test)]
pub(crate) use self::model::{
    alloc,
    atomic::{AtomicBool, AtomicPtr, AtomicUsize},
    locks::{Condvar, Mutex, RwLock},
    thread::local,
};
