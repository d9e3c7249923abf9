//! What a recorder and its agents tell each other, over a Unix socket.
//!
//! Each side sends [frames](Frame). The first of each is a [`Greeting`], whose form never changes:
//! the agent's, and then the recorder's. If they have a version in common, the recorder goes on to
//! send [`Command`]s and the agent [`Message`]s. The recorder ends the conversation by hanging up.
//!
//! ```text
//! agent                                   recorder
//! Greeting                          ──>
//!                                   <──   Greeting, and Prepare
//! Hello                             ──>
//!                                   <──   Start
//! Name, Work, Call, Flushed, ...    ──>
//!                                   <──   Stop
//! the work that was still running   ──>
//!                                   <──   hangs up
//! End                               ──>
//! ```
//!
//! The encoding is postcard's, which has no field names. So any change to a command or a message
//! is a new version.

mod command;
mod frame;
mod greeting;
mod message;

pub use self::command::{Calls, Command};
pub use self::frame::{Frame, Malformed};
pub use self::greeting::{Greeting, Mismatch, VERSIONS};
pub use self::message::*;

/// The environment variable that holds the path of the recorder's socket.
pub const SOCKET_VARIABLE: &str = "NVKIT_AGENT_SOCKET";
