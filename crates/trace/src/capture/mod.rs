//! Recording: running the program, telling its agents when to capture, and making events of what
//! they send and of the GPUs' readings.

mod collect;
mod collection;
mod control;
mod descendants;
mod gpus;
mod options;
mod process;
mod program;
mod recorder;
mod runtime_dir;
mod sinks;
mod window;

pub use self::options::{Api, Options};
pub use self::program::exit_like;
pub use self::recorder::Recorder;
