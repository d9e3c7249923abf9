//! What the launcher and its agents tell each other.
//!
//! Both come from one build, so nothing here is versioned. An agent sends frames: a length in four
//! bytes, and then that many bytes of messages.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// The environment variable that holds the [`Settings`].
pub(crate) const SETTINGS: &str = "NVKIT_TRACE_AGENT";

/// Which calls of CUDA's functions to record.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Api {
    /// None, which also leaves out the arrows, and the GPU time of NVTX ranges.
    None,
    /// Those that start work, wait for it, allocate, or load code.
    #[default]
    Key,
    /// Every one.
    All,
}

#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub(crate) api: Api,
    /// The times to record, on the clock of [`now`].
    pub(crate) window: Range<u64>,
    pub(crate) socket: PathBuf,
}

impl Settings {
    pub(crate) fn encode(&self) -> OsString {
        let Range { start, end } = self.window;
        let mut text = OsString::from(format!("{} {start} {end} ", self.api as u8));
        text.push(&self.socket);
        text
    }

    pub(crate) fn decode(text: &OsStr) -> Option<Self> {
        let mut words = text.as_bytes().splitn(4, |&byte| byte == b' ');
        let mut number = || str::from_utf8(words.next()?).ok()?.parse::<u64>().ok();
        Some(Self {
            api: *[Api::None, Api::Key, Api::All].get(number()? as usize)?,
            window: number()?..number()?,
            socket: OsStr::from_bytes(words.next()?).into(),
        })
    }
}

/// Nanoseconds since 1970.
pub(crate) fn now() -> u64 {
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    time.as_nanos() as u64
}

/// For how long to sleep, to wake after `period` or at the window's next edge.
pub(crate) fn pause(window: &Range<u64>, period: Duration) -> Duration {
    let now = now();
    let edges = [window.start, window.end]
        .into_iter()
        .filter_map(|edge| edge.checked_sub(now));
    edges.map(Duration::from_nanos).fold(period, Duration::min)
}

/// A start and an end on CUPTI's clock, if it has them.
pub(crate) type Times = Option<(u64, u64)>;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Message<'a> {
    /// The first message.
    Hello {
        name: &'a str,
        rank: Option<u32>,
    },
    CudaStarted,
    Problem(&'a str),
    /// One moment, on CUPTI's clock and on that of [`now`].
    Clock {
        cupti: u64,
        system: u64,
    },
    Device {
        ordinal: u32,
        /// The board's.
        uuid: [u8; 16],
        mig_uuid: Option<[u8; 16]>,
        name: &'a str,
    },
    ThreadName {
        thread: u32,
        name: &'a str,
    },
    StreamName {
        stream: Stream,
        name: &'a str,
    },
    /// Gives the next number to the name of a kernel, a function or a kind of copy.
    Name(&'a str),
    Work(Work),
    Call(Call),
    Marker(#[serde(borrow)] Marker<'a>),
    /// All that CUPTI would part with has been sent. `lost` is a running total.
    Flushed {
        lost: u64,
    },
    /// The last message. If the process is not exiting, only its tracing has ended.
    End {
        is_exiting: bool,
    },
}

/// CUPTI's numbers for a stream. Its own is unique only within its context.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Stream {
    pub(crate) device: u32,
    pub(crate) context: u32,
    pub(crate) id: u32,
}

/// Something that ran in a stream.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Work {
    pub(crate) times: Times,
    pub(crate) name: u32,
    pub(crate) stream: Stream,
    pub(crate) correlation: u32,
    pub(crate) graph: Option<u32>,
    pub(crate) detail: Detail,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Detail {
    Kernel {
        grid: [u32; 3],
        block: [u32; 3],
        registers: u16,
        shared_memory: u64,
    },
    Copy {
        bytes: u64,
    },
    Set {
        bytes: u64,
    },
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Call {
    pub(crate) times: Times,
    pub(crate) name: u32,
    pub(crate) thread: u32,
    pub(crate) correlation: u32,
    pub(crate) status: u32,
    /// What it allocated or freed.
    pub(crate) bytes: Option<u64>,
    pub(crate) starts_work: bool,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Marker<'a> {
    pub(crate) step: Step,
    pub(crate) time: u64,
    pub(crate) id: u32,
    pub(crate) thread: u32,
    pub(crate) name: &'a str,
    pub(crate) domain: Option<&'a str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Step {
    Start,
    End,
    Instant,
}

/// Messages that are sent in one piece.
#[derive(Debug)]
pub(crate) struct Frame(Vec<u8>);

impl Frame {
    const HEADER: usize = size_of::<u32>();

    pub(crate) fn new() -> Self {
        Self(vec![0; Self::HEADER])
    }

    pub(crate) fn push(&mut self, message: &Message<'_>) {
        let bytes = std::mem::take(&mut self.0);
        self.0 = postcard::to_extend(message, bytes).expect("a vector has room for any message");
    }

    /// Lends the frame's bytes to `send`, and then empties it.
    pub(crate) fn drain(&mut self, send: impl FnOnce(&[u8])) {
        let length = (self.0.len() - Self::HEADER) as u32;
        self.0[..Self::HEADER].copy_from_slice(&length.to_le_bytes());
        send(&self.0);
        self.0.truncate(Self::HEADER);
    }

    /// Takes the messages' bytes of the first frame off `bytes`, if all of it is there.
    pub(crate) fn split<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
        let (length, rest) = bytes.split_first_chunk()?;
        let (frame, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        *bytes = rest;
        Some(frame)
    }
}
