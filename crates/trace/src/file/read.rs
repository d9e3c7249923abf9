//! Reading a file's packets, one chunk at a time.

use std::io::{self, BufRead, Read};

use flate2::bufread::ZlibDecoder;
use prost::Message;
use prost::encoding::{decode_key, decode_varint};

use super::note::{Fact, Header};
use super::schema::TracePacket;
use super::{FORMAT, LARGEST_CHUNK, MOST_INFLATION, PACKET_KEY, VERSION};

/// Gives `each` the packets of `input`, up to its end or the first that is cut or damaged. Returns
/// whether anything came after the last one.
pub(crate) fn packets(
    mut input: impl BufRead,
    mut each: impl FnMut(&TracePacket),
) -> io::Result<bool> {
    let (mut bytes, mut chunk) = (Vec::new(), Vec::new());
    let first = match next(&mut input, &mut bytes)? {
        Next::Packet { length } if length == bytes.len() => TracePacket::decode(&*bytes).ok(),
        Next::End => return Err(invalid("it is empty".into())),
        _ => None,
    };
    each(check_header(first.as_ref())?);
    loop {
        let length = match next(&mut input, &mut bytes)? {
            Next::End => return Ok(false),
            Next::Other => return Ok(true),
            Next::Packet { length } if length > LARGEST_CHUNK => return Err(too_large()),
            Next::Packet { length } => length,
        };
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

fn check_header(packet: Option<&TracePacket>) -> io::Result<&TracePacket> {
    let fact = packet.and_then(|packet| packet.note.as_ref()?.fact.as_ref());
    match (packet, fact) {
        (
            Some(packet),
            Some(Fact::Header(Header {
                format, version, ..
            })),
        ) if format == FORMAT => {
            if *version > VERSION {
                return Err(invalid(format!(
                    "its format is version {version}, and this nvkit reads up to {VERSION}; \
                     upgrade nvkit"
                )));
            }
            Ok(packet)
        }
        _ => Err(invalid(
            "it does not begin as a file from `nvkit trace` does".into(),
        )),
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
    io::Error::new(io::ErrorKind::InvalidData, why)
}
