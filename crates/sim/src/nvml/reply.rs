//! Writing an answer, and filling a caller's array on exactly the terms of its function.
//!
//! Whatever room a caller claims is written to, not only the part that the answer needs. So a
//! buffer that is smaller than it claims, or than the function's contract asks, is overrun even by
//! a short answer, where a memory checker sees it. The drop-in library writes only the answer.

use nvml::raw::sys::*;
use serde_json::Value;

use super::answers::Outcome;
use super::call::Call;
use super::layout::Type;
use super::machine::ListQuirk;
use super::rules::{Convention, MOST_UNBOUNDED};
use super::wire::number;

impl Call<'_> {
    /// Writes each part of `answer` where the caller wants it.
    ///
    /// # Safety
    ///
    /// The arguments must keep the function's contract.
    pub(super) unsafe fn reply(&mut self, answer: &Value) -> Outcome {
        let is_handle = matches!(self.form.outputs[..], [only] if only.ty.handle().is_some());
        let named = answer.as_str().filter(|_| is_handle);
        if (named.and_then(|name| self.machine.find(name)))
            .is_some_and(|found| self.machine.root(found).is_lost)
        {
            return Err(NVML_ERROR_GPU_IS_LOST);
        }
        let (mut lists, parts) = (
            Vec::new(),
            self.form.split(answer).or(Err(NVML_ERROR_UNKNOWN))?,
        );
        for (place, part) in self.form.outputs.iter().zip(parts) {
            let bytes = part.map(|part| self.encode(place.ty, part)).transpose()?;
            // SAFETY: the caller's promise.
            unsafe {
                let to = place.address(&mut self.words);
                match (place.ty.target(), bytes) {
                    (Some(item), bytes) => lists.push(List {
                        to: to.cast::<*mut u8>().read_unaligned(),
                        item,
                        bytes: bytes.unwrap_or_default(),
                    }),
                    (None, Some(bytes)) => to.copy_from(bytes.as_ptr(), bytes.len()),
                    (None, None) => to.write_bytes(0, place.ty.size()),
                }
            }
        }
        // SAFETY: the caller's promise.
        unsafe { fill(self, &lists) }
    }
}

struct List {
    to: *mut u8,
    item: &'static Type,
    bytes: Vec<u8>,
}

impl List {
    /// Writes as much of the list as fits into `room` bytes, and zeros after it.
    ///
    /// # Safety
    ///
    /// `to` must be valid for `room` bytes.
    unsafe fn write(&self, room: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            self.to.write_bytes(0, room);
            self.to
                .copy_from(self.bytes.as_ptr(), self.bytes.len().min(room));
        }
    }
}

/// # Safety
///
/// The arguments must keep the function's contract, and `lists` must be its arrays.
unsafe fn fill(call: &mut Call<'_>, lists: &[List]) -> Outcome {
    let (Some(convention), [list, ..]) = (call.form.array, lists) else {
        return Ok(());
    };
    // SAFETY: the caller's promise, here and below.
    let count =
        (call.form.count).map(|place| unsafe { place.address(&mut call.words) }.cast::<u32>());
    let is_told = !matches!(convention, Convention::Unbounded);
    // SAFETY: as above.
    let room = count
        .filter(|_| is_told)
        .map_or(0, |count| unsafe { count.read_unaligned() }) as usize;
    let report = |number: usize| {
        if let Some(to) = count {
            // SAFETY: as above. A count that was passed by value is a copy.
            unsafe { to.write_unaligned(number as u32) };
        }
    };
    let too_small = |needed| {
        report(needed);
        Err(NVML_ERROR_INSUFFICIENT_SIZE)
    };
    let (size, is_null) = (list.item.size(), lists.iter().any(|list| list.to.is_null()));
    let length = list.bytes.len() / size;
    let room = match convention {
        _ if call.machine.pads => room,
        Convention::Text | Convention::CutText => room.min(length + 1),
        Convention::Counted | Convention::Probed | Convention::Truncating => {
            room.min(length.max(1))
        }
        _ => room,
    };

    let (entries, reported) = match convention {
        Convention::Counted if call.protocol.name.contains("RunningProcesses") => {
            // SAFETY: as above.
            let (outcome, count) = unsafe { processes(call, list, room) };
            report(count);
            return outcome;
        }
        Convention::Probed if room == 0 => (0, length),
        Convention::Probed | Convention::Truncating | Convention::Unbounded if is_null => {
            (0, length)
        }
        Convention::Counted | Convention::Probed if length > room || (is_null && length > 0) => {
            return too_small(length);
        }
        Convention::Counted if is_null => (0, 0),
        Convention::Counted | Convention::Probed => (room, length),
        Convention::Unbounded if length > MOST_UNBOUNDED => return Err(NVML_ERROR_UNKNOWN),
        Convention::Unbounded => (length, length),
        Convention::Blob => {
            // Both kinds end with the size of their data, and its first four bytes.
            let needed = size - 4 + number(&list.bytes[size - 8..size - 4]) as usize;
            if is_null || room < needed.max(size) {
                return too_small(needed.max(size));
            }
            // SAFETY: as above.
            unsafe { list.write(room) };
            return Ok(());
        }
        _ if is_null => return Err(NVML_ERROR_INVALID_ARGUMENT),
        Convention::Truncating | Convention::Mask | Convention::CutText if room == 0 => {
            return Err(NVML_ERROR_INVALID_ARGUMENT);
        }
        Convention::Truncating => (room, length.min(room)),
        Convention::Mask => (room, room),
        Convention::States if length > room / size => return too_small(room),
        Convention::States => (room / size, room),
        Convention::Text if length >= room => return too_small(length + 1),
        Convention::Text | Convention::CutText => (room, room),
        Convention::FixedText(size) => (size, size),
    };
    // SAFETY: as above.
    unsafe {
        for list in lists.iter().filter(|_| entries > 0) {
            list.write(entries * list.item.size());
        }
        match convention {
            Convention::CutText | Convention::FixedText(_) => list.to.add(entries - 1).write(0),
            Convention::States => (length..entries).for_each(|index| {
                list.to
                    .cast::<nvmlPstates_t>()
                    .add(index)
                    .write(NVML_PSTATE_UNKNOWN);
            }),
            _ => {}
        }
    }
    report(reported);
    Ok(())
}

/// As `Counted`, with the GPU's quirk. Returns the count to report too.
///
/// # Safety
///
/// The list must be null or hold `room` entries, of 32 bytes with `WideEntries`.
unsafe fn processes(call: &mut Call<'_>, list: &List, room: usize) -> (Outcome, usize) {
    let size = list.item.size();
    let (length, mut stride) = (list.bytes.len() / size, size);
    let mut count = length;
    match &mut call.machine.objects[call.subject].quirk {
        Some(ListQuirk::Outgrows(calls @ 1..)) => {
            *calls -= 1;
            return (Err(NVML_ERROR_INSUFFICIENT_SIZE), room + 1);
        }
        Some(ListQuirk::WideEntries) if size == 24 => stride = 32,
        Some(ListQuirk::Claims(claim)) => count = *claim as usize,
        _ => {}
    }
    if list.to.is_null() || length > room {
        let outcome = (length == 0).then_some(());
        return (outcome.ok_or(NVML_ERROR_INSUFFICIENT_SIZE), count);
    }
    // SAFETY: the caller's promise.
    unsafe {
        list.to.write_bytes(0, room * size);
        for (index, entry) in list.bytes.chunks(size).enumerate() {
            list.to.add(index * stride).copy_from(entry.as_ptr(), size);
        }
    }
    (Ok(()), count)
}
