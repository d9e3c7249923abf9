//! Calling any function from its protocol alone.

use nvml::raw::sys::*;
use serde_json::Value;

use super::{Recorder, outcome};
use crate::nvml::abi::invoke;
use crate::nvml::answers::Outcome;
use crate::nvml::layout::{Type, Word};
use crate::nvml::protocol::{Form, PROTOCOLS};
use crate::nvml::rules::Convention;
use crate::nvml::wire::{self, Writer};

/// The entries that a list has room for, and the most that it is given on request.
const ROOM: u32 = 4096;
const MOST_ROOM: u32 = 1 << 20;

/// Zeroed memory, with room to spare for a driver whose structs are longer than the header's.
struct Buffer(Vec<u64>);

impl Buffer {
    fn new(bytes: usize) -> Self {
        Self(vec![0; bytes / 4 + 512])
    }

    fn address(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }
}

impl Recorder<'_> {
    /// The answer of the function of this `number`, which must be a query.
    pub(super) fn invoke(
        &mut self,
        object: usize,
        number: usize,
        form: &Form,
        inputs: &[Value],
    ) -> Outcome<Value> {
        let mut attempt = |room| self.attempt(object, number, form, inputs, room);
        let first = match form.array {
            // Some of these want exactly the count that they gave.
            Some(Convention::Probed) => 0,
            Some(Convention::Mask) => 128,
            _ => ROOM,
        };
        match attempt(first) {
            (Ok(_) | Err(NVML_ERROR_INSUFFICIENT_SIZE), needed @ ..=MOST_ROOM)
                if needed > first =>
            {
                attempt(needed).0
            }
            (answer, _) => answer,
        }
    }

    /// Returns the count that the function left too.
    fn attempt(
        &mut self,
        object: usize,
        number: usize,
        form: &Form,
        inputs: &[Value],
        room: u32,
    ) -> (Outcome<Value>, u32) {
        let protocol = &PROTOCOLS[number];
        assert!(protocol.is_recorded(), "{} is no query", protocol.name);
        // Every pointer gets a buffer. One that is no array is large enough for any version.
        let size = |(_, ty): &(_, &Type)| ty.target().map_or(0, |to| 2 * to.size());
        let mut buffers: Vec<_> = protocol
            .parameters
            .iter()
            .map(|each| Buffer::new(size(each)))
            .collect();
        let is_pointer = |index: usize| protocol.parameters[index].1.target().is_some();
        let mut words: Vec<_> = (buffers.iter_mut().enumerate())
            .map(|(index, buffer)| {
                if is_pointer(index) {
                    buffer.address()
                } else {
                    ROOM.to_word()
                }
            })
            .collect();
        if protocol.subject.is_some() {
            words[0] = self.handles[object];
        }
        let items = form.outputs.iter().map(|place| place.ty.target());
        let mut arrays: Vec<_> = items
            .map(|item| item.map(|item| Buffer::new(item.size() * room as usize)))
            .collect();

        // SAFETY: each place is within its buffer, each array has the room that its count claims,
        // and the handles are live. The function is a query, so it changes nothing.
        unsafe {
            for &(argument, version) in &form.versions {
                words[argument].cast::<u32>().write(version);
            }
            for (place, input) in form.inputs.iter().zip(inputs) {
                let find =
                    |name: &str| Some(self.handles[self.machine.find(name)?].expose_provenance());
                let writer = Writer {
                    find: &find,
                    is_strict: true,
                };
                let Ok(bytes) = writer.to_bytes(place.ty, input) else {
                    return (Err(NVML_ERROR_INVALID_ARGUMENT), 0);
                };
                place
                    .address(&mut words)
                    .copy_from(bytes.as_ptr(), bytes.len());
            }
            for (place, array) in form.outputs.iter().zip(&mut arrays) {
                if let Some(array) = array {
                    let address = if room == 0 {
                        std::ptr::null_mut()
                    } else {
                        array.address()
                    };
                    place.address(&mut words).cast::<*mut u8>().write(address);
                }
            }
            form.since
                .inspect(|place| place.address(&mut words).cast::<u64>().write(0));
            let told = match form.array {
                Some(Convention::States) => NVML_MAX_GPU_PERF_PSTATES * 4,
                _ => room,
            };
            form.count
                .inspect(|place| place.address(&mut words).cast::<u32>().write(told));

            let status =
                invoke(self.api, number, &words).map_or(NVML_ERROR_NOT_SUPPORTED, Word::from_word);
            let count = form
                .count
                .map_or(room, |place| place.address(&mut words).cast::<u32>().read());
            let mut name = |kind, handle| self.name(object, inputs, kind, handle);
            let parts = form.outputs.iter().zip(&mut arrays).map(|(place, array)| {
                match (place.ty.target(), array, form.array) {
                    (Some(item), Some(array), Some(convention)) => read_array(
                        convention,
                        item,
                        array.address(),
                        count.min(room),
                        room,
                        &mut name,
                    ),
                    _ => wire::read(place.ty, place.address(&mut words), &mut name),
                }
            });
            (outcome(status).map(|()| form.join(parts.collect())), count)
        }
    }
}

/// # Safety
///
/// `from` must point to `room` items, and `count` must be no more.
unsafe fn read_array(
    convention: Convention,
    item: &'static Type,
    from: *const u8,
    count: u32,
    room: u32,
    name: wire::Namer<'_>,
) -> Value {
    // SAFETY: the caller's promise.
    unsafe {
        let mut entry = |index: u32| wire::read(item, from.add(index as usize * item.size()), name);
        match convention {
            Convention::Text | Convention::CutText | Convention::FixedText(_) => wire::text(
                wire::until_nul(std::slice::from_raw_parts(from, room as usize)),
            ),
            Convention::Blob => entry(0),
            Convention::States => {
                let states = (0..NVML_MAX_GPU_PERF_PSTATES).map(entry);
                states
                    .take_while(|state| *state != NVML_PSTATE_UNKNOWN.0)
                    .collect()
            }
            Convention::Mask => wire::read(&Type::Array(item, room as usize), from, name),
            _ => (0..count).map(entry).collect(),
        }
    }
}
