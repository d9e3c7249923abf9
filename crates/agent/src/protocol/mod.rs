//! What a recorder and an agent tell each other, over a Unix socket. One connection is one capture.
//!
//! An agent connects to the recorder that started its program. A recorder connects to an agent that
//! [stands by](STANDBY_SOCKET). Either way, each side sends [frames](Frame). The first of each is a
//! [`Greeting`], whose form never changes: the agent's, and then the recorder's. If they have a
//! version in common, the recorder goes on to send [`Command`]s and the agent [`Message`]s.
//!
//! ```text
//! agent                                   recorder
//! Greeting                          ──>
//!                                   <──   Greeting, and Start
//! Hello, Ready                      ──>
//! Name, Work, Call, Flushed, ...    ──>
//!                                   <──   Stop, or hangs up
//! the work that was still running   ──>
//! End                               ──>
//! ```
//!
//! The encoding is postcard's, which has no field names. So any change to a command or a message
//! is a new version.

mod command;
mod frame;
mod greeting;
mod message;

pub use self::command::{Calls, Command, Request, Trigger};
pub use self::frame::{Frame, Malformed};
pub use self::greeting::{Greeting, Mismatch, VERSIONS};
pub use self::message::*;

/// The environment variable that holds the path of the socket of the recorder that started the
/// program.
pub const SOCKET_VARIABLE: &str = "NVKIT_AGENT_SOCKET";

/// If this environment variable is `1`, CUPTI is attached when CUDA starts, and never detached.
pub const ATTACHED_VARIABLE: &str = "NVKIT_STAY_ATTACHED";

/// The name of the socket of an agent that stands by. That file has been deleted, and the process
/// holds it open, so a recorder connects to its entry in `/proc/PID/fd`. This never changes either.
pub const STANDBY_SOCKET: &str = "nvkit-agent.socket";
