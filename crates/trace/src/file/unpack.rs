//! The bytes of a file that may be compressed.

use std::io::{self, BufReader, Chain, Cursor, Read};

use flate2::bufread::MultiGzDecoder;

use crate::error::invalid;

const GZIP: &[u8] = b"\x1f\x8b";

/// How the files of other compressors begin.
const COMPRESSORS: [(&[u8], &str); 4] = [
    (b"\x28\xb5\x2f\xfd", "zstd"),
    (b"\xfd7zX", "xz"),
    (b"BZh", "bzip2"),
    (b"PK\x03\x04", "zip"),
];

/// The first bytes have been looked at, and are put back.
pub(super) type Rewound<R> = Chain<Cursor<Vec<u8>>, R>;

/// Returns up to `count` first bytes too.
pub(super) fn peek<R: Read>(mut input: R, count: u64) -> io::Result<(Vec<u8>, Rewound<R>)> {
    let mut start = Vec::new();
    input.by_ref().take(count).read_to_end(&mut start)?;
    Ok((start.clone(), Cursor::new(start).chain(input)))
}

pub(super) enum Unpacked<R> {
    Plain(Rewound<R>),
    Gzip(Box<MultiGzDecoder<BufReader<Rewound<R>>>>),
}

impl<R: Read> Unpacked<R> {
    pub(super) fn new(input: R) -> io::Result<Self> {
        let (start, input) = peek(input, 4)?;
        if let Some((_, name)) = COMPRESSORS.iter().find(|it| start.starts_with(it.0)) {
            return Err(invalid(format!(
                "it is compressed with {name}; unpack it first"
            )));
        }
        Ok(match start.starts_with(GZIP) {
            true => Self::Gzip(MultiGzDecoder::new(BufReader::new(input)).into()),
            false => Self::Plain(input),
        })
    }
}

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(source) => source.read(buffer),
            Self::Gzip(source) => source.read(buffer),
        }
    }
}
