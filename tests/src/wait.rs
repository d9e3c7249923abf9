//! Waiting for something that gives no signal.

use std::thread;
use std::time::{Duration, Instant};

/// Far longer than anything takes, even on a loaded machine.
pub const TIMEOUT: Duration = Duration::from_secs(180);

/// Waits for `what`.
#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < TIMEOUT, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(20));
    }
}
