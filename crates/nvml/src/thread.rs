//! Starting a thread of this crate's.

use std::thread::{self, JoinHandle};

use crate::{Error, Result};

pub(crate) fn spawn(name: String, run: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let thread = thread::Builder::new().name(name).spawn(run);
    thread.map_err(|error| Error::Thread {
        reason: error.kind(),
    })
}
