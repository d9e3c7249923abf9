//! Traces any CUDA program to a file that Perfetto opens, and reads such files. Recording is for
//! Linux only, and reading and analysis are for macOS and Windows too.
//!
//! ```no_run
//! use nvkit_trace::{Options, Recorder, Summary};
//!
//! let recorder = Recorder::create("run.pftrace", &Options::new())?;
//! let (status, summary) = recorder.run(std::process::Command::new("./train"))?;
//! assert_eq!(summary, Summary::read("run.pftrace")?);
//! # Ok::<(), nvkit_trace::Error>(())
//! ```
//!
//! A program that was started on [`Standby`] can be traced at any later time, by
//! [`Recorder::attach`], and pays nothing until then.
//!
//! A trace is a sequence of [`Event`]s. [`Events`] reads those of a file, [`Options::on_event`]
//! gives them as they happen, and [`Analysis`] adds them up to a [`Summary`], whose
//! [findings](Summary::findings) say why the job is no faster. A [`Diff`] compares the summaries of
//! two versions of a job. The files of `torch.profiler` are read too.
//!
//! CUDA loads a small agent into each process of the program. The agent only copies CUPTI's records
//! to a socket. All the other work is done by the process that holds the [`Recorder`].

#![cfg_attr(
    not(target_os = "linux"),
    allow(dead_code, unused_imports, reason = "only a recorder writes files")
)]

mod analysis;
#[cfg(target_os = "linux")]
mod capture;
pub mod diff;
mod error;
pub mod event;
mod file;
mod kineto;
mod overlay;
mod perfetto;
pub mod summary;
pub mod text;

pub use crate::analysis::Analysis;
#[cfg(target_os = "linux")]
pub use crate::capture::{
    Api, Options, Recorder, Stacks, Standby, Target, Trigger, exit_like, is_standing_by,
};
pub use crate::diff::Diff;
pub use crate::error::{Error, Result};
pub use crate::event::Event;
pub use crate::file::Events;
pub use crate::summary::Summary;
