//! Compressing and writing packets, on a thread of their own.

use std::fs::File;
use std::io::{self, Write};
use std::mem;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use nvkit_core::time::Progress;
use prost::Message;

use super::format::{MOST_INFLATION, PACKET_KEY};
use super::schema::TracePacket;

const CHUNK: usize = 256 << 10;

/// Few, since the end of a trace waits for them.
const QUEUED_CHUNKS: usize = 16;

/// Level 2 is a third smaller than level 1, and higher ones gain little for their time.
const LEVEL: Compression = Compression::new(2);

pub(super) struct ChunkWriter {
    chunk: Vec<u8>,
    queue: SyncSender<Vec<u8>>,
    /// It ends early if a write fails.
    thread: JoinHandle<io::Result<()>>,
}

impl ChunkWriter {
    /// It adds to `file`. Each chunk that is written advances `progress`.
    pub(super) fn start(
        file: Arc<File>,
        header: TracePacket,
        progress: Arc<Progress>,
    ) -> io::Result<Self> {
        let (queue, chunks) = sync_channel(QUEUED_CHUNKS);
        let thread = thread::Builder::new().name("nvkit-write".into());
        let thread = thread.spawn(move || write(&file, &header, &chunks, &progress))?;
        Ok(Self {
            chunk: Vec::new(),
            queue,
            thread,
        })
    }

    pub(super) fn push(&mut self, packet: &TracePacket) {
        append(&mut self.chunk, packet);
        if self.chunk.len() >= CHUNK {
            self.flush();
        }
    }

    pub(super) fn flush(&mut self) {
        if !self.chunk.is_empty() {
            // `finish` reports a failure.
            let _ = self.queue.send(mem::replace(
                &mut self.chunk,
                Vec::with_capacity(CHUNK + 1024),
            ));
        }
    }

    pub(super) fn has_failed(&self) -> bool {
        self.thread.is_finished()
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        self.flush();
        drop(self.queue);
        self.thread
            .join()
            .unwrap_or_else(|_| Err(io::Error::other("the writer panicked")))
    }
}

fn append(bytes: &mut Vec<u8>, packet: &TracePacket) {
    bytes.push(PACKET_KEY);
    packet
        .encode_length_delimited(bytes)
        .expect("a vector has room for any packet");
}

fn write(
    mut file: &File,
    header: &TracePacket,
    chunks: &Receiver<Vec<u8>>,
    progress: &Progress,
) -> io::Result<()> {
    let (mut bytes, mut length) = (Vec::new(), file.metadata()?.len());
    let mut put = |packet: &TracePacket| {
        bytes.clear();
        append(&mut bytes, packet);
        // Perfetto complains of half a packet.
        file.write_all(&bytes)
            .inspect_err(|_| drop(file.set_len(length)))?;
        length += bytes.len() as u64;
        progress.advance();
        Ok(())
    };
    put(header)?;
    let mut encoder = ZlibEncoder::new(Vec::new(), LEVEL);
    chunks.iter().try_for_each(|chunk| {
        encoder.write_all(&chunk)?;
        let compressed_packets = encoder.reset(Vec::new())?;
        let short = chunk
            .len()
            .div_ceil(MOST_INFLATION)
            .saturating_sub(compressed_packets.len());
        put(&TracePacket {
            compressed_packets,
            padding: vec![0; short],
            ..Default::default()
        })
    })
}
