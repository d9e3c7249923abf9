//! One agent as a source of events.

mod clock;
mod launches;
mod ranges;
mod source_files;
mod stacks;
mod thread;
mod thread_ids;
mod translate;

pub(super) use self::translate::Translator;
