//! Decoding a buffer of activity records, against a C-style loop that reads the same fields.
//!
//! It needs a real libcupti, and with releases up to 13.1 no GPU.

use std::ffi::CString;
use std::hint::black_box;
use std::ptr::null_mut;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use cupti::Cupti;
use cupti::activity::Record;
use cupti::raw::sys::*;
use cupti::raw::{self, Decoder};
use nvkit_tests::bench::{interleave, pin};
use nvkit_tests::buffers::Buffer;
use nvkit_tests::fields;

const ROUNDS: usize = 501;
/// The size of a session's buffers.
const BYTES: usize = 1 << 20;

fn main() -> Result<()> {
    let cupti = Cupti::load()?;
    let (version, mut decoder) = (cupti.api_version()?, Decoder::new(&cupti)?);
    let next = raw::api(&cupti)
        .cuptiActivityGetNextRecord
        .context("this is not CUPTI")?;
    // As long as a framework's, and as many as a model has.
    let names = Vec::from_iter((0..64).map(|n| CString::new(format!("_Z{n:0200}")).unwrap()));
    pin(0);
    println!("CUPTI {version}: median ns a record, over {ROUNDS} interleaved rounds");
    println!(
        "{:32} {:>6} {:>6} {:>6} {:>7}",
        "records", "C", "nvkit", "ratio", "C / C"
    );
    for (label, calls) in [
        ("kernels and copies", 0),
        ("with a call for each", 1),
        ("with 20 calls for each", 20),
    ] {
        let (buffer, count) = fill(version, &names, calls);
        // Decoding overwrites the pointers, so each run has a copy of its own.
        let timed = |read: &mut dyn FnMut(&mut [u8]) -> u64| {
            let mut copy = buffer.clone();
            let start = Instant::now();
            let sum = black_box(read(black_box(copy.bytes())));
            (start.elapsed().as_nanos() as f64 / count as f64, sum)
        };
        // SAFETY: the buffer has this release's records, and their names are alive.
        let c = || timed(&mut |bytes| unsafe { c_style(next, bytes) });
        // SAFETY: as above.
        let mut ours = || timed(&mut |bytes| unsafe { nvkit(&mut decoder, bytes) });
        ensure!(c().1 == ours().1, "the two read different values");
        let [c, again, ours] = interleave(ROUNDS, [&mut || c().0, &mut || c().0, &mut || ours().0]);
        println!(
            "{label:32} {c:6.2} {ours:6.2} {:6.2} {:7.2}",
            ours / c,
            again / c
        );
    }
    Ok(())
}

/// A full buffer, and how many records it has. One piece of work in eight is a copy.
fn fill(version: u32, names: &[CString], calls: usize) -> (Buffer, usize) {
    let (mut buffer, mut count) = (Buffer::default(), 0);
    for n in 1_u32.. {
        if buffer.bytes().len() > BYTES - 2048 {
            break;
        }
        let (start, end) = (u64::from(n) * 1000, u64::from(n) * 1000 + 700);
        let name = names[n as usize * 7 % names.len()]
            .as_ptr()
            .expose_provenance();
        if n % 8 == 0 {
            let fields = fields!(CUpti_ActivityMemcpy7 {
                start: start,
                end: end,
                correlationId: n,
                streamId: 7_u32,
                bytes: end
            });
            buffer.push(CUPTI_ACTIVITY_KIND_MEMCPY, version, fields);
        } else {
            let fields = fields!(CUpti_ActivityKernel13 {
                start: start,
                end: end,
                correlationId: n,
                streamId: 7_u32,
                name: name,
                gridX: n,
                gridY: 2_u32,
                gridZ: 1_u32,
                blockX: 256_u32,
                blockY: 1_u32,
                blockZ: 1_u32,
            });
            buffer.push(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, version, fields);
        }
        for _ in 0..calls {
            let fields = fields!(CUpti_ActivityAPI {
                start: start,
                end: end,
                correlationId: n,
                threadId: 9_u32
            });
            buffer.push(CUPTI_ACTIVITY_KIND_RUNTIME, version, fields);
        }
        count += 1 + calls;
    }
    (buffer, count)
}

type Next = unsafe extern "C" fn(*mut u8, usize, *mut *mut CUpti_Activity) -> CUptiResult;

/// # Safety
///
/// `bytes` must be records of the library that `next` is from.
#[inline(never)]
unsafe fn c_style(next: Next, bytes: &mut [u8]) -> u64 {
    let (mut sum, mut record) = (0, null_mut());
    // SAFETY: the caller's promise. Every release has the fields that are read.
    unsafe {
        while next(bytes.as_mut_ptr(), bytes.len(), &mut record) == CUPTI_SUCCESS {
            sum += match (*record).kind {
                CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => {
                    let it = record.cast::<CUpti_ActivityKernel13>();
                    let grid = (*it).gridX + (*it).gridY + (*it).gridZ;
                    let block = (*it).blockX + (*it).blockY + (*it).blockZ;
                    let ids = (*it).correlationId + (*it).streamId + (grid + block) as u32;
                    (*it).end - (*it).start + u64::from(ids) + *(*it).name as u64
                }
                CUPTI_ACTIVITY_KIND_MEMCPY => {
                    let it = record.cast::<CUpti_ActivityMemcpy7>();
                    let ids = (*it).correlationId + (*it).streamId;
                    (*it).end - (*it).start + u64::from(ids) + (*it).bytes
                }
                CUPTI_ACTIVITY_KIND_RUNTIME => {
                    let it = record.cast::<CUpti_ActivityAPI>();
                    (*it).end - (*it).start + u64::from((*it).correlationId + (*it).threadId)
                }
                _ => 0,
            };
        }
    }
    sum
}

/// # Safety
///
/// As for [`Decoder::decode`].
#[inline(never)]
unsafe fn nvkit(decoder: &mut Decoder, bytes: &mut [u8]) -> u64 {
    let time = |span: Option<cupti::Span>| span.map_or(0, |span| span.end.0 - span.start.0);
    let mut sum = 0;
    // SAFETY: the caller's promise.
    for record in unsafe { decoder.decode(bytes) } {
        sum += match record {
            Record::Kernel(it) => {
                let (grid, block) = (it.grid(), it.block());
                let sides = grid.x + grid.y + grid.z + block.x + block.y + block.z;
                let ids = it.correlation_id() + it.stream_id() + sides;
                time(it.span()) + u64::from(ids) + it.name().bytes().next().map_or(0, u64::from)
            }
            Record::Memcpy(it) => {
                time(it.span()) + u64::from(it.correlation_id() + it.stream_id()) + it.bytes()
            }
            Record::Call(it) => time(it.span()) + u64::from(it.correlation_id() + it.thread_id()),
            _ => 0,
        };
    }
    sum
}
