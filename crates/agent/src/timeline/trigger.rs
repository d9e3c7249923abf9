//! The moments at which a program starts and ends its own capture.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use nvkit_core::time::now;

/// For how long the thread is held up, so that its first work is recorded.
const HOLD_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) enum Edge {
    /// The sender is to be dropped once recording is on.
    Start(Sender<()>),
    End(u64),
}

/// It tells of one start and one end.
pub(crate) struct TriggerWatch {
    tell: Box<dyn Fn(Edge) + Send + Sync>,
    has_started: AtomicBool,
    has_ended: AtomicBool,
}

impl TriggerWatch {
    pub(crate) fn new(tell: impl Fn(Edge) + Send + Sync + 'static) -> Self {
        Self {
            tell: Box::new(tell),
            has_started: false.into(),
            has_ended: false.into(),
        }
    }

    /// Returns whether this is the first time.
    pub(crate) fn start(&self) -> bool {
        let is_first = !self.has_started.swap(true, Relaxed);
        if is_first {
            let (sender, recording) = mpsc::channel();
            (self.tell)(Edge::Start(sender));
            let _ = recording.recv_timeout(HOLD_TIMEOUT);
        }
        is_first
    }

    /// No thread is held up from now on.
    pub(crate) fn cancel(&self) {
        self.has_started.store(true, Relaxed);
    }

    pub(crate) fn end(&self) {
        if self.has_started.load(Relaxed) && !self.has_ended.swap(true, Relaxed) {
            (self.tell)(Edge::End(now()));
        }
    }
}

/// Whether `wanted` names a range: by its text, as a summary shows it, or as `TEXT@DOMAIN`.
pub(super) fn is_named(wanted: &str, domain: Option<&str>, text: &str) -> bool {
    let with_domain = |domain: &str| {
        let shown = wanted
            .strip_prefix(domain)
            .and_then(|it| it.strip_prefix(": "));
        let before = wanted
            .strip_suffix(domain)
            .and_then(|it| it.strip_suffix('@'));
        shown == Some(text) || before == Some(text)
    };
    wanted == text || domain.is_some_and(with_domain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_named_with_its_domain_or_without() {
        let names = |wanted| [None, Some("D")].map(|domain| is_named(wanted, domain, "step"));
        assert_eq!(names("step"), [true, true]);
        assert_eq!([names("D: step"), names("step@D")], [[false, true]; 2]);
        assert_eq!([names("step@E"), names("ste")], [[false, false]; 2]);
    }
}
