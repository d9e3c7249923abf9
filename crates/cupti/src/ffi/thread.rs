//! Starting a thread of this crate's.

use std::thread::{self, JoinHandle};

use crate::{Error, Result};

pub(crate) fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let thread = thread::Builder::new().name(name.into()).spawn(run);
    thread.map_err(|error| Error::Thread {
        reason: error.to_string(),
    })
}
