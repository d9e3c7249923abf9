//! Reading a trace from a file of either format.

mod unpack;

use std::fs::File;
use std::io::Read;
use std::iter::FusedIterator;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use self::unpack::{Rewound, Unpacked, peek};
use crate::{Analysis, Error, Event, Result, Summary, kineto, perfetto};

/// The events of a file, in the order that they were recorded in. It holds only a few at a time.
///
/// ```no_run
/// use nvkit_trace::{Event, Events};
///
/// for event in Events::open("run.pftrace")? {
///     if let Event::Work(work) = event? {
///         println!("{} took {} ns", work.name, work.span.end - work.span.start);
///     }
/// }
/// # Ok::<(), nvkit_trace::Error>(())
/// ```
///
/// The file may be compressed with gzip, or hold several traces one after another, each from its
/// own [`Event::Start`]. A trace that is cut or damaged is read up to there, and ends with
/// [`Event::Truncated`]. Nothing comes after an error.
///
/// It may also be the JSON of `torch.profiler`. That has its events in no order, so it is read to
/// its end before the first is given, and they come in the order of their times. Those of a large
/// file wait in a temporary one.
pub struct Events<R = File> {
    path: PathBuf,
    reader: Reader<Rewound<Unpacked<R>>>,
}

enum Reader<R> {
    Perfetto(Box<perfetto::Reader<R>>),
    Kineto(Box<kineto::Reader<R>>),
}

impl Events {
    /// Opens a file. It fails unless that begins as a trace that this release reads.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(open(path.as_ref())?, path)
    }
}

impl<R: Read> Events<R> {
    /// As [`open`](Self::open), from any reader. `name` stands for the file in an error.
    pub fn new(input: R, name: impl AsRef<Path>) -> Result<Self> {
        let path = name.as_ref();
        let open = || {
            let (start, input) = peek(Unpacked::new(input)?, 64)?;
            Ok(match kineto::is_json(&start) {
                true => Reader::Kineto(kineto::Reader::new(input)?.into()),
                false => Reader::Perfetto(perfetto::Reader::new(input)?.into()),
            })
        };
        let reader = open().map_err(|cause| unreadable(path, cause))?;
        Ok(Self {
            path: path.into(),
            reader,
        })
    }
}

impl<R: Read> Iterator for Events<R> {
    type Item = Result<Event>;

    fn next(&mut self) -> Option<Result<Event>> {
        let next = match &mut self.reader {
            Reader::Perfetto(reader) => reader.next(),
            Reader::Kineto(reader) => reader.next(),
        };
        next.map_err(|cause| unreadable(&self.path, cause))
            .transpose()
    }
}

impl<R: Read> FusedIterator for Events<R> {}

impl<R> fmt::Debug for Events<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Events").field(&self.path).finish()
    }
}

impl Summary {
    /// Reads a file of ours or of `torch.profiler`'s, which may be compressed with gzip, or hold
    /// several traces one after another. One that is cut or damaged is read up to there, and
    /// [is marked](crate::summary::Trace::is_truncated).
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let runs = Self::read_each(open(path.as_ref())?, path)?;
        Ok(Self::merge_all(runs, |_, _| {}))
    }

    /// As [`read`](Self::read), from any reader, and with a summary for each of its traces. `name`
    /// stands for the file in those, and in an error.
    pub fn read_each(input: impl Read, name: impl AsRef<Path>) -> Result<Vec<Self>> {
        let (mut analysis, mut summaries) = (None::<Analysis>, Vec::new());
        for event in Events::new(input, &name)? {
            let event = event?;
            if let Event::Start(_) = event {
                summaries.extend(analysis.take().map(|it| it.finish(&name)));
            }
            analysis.get_or_insert_default().add(&event);
        }
        summaries.extend(analysis.map(|it| it.finish(&name)));
        Ok(summaries)
    }
}

fn open(path: &Path) -> Result<File> {
    File::open(path).map_err(|cause| unreadable(path, cause))
}

fn unreadable(path: &Path, cause: io::Error) -> Error {
    Error::Read {
        path: path.into(),
        cause,
    }
}
