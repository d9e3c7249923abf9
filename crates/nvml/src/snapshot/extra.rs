//! The caller's own reading.

use std::fmt;
use std::sync::Arc;

use super::{Reading, Snapshot};
use crate::Device;

type Read<T> = Box<dyn FnMut(&Snapshot) -> Reading<T> + Send + Sync>;

pub(super) struct Extra<T> {
    start: Arc<dyn Fn(Device) -> Read<T> + Send + Sync>,
    running: Option<Read<T>>,
}

impl<T> Extra<T> {
    pub(super) fn new<R>(start: impl Fn(Device) -> R + Send + Sync + 'static) -> Self
    where
        R: FnMut(&Snapshot) -> Reading<T> + Send + Sync + 'static,
    {
        Self {
            start: Arc::new(move |device| Box::new(start(device))),
            running: None,
        }
    }

    pub(super) fn read(&mut self, device: &Device, snapshot: &Snapshot) -> Reading<T> {
        let start = || (self.start)(device.clone());
        self.running.get_or_insert_with(start)(snapshot)
    }

    /// Drops what it knows of the device.
    pub(super) fn forget(&mut self) {
        self.running = None;
    }
}

/// A copy has not started.
impl<T> Clone for Extra<T> {
    fn clone(&self) -> Self {
        Self {
            start: self.start.clone(),
            running: None,
        }
    }
}

impl<T> fmt::Debug for Extra<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Extra").finish_non_exhaustive()
    }
}
