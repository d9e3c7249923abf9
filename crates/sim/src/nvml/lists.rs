//! The functions that fill a caller's array.
//!
//! Each is `unsafe` to call on the terms that nvml.h sets for it.

#![allow(non_snake_case)]

use std::ffi::{c_uint, c_ulonglong};

use nvml::raw::sys::*;

use super::machine::{Gpu, Outcome, now, out, query, with_gpu};
use super::wire::{Samples, Wire};

/// A way in which drivers have made process lists hard to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ListQuirk {
    /// For this many calls, the list is one entry longer than the caller has room for.
    Outgrows(u32),
    /// Entries are 32 bytes wide where the header says 24, as on early R535 drivers.
    WideEntries,
    /// The count is this number, whatever was written.
    Claims(u32),
}

macro_rules! processes {
    ($($v1:ident $v2:ident $v3:ident;)*) => {$(
        processes!($v1, $v1, nvmlProcessInfo_v1_t);
        processes!($v2, $v1, nvmlProcessInfo_v2_t);
        processes!($v3, $v1, nvmlProcessInfo_t);
    )*};
    ($name:ident, $query:ident, $entry:ty) => {
        pub(super) unsafe extern "C" fn $name(
            device: nvmlDevice_t,
            count: *mut c_uint,
            to: *mut $entry,
        ) -> nvmlReturn_t {
            // SAFETY: the caller keeps the function's contract.
            with_gpu(device, stringify!($name), |gpu| unsafe {
                let size = size_of::<$entry>();
                reply_processes(gpu, stringify!($query), out(count)?, to.cast(), size)
            })
        }
    };
}

// The versions of a function share the answer that is stored under the first one's name.
processes! {
    nvmlDeviceGetComputeRunningProcesses
        nvmlDeviceGetComputeRunningProcesses_v2 nvmlDeviceGetComputeRunningProcesses_v3;
    nvmlDeviceGetGraphicsRunningProcesses
        nvmlDeviceGetGraphicsRunningProcesses_v2 nvmlDeviceGetGraphicsRunningProcesses_v3;
}

/// # Safety
///
/// `to` must be null or hold `count` entries of `size` bytes, or of 32 with `WideEntries`.
unsafe fn reply_processes(
    gpu: &mut Gpu,
    query: &str,
    count: &mut c_uint,
    to: *mut u8,
    size: usize,
) -> Outcome {
    let processes: Vec<nvmlProcessInfo_v2_t> = gpu.answers.get(query)?;
    let room = std::mem::replace(count, processes.len() as c_uint);
    let mut stride = size;
    match &mut gpu.quirk {
        Some(ListQuirk::Outgrows(calls @ 1..)) => {
            *calls -= 1;
            *count = room.saturating_add(1);
            return Err(NVML_ERROR_INSUFFICIENT_SIZE);
        }
        Some(ListQuirk::WideEntries) if size == 24 => stride = 32,
        Some(ListQuirk::Claims(claim)) => *count = *claim,
        _ => {}
    }
    if processes.len() > room as usize || (to.is_null() && !processes.is_empty()) {
        return Err(NVML_ERROR_INSUFFICIENT_SIZE);
    }
    for (index, process) in processes.iter().enumerate() {
        // SAFETY: the caller's promise. The older entry is a prefix of the newer.
        unsafe {
            let entry = to.add(index * stride);
            entry.cast::<c_uint>().write(process.pid);
            entry.add(8).cast::<u64>().write(process.usedGpuMemory);
            if size > 16 {
                let ids = [process.gpuInstanceId, process.computeInstanceId];
                entry.add(16).cast::<[c_uint; 2]>().write(ids);
            }
        }
    }
    Ok(())
}

pub(super) unsafe extern "C" fn nvmlDeviceGetSamples(
    device: nvmlDevice_t,
    sampling: nvmlSamplingType_t,
    since: c_ulonglong,
    value_type: *mut nvmlValueType_t,
    count: *mut c_uint,
    to: *mut nvmlSample_t,
) -> nvmlReturn_t {
    let function = "nvmlDeviceGetSamples";
    with_gpu(device, function, |gpu| {
        // SAFETY: the caller keeps the function's contract.
        let (value_type, count) = unsafe { (out(value_type)?, out(count)?) };
        let recorded: Samples = gpu.answers.get(&query(function, &[sampling.encode()]))?;
        *value_type = recorded.value_type;
        let mut samples = replay(&recorded, gpu.born);
        if !to.is_null() {
            samples.retain(|sample| sample.timeStamp > since);
            match (*count, samples.len()) {
                (0, _) => return Err(NVML_ERROR_INVALID_ARGUMENT),
                (_, 0) => return Err(NVML_ERROR_NOT_FOUND),
                // As the driver does, it gives the oldest that fit and reports success.
                (room, _) => samples.truncate(room as usize),
            }
            // SAFETY: the caller has room for `count` samples.
            unsafe { to.copy_from(samples.as_ptr(), samples.len()) };
        }
        *count = samples.len() as c_uint;
        Ok(())
    })
}

/// Plays the recorded buffer in a loop, so that it never runs dry and no timestamp ever moves.
fn replay(recorded: &Samples, born: u64) -> Vec<nvmlSample_t> {
    let oldest = recorded.ages.iter().copied().max().unwrap_or(0);
    let gap = oldest / recorded.ages.len().max(1) as u64;
    let (period, now) = (oldest.saturating_add(gap).max(1), now());
    let sample = |(&age, &bits): (&u64, &u64)| nvmlSample_t {
        timeStamp: now.saturating_sub(now.saturating_sub(born).saturating_add(age) % period),
        sampleValue: nvmlValue_t { ullVal: bits },
    };
    let mut samples: Vec<_> = recorded
        .ages
        .iter()
        .zip(&recorded.bits)
        .map(sample)
        .collect();
    samples.sort_by_key(|sample| sample.timeStamp);
    samples
}
