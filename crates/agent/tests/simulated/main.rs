//! The agent on the simulator, with the test as its recorder.
#![cfg(target_os = "linux")]

mod capture;
mod protocol;
