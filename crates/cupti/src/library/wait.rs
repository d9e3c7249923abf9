//! Waiting for the GPU, for as long as the caller wants.

use std::thread;
use std::time::{Duration, Instant};

use crate::Result;

pub(crate) struct Wait<'a> {
    began: Instant,
    should_wait: &'a mut dyn FnMut(Duration) -> bool,
}

impl<'a> Wait<'a> {
    pub(crate) fn new(should_wait: &'a mut dyn FnMut(Duration) -> bool) -> Self {
        let began = Instant::now();
        Self { began, should_wait }
    }

    pub(crate) fn may_go_on(&mut self) -> bool {
        (self.should_wait)(self.began.elapsed())
    }

    /// Returns whether `holds` came to hold. It is asked less and less often, since each flush can
    /// strand a buffer behind the work that is waited for.
    pub(crate) fn until(
        &mut self,
        timeout: Duration,
        mut holds: impl FnMut() -> Result<bool>,
    ) -> Result<bool> {
        const PAUSES: [Duration; 2] = [Duration::from_micros(500), Duration::from_millis(100)];
        let began = Instant::now();
        while !holds()? {
            if began.elapsed() >= timeout || !self.may_go_on() {
                return Ok(false);
            }
            thread::sleep((began.elapsed() / 4).clamp(PAUSES[0], PAUSES[1]));
        }
        Ok(true)
    }
}
