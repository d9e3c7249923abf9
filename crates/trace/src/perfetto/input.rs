//! Reading a file's packets, one chunk at a time.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::ZlibDecoder;
use prost::Message;
use prost::encoding::{decode_key, decode_varint};

use super::format::{FORMAT, LARGEST_CHUNK, MOST_INFLATION, PACKET_KEY, VERSION};
use super::note::{Fact, Header};
use super::schema::TracePacket;
use crate::error::{invalid, is_damage};

/// How a header's packet begins: with its sequence's id.
const HEADER_START: &[u8] = &[0x50, 1];

/// Whether `input` begins as a trace of any version does.
pub(crate) fn is_trace(input: impl Read) -> bool {
    let mut bytes = Vec::new();
    let first = next(&mut BufReader::new(input), &mut bytes);
    matches!(first, Ok(Next::Packet { .. })) && header_packet(&bytes).is_some()
}

/// The packets of a file, up to its end or the first that is cut or damaged. Where traces were
/// joined, each has its header.
pub(super) struct Input<R> {
    source: BufReader<R>,
    /// The latest packet of the file.
    bytes: Vec<u8>,
    /// What that inflated to, and how much of it has been read.
    chunk: Vec<u8>,
    position: usize,
    is_damaged: bool,
}

impl<R: Read> Input<R> {
    /// Returns the first header too.
    pub(super) fn open(input: R) -> io::Result<(Self, TracePacket)> {
        let mut source = BufReader::new(input);
        let mut bytes = Vec::new();
        let first = match next(&mut source, &mut bytes)? {
            Next::Packet { length } if length == bytes.len() => header_packet(&bytes),
            Next::Packet { .. } if bytes.starts_with(HEADER_START) => {
                return Err(invalid("it is cut short, before its first record"));
            }
            Next::End => return Err(invalid("it is empty")),
            _ => None,
        };
        let foreign =
            || invalid("it does not begin as a file from `nvkit trace` or torch.profiler does");
        let header = check_version(first.ok_or_else(foreign)?)?;
        let input = Self {
            source,
            bytes,
            chunk: Vec::new(),
            position: 0,
            is_damaged: false,
        };
        Ok((input, header))
    }

    /// Merges the next into `packet`, and returns whether there was one. It must not be called
    /// again after the last, or after an error.
    pub(super) fn next(&mut self, packet: &mut TracePacket) -> io::Result<bool> {
        while self.position == self.chunk.len() {
            if self.is_damaged {
                return Ok(false);
            }
            let length = match next(&mut self.source, &mut self.bytes) {
                Ok(Next::End) => return Ok(false),
                Ok(Next::Packet { length }) if length > LARGEST_CHUNK => return Err(too_large()),
                Ok(Next::Packet { length }) => length,
                Err(error) if !is_damage(&error) => return Err(error),
                Ok(Next::Other) | Err(_) => {
                    self.is_damaged = true;
                    return Ok(false);
                }
            };
            if self.bytes.starts_with(HEADER_START)
                && let Some(header) = header_packet(&self.bytes)
            {
                *packet = check_version(header)?;
                return Ok(true);
            }
            self.inflate(length)?;
        }
        let mut rest = &self.chunk[self.position + 1..];
        let has_key = self.chunk[self.position] == PACKET_KEY;
        let is_valid = has_key && packet.merge_length_delimited(&mut rest).is_ok();
        self.position = self.chunk.len() - rest.len();
        self.is_damaged |= !is_valid;
        Ok(is_valid)
    }

    /// Whether anything came after the last packet.
    pub(super) fn is_damaged(&self) -> bool {
        self.is_damaged
    }

    /// `length` is what the latest packet should have.
    fn inflate(&mut self, length: usize) -> io::Result<()> {
        let most = LARGEST_CHUNK.min(length * MOST_INFLATION);
        self.chunk.clear();
        self.position = 0;
        let inflated = compressed(&self.bytes).map(|compressed| {
            ZlibDecoder::new(compressed)
                .take(most as u64 + 1)
                .read_to_end(&mut self.chunk)
        });
        if self.chunk.len() > most {
            return Err(too_large());
        }
        // A cut chunk is good as far as it goes. One that fails its checksum is not.
        self.is_damaged = self.bytes.len() < length;
        if !self.is_damaged && !matches!(inflated, Some(Ok(_))) {
            self.chunk.clear();
            self.is_damaged = true;
        }
        Ok(())
    }
}

enum Next {
    /// As much of it as there is, and as a chunk may have, has been read.
    Packet {
        length: usize,
    },
    End,
    Other,
}

fn next(input: &mut impl BufRead, bytes: &mut Vec<u8>) -> io::Result<Next> {
    let mut head = input.bytes();
    match head.next().transpose()? {
        None => return Ok(Next::End),
        Some(PACKET_KEY) => {}
        Some(_) => return Ok(Next::Other),
    }
    bytes.clear();
    for byte in head.take(10) {
        bytes.push(byte?);
        if let Ok(length) = prost::decode_length_delimiter(&**bytes) {
            bytes.clear();
            input
                .take(length.min(LARGEST_CHUNK) as u64)
                .read_to_end(bytes)?;
            return Ok(Next::Packet { length });
        }
    }
    Ok(Next::Other)
}

/// The `compressed_packets` that a chunk starts with, and what follows. Prost would want it whole.
fn compressed(mut chunk: &[u8]) -> Option<&[u8]> {
    let (field, _) = decode_key(&mut chunk).ok()?;
    decode_varint(&mut chunk).ok().filter(|_| field == 50)?;
    Some(chunk)
}

/// The packet, and the version that it gives, if it is our header.
fn header_packet(bytes: &[u8]) -> Option<(TracePacket, u32)> {
    let packet = TracePacket::decode(bytes).ok()?;
    let version = match packet.note.as_ref()?.fact.as_ref()? {
        Fact::Header(Header {
            format, version, ..
        }) if format == FORMAT => *version,
        _ => return None,
    };
    Some((packet, version))
}

fn check_version((header, version): (TracePacket, u32)) -> io::Result<TracePacket> {
    match version {
        ..=VERSION => Ok(header),
        _ => Err(invalid(format!(
            "its format is version {version}, and this nvkit reads up to {VERSION}; upgrade nvkit"
        ))),
    }
}

fn too_large() -> io::Error {
    invalid(format!(
        "a chunk of it is or inflates to over {} MiB, or over {MOST_INFLATION} times its size, \
         which none from `nvkit trace` does",
        LARGEST_CHUNK >> 20
    ))
}
