//! The bytes of trace files, taken apart and put together without the product's code.

use std::io::Write;

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};

/// From an H200. It must stay readable for good.
pub const SAMPLE: &[u8] = include_bytes!("../samples/trace-1.pftrace");

/// The same, with Python's stacks and hardware counters.
pub const LINES_SAMPLE: &[u8] = include_bytes!("../samples/trace-1-lines.pftrace");

/// A field of a protocol buffer that has a length.
pub fn field(key: &[u8], contents: &[u8]) -> Vec<u8> {
    let (mut bytes, mut length) = (key.to_vec(), contents.len());
    while length >= 0x80 {
        bytes.push(length as u8 | 0x80);
        length >>= 7;
    }
    [&bytes[..], &[length as u8], contents].concat()
}

/// Packets as a file holds them.
pub fn chunk(packets: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(packets).unwrap();
    field(&[0x0a], &field(&[0x92, 0x03], &encoder.finish().unwrap()))
}

/// A file's first packet, and all the others uncompressed.
pub fn parts(file: &[u8]) -> (&[u8], Vec<u8>) {
    fn split(bytes: &[u8], key: usize) -> (&[u8], &[u8]) {
        let digits = bytes[key..]
            .iter()
            .position(|byte| byte & 0x80 == 0)
            .unwrap()
            + 1;
        let length = bytes[key..][..digits]
            .iter()
            .rev()
            .fold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7f));
        bytes[key + digits..].split_at(length)
    }
    let (mut rest, mut packets) = (
        split(file, 1).1,
        flate2::write::ZlibDecoder::new(Vec::new()),
    );
    let (header, mut all) = (&file[..file.len() - rest.len()], Vec::new());
    while !rest.is_empty() {
        let (packet, more) = split(rest, 1);
        packets.write_all(split(packet, 2).0).unwrap();
        all.extend(packets.reset(Vec::new()).unwrap());
        rest = more;
    }
    (header, all)
}

/// As `gzip` would write them.
pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}
