//! Recording: finding the agents of a job, telling them when to capture, and making events of what
//! they send and of the GPUs' readings and counters.

mod agent_file;
mod collect;
mod collection;
mod connection;
mod counters;
mod gpus;
mod job;
mod options;
mod peers;
mod prepared;
mod process;
mod procfs;
mod profilers;
mod program;
mod recorder;
mod recording;
mod series;
mod sinks;
mod standby;
mod window;

pub use self::job::Target;
pub use self::options::{Api, Options, Stacks, Trigger};
pub use self::program::exit_like;
pub use self::recorder::Recorder;
pub use self::standby::{Standby, is_standing_by};
