//! One agent as a source of events.

mod clock;
mod demangle;
mod launches;
mod thread;
mod translate;

pub(super) use self::translate::Translator;
