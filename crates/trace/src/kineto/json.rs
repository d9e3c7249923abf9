//! JSON of any length, a value at a time.

use std::io::{self, Read};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use serde_json::Deserializer;
use serde_json::de::SliceRead;

use crate::error::{invalid, is_damage};

/// How much is read at a time, and the most that one value may have.
const CHUNK: usize = 1 << 18;
const LARGEST_VALUE: usize = 16 << 20;

/// Whether a file that begins with `start` is JSON. One of ours begins with a line feed, a length
/// that may be a bracket, and `P`.
pub(crate) fn is_json(start: &[u8]) -> bool {
    let text = start.trim_ascii_start();
    Encoding::for_bom(start).is_some()
        || matches!(text, [b'{' | b'[', rest @ ..] if !rest.starts_with(b"P"))
}

pub(super) type Parser<'a> = Deserializer<SliceRead<'a>>;

/// Why a value was not read.
pub(super) enum Fault {
    /// The file ends in it.
    Cut,
    /// It is not JSON, or not of the form that was asked for.
    Invalid(String),
    Io(io::Error),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

pub(super) struct Json<R> {
    input: DecodeReaderBytes<R, Vec<u8>>,
    bytes: Vec<u8>,
    position: usize,
    is_ended: bool,
    /// Whether the compression is damaged, which its last bytes can be too.
    pub(super) is_damaged: bool,
}

impl<R: Read> Json<R> {
    pub(super) fn new(input: R) -> Self {
        let mut decoding = DecodeReaderBytesBuilder::new();
        decoding.encoding(Some(UTF_8)).bom_override(true);
        Self {
            input: decoding.build(input),
            bytes: Vec::new(),
            position: 0,
            is_ended: false,
            is_damaged: false,
        }
    }

    /// Returns whether there was more.
    fn fill(&mut self) -> io::Result<bool> {
        self.bytes.drain(..std::mem::take(&mut self.position));
        let kept = self.bytes.len();
        if kept > LARGEST_VALUE {
            return Err(invalid(format!(
                "a value in it has over {} MiB, which none from torch.profiler does",
                LARGEST_VALUE >> 20
            )));
        }
        if !self.is_ended {
            let wanted = CHUNK.max(kept);
            match self
                .input
                .by_ref()
                .take(wanted as u64)
                .read_to_end(&mut self.bytes)
            {
                Ok(count) => self.is_ended = count < wanted,
                Err(error) if is_damage(&error) => (self.is_ended, self.is_damaged) = (true, true),
                Err(error) => return Err(error),
            }
        }
        Ok(self.bytes.len() > kept)
    }

    /// The next byte that is not a space. It stays to be read.
    pub(super) fn peek(&mut self) -> io::Result<Option<u8>> {
        loop {
            let rest = self.bytes[self.position..].trim_ascii_start();
            self.position = self.bytes.len() - rest.len();
            if let Some(&byte) = rest.first() {
                return Ok(Some(byte));
            }
            if !self.fill()? {
                return Ok(None);
            }
        }
    }

    /// Passes `byte`, if that is next.
    pub(super) fn pass(&mut self, byte: u8) -> Result<bool, Fault> {
        let is_next = self.peek()?.ok_or(Fault::Cut)? == byte;
        self.position += usize::from(is_next);
        Ok(is_next)
    }

    /// Reads a value with `parse`, which returns how many bytes it used. It may be called again
    /// with more of them if it fails.
    pub(super) fn read<T>(
        &mut self,
        mut parse: impl FnMut(Parser<'_>) -> Option<serde_json::Result<(T, usize)>>,
    ) -> Result<T, Fault> {
        loop {
            // A number that the buffer cuts would be read as another, or as a mistake.
            let rest = &self.bytes[self.position..];
            let end = rest
                .iter()
                .rposition(|byte| !b"0123456789+-.eE".contains(byte));
            match parse(Deserializer::from_slice(
                &rest[..end.map_or(0, |at| at + 1)],
            )) {
                Some(Ok((value, used))) => {
                    self.position += used;
                    return Ok(value);
                }
                Some(Err(error)) if !error.is_eof() => {
                    return Err(Fault::Invalid(error.to_string()));
                }
                _ if self.fill()? => {}
                _ => return Err(Fault::Cut),
            }
        }
    }

    pub(super) fn value(&mut self) -> Result<serde_json::Value, Fault> {
        self.read(|parser| {
            let mut values = parser.into_iter();
            Some(values.next()?.map(|value| (value, values.byte_offset())))
        })
    }

    /// Goes on to the next object whose first key is one of `keys`, which are quoted.
    pub(super) fn skip_to_object(&mut self, keys: &[&str]) -> Result<(), Fault> {
        self.position += 1;
        loop {
            let rest = self.bytes.get(self.position..).unwrap_or_default();
            let found = rest.iter().position(|&byte| byte == b'{');
            self.position = found.map_or(self.bytes.len(), |at| self.position + at);
            if self.bytes.len() - self.position < 64 && self.fill()? {
                continue;
            }
            let inside = self.bytes[self.position..].get(1..).ok_or(Fault::Cut)?;
            let inside = inside[..inside.len().min(63)].trim_ascii_start();
            if keys.iter().any(|key| inside.starts_with(key.as_bytes())) {
                return Ok(());
            }
            self.position += 1;
        }
    }
}
