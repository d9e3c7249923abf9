//! Reading a file's packets, one chunk at a time.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use prost::Message;
use prost::encoding::{decode_key, decode_varint};

use super::note::{Fact, Header};
use super::schema::TracePacket;
use super::{FORMAT, LARGEST_CHUNK, MOST_INFLATION, PACKET_KEY, VERSION};

const GZIP: &[u8] = b"\x1f\x8b";

/// How the files of other compressors begin.
const COMPRESSORS: [(&[u8], &str); 4] = [
    (b"\x28\xb5\x2f\xfd", "zstd"),
    (b"\xfd7zX", "xz"),
    (b"BZh", "bzip2"),
    (b"PK\x03\x04", "zip"),
];

/// How a header's packet begins: with its sequence's id.
const HEADER_START: &[u8] = &[0x50, 1];

/// Whether `input` begins as a trace of any version does.
pub(crate) fn is_trace(input: impl Read) -> bool {
    let mut bytes = Vec::new();
    let first = next(&mut BufReader::new(input), &mut bytes);
    matches!(first, Ok(Next::Packet { .. })) && header_packet(&bytes).is_some()
}

/// Gives `each` the packets of `input`, up to its end or the first that is cut or damaged. Returns
/// whether anything came after the last one. Where traces were joined, each has its header.
pub(crate) fn packets(mut input: impl Read, each: impl FnMut(&TracePacket)) -> io::Result<bool> {
    let mut start = Vec::new();
    input.by_ref().take(4).read_to_end(&mut start)?;
    if let Some((_, name)) = COMPRESSORS.iter().find(|it| start.starts_with(it.0)) {
        return Err(invalid(format!(
            "it is compressed with {name}; unpack it first"
        )));
    }
    let input = BufReader::new(start.chain(input));
    match start.starts_with(GZIP) {
        true => plain_packets(BufReader::new(MultiGzDecoder::new(input)), each),
        false => plain_packets(input, each),
    }
}

fn plain_packets(mut input: impl BufRead, mut each: impl FnMut(&TracePacket)) -> io::Result<bool> {
    let (mut bytes, mut chunk) = (Vec::new(), Vec::new());
    let first = match next(&mut input, &mut bytes)? {
        Next::Packet { length } if length == bytes.len() => header_packet(&bytes),
        Next::Packet { .. } if bytes.starts_with(HEADER_START) => {
            return Err(invalid("it is cut short, before its first record".into()));
        }
        Next::End => return Err(invalid("it is empty".into())),
        _ => None,
    };
    let foreign = || invalid("it does not begin as a file from `nvkit trace` does".into());
    each(&check_version(first.ok_or_else(foreign)?)?);
    loop {
        let length = match next(&mut input, &mut bytes) {
            Ok(Next::End) => return Ok(false),
            Ok(Next::Other) => return Ok(true),
            Ok(Next::Packet { length }) if length > LARGEST_CHUNK => return Err(too_large()),
            Ok(Next::Packet { length }) => length,
            // This is how gzip's layer says that it is cut or damaged.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::UnexpectedEof | ErrorKind::InvalidInput
                ) =>
            {
                return Ok(true);
            }
            Err(error) => return Err(error),
        };
        if bytes.starts_with(HEADER_START)
            && let Some(header) = header_packet(&bytes)
        {
            each(&check_version(header)?);
            continue;
        }
        let is_cut = bytes.len() < length;
        let most = LARGEST_CHUNK.min(length * MOST_INFLATION);
        chunk.clear();
        let inflated = compressed(&bytes).map(|compressed| {
            ZlibDecoder::new(compressed)
                .take(most as u64 + 1)
                .read_to_end(&mut chunk)
        });
        if chunk.len() > most {
            return Err(too_large());
        }
        // A cut chunk is good as far as it goes. One that fails its checksum is not.
        if !is_cut && !matches!(inflated, Some(Ok(_))) {
            return Ok(true);
        }
        let mut rest = &*chunk;
        while let [PACKET_KEY, packet @ ..] = rest {
            rest = packet;
            match TracePacket::decode_length_delimited(&mut rest) {
                Ok(packet) => each(&packet),
                Err(_) => return Ok(true),
            }
        }
        if is_cut || !rest.is_empty() {
            return Ok(true);
        }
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

fn invalid(why: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, why)
}
