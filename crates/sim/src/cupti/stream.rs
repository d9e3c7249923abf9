//! The scripted CUDA program's streams, and the work that it puts on them.

use std::ffi::CStr;
use std::mem::offset_of;
use std::ptr::{self, null_mut};
use std::time::Duration;

use cupti::DriverCallback;
use cupti::raw::sys::*;

use super::queue::{DEFAULT_STREAM, End};
use super::work::put;
use super::writer::Writer;
use super::{Call, CuptiSim};

/// Where the records of kernels, copies and sets have their start, which their end follows.
const TIMES: usize = offset_of!(CUpti_ActivityKernel13, start);
const _: () = assert!(
    TIMES == offset_of!(CUpti_ActivityMemcpy7, start)
        && TIMES == offset_of!(CUpti_ActivityMemset5, start)
);

/// A CUDA stream, from [`CuptiSim::stream`].
///
/// Its work runs in order: each piece starts when it is launched, or when the piece before it has
/// ended. Streams run side by side. No method waits, so a record's times can lie in the future.
///
/// Each launch returns its correlation id, which its callbacks and its records have too.
///
/// ```
/// use cupti::activity::{Kind, Options, Record};
/// use std::time::Duration;
///
/// let sim = nvkit_sim::CuptiSim::new()?;
/// let (sender, kernels) = std::sync::mpsc::channel();
/// let session = sim.load().trace(&Options::new().enable(Kind::Kernel), move |batch| {
///     for record in batch {
///         if let Record::Kernel(it) = record {
///             sender.send((it.correlation_id(), it.span().unwrap())).unwrap();
///         }
///     }
/// })?;
///
/// let stream = sim.stream();
/// stream.launch(c"attention", Duration::from_secs(60));
/// let id = stream.launch(c"softmax", Duration::from_micros(40));
/// session.stop()?;
///
/// let (attention, softmax) = (kernels.recv()?, kernels.recv()?);
/// assert_eq!((softmax.0, softmax.1.start), (id, attention.1.end));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct SimStream {
    sim: CuptiSim,
    id: u32,
}

impl CuptiSim {
    /// Creates a stream.
    pub fn stream(&self) -> SimStream {
        let library = &mut *self.state.lock();
        library.latest_stream += 1;
        let (sim, id) = (self.clone(), library.latest_stream);
        SimStream { sim, id }
    }

    /// The stream that the program has from its start, whose id is 7.
    pub fn default_stream(&self) -> SimStream {
        let (sim, id) = (self.clone(), DEFAULT_STREAM);
        SimStream { sim, id }
    }

    /// [Launches](SimStream::launch) a kernel on the default stream. With `None` its record has no
    /// times, as that of a kernel that had not ended, and it holds up no other.
    pub fn launch(&self, kernel: &CStr, duration: Option<Duration>) {
        let stream = self.default_stream();
        stream.launch_with(kernel, |record| match duration {
            Some(duration) => _ = stream.enqueue(record, after(duration)),
            None => _ = self.emit_known(record, []),
        });
    }
}

impl SimStream {
    /// The number that its records have as their `stream_id`.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Launches one thread of a kernel that runs for `duration`, with `cuLaunchKernel`.
    pub fn launch(&self, kernel: &CStr, duration: Duration) -> u32 {
        self.launch_with(kernel, |record| _ = self.enqueue(record, after(duration)))
    }

    /// As [`launch`](Self::launch), for a kernel that runs until the returned function is called.
    /// Until then, only a forced flush gives an exclusive session the buffers that have this kernel
    /// or the stream's later work. As in CUPTI, that holds for all later buffers too, or with
    /// `Attribute::PER_THREAD_BUFFERS`, for those of the threads that launched such work.
    pub fn start_kernel(&self, kernel: &CStr) -> impl FnOnce() + Send + use<> {
        let (stream, mut number) = (self.clone(), 0);
        self.launch_with(kernel, |record| number = self.enqueue(record, End::Open));
        move || Writer::with(&stream.sim.state, |_| stream.end(number))
    }

    /// Copies from pinned memory to the GPU in `duration`, with `cuMemcpyHtoDAsync`.
    pub fn copy_to_device(&self, bytes: usize, duration: Duration) -> u32 {
        let parameters = cuMemcpyHtoDAsync_v2_params {
            ByteCount: bytes,
            hStream: self.handle(),
            ..Default::default()
        };
        // SAFETY: they are the function's, and outlive the call.
        let call =
            unsafe { Call::new(DriverCallback::cuMemcpyHtoDAsync_v2).parameters(&parameters) };
        self.copy(&call, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, bytes, duration)
    }

    /// Copies from the GPU to pinned memory in `duration`, with `cuMemcpyDtoHAsync`.
    pub fn copy_to_host(&self, bytes: usize, duration: Duration) -> u32 {
        let parameters = cuMemcpyDtoHAsync_v2_params {
            ByteCount: bytes,
            hStream: self.handle(),
            ..Default::default()
        };
        // SAFETY: they are the function's, and outlive the call.
        let call =
            unsafe { Call::new(DriverCallback::cuMemcpyDtoHAsync_v2).parameters(&parameters) };
        self.copy(&call, CUPTI_ACTIVITY_MEMCPY_KIND_DTOH, bytes, duration)
    }

    /// Zeroes the GPU's memory in `duration`, with `cuMemsetD8Async`.
    pub fn zero(&self, bytes: usize, duration: Duration) -> u32 {
        let parameters = cuMemsetD8Async_params {
            N: bytes,
            hStream: self.handle(),
            ..Default::default()
        };
        // SAFETY: they are the function's, and outlive the call.
        let call = unsafe { Call::new(DriverCallback::cuMemsetD8Async).parameters(&parameters) };
        self.sim.make_call(&call, |correlation| {
            let mut record = vec![0; size_of::<CUpti_ActivityMemset5>()];
            put!(
                record,
                CUpti_ActivityMemset5 {
                    kind: CUPTI_ACTIVITY_KIND_MEMSET.0,
                    bytes: bytes as u64,
                    contextId: 1_u32,
                    streamId: self.id,
                    correlationId: correlation,
                    memoryKind: CUPTI_ACTIVITY_MEMORY_KIND_DEVICE.0 as u16,
                }
            );
            self.enqueue(record, after(duration));
        })
    }

    /// Runs a kernel of a graph. `node` has the graph's id in its upper half.
    pub(super) fn run_node(&self, kernel: &CStr, duration: Duration, correlation: u32, node: u64) {
        self.enqueue(self.kernel(kernel, correlation, node), after(duration));
    }

    /// The default stream's is null.
    pub(super) fn handle(&self) -> CUstream {
        match self.id {
            DEFAULT_STREAM => null_mut(),
            id => ptr::without_provenance_mut(CuptiSim::STREAM + id as usize),
        }
    }

    fn launch_with(&self, kernel: &CStr, run: impl FnOnce(Vec<u8>)) -> u32 {
        let parameters = cuLaunchKernel_params {
            gridDimX: 1,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: 1,
            blockDimY: 1,
            blockDimZ: 1,
            hStream: self.handle(),
            ..Default::default()
        };
        let call = Call::new(DriverCallback::cuLaunchKernel).symbol(kernel);
        // SAFETY: they are the function's, and outlive the call.
        let call = unsafe { call.parameters(&parameters) };
        (self.sim).make_call(&call, |correlation| {
            run(self.kernel(kernel, correlation, 0))
        })
    }

    /// A kernel's record, with no times.
    fn kernel(&self, name: &CStr, correlation: u32, node: u64) -> Vec<u8> {
        let name = self.sim.state.lock().intern_c(name.into());
        let mut record = vec![0; size_of::<CUpti_ActivityKernel13>()];
        put!(
            record,
            CUpti_ActivityKernel13 {
                kind: CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL.0,
                contextId: 1_u32,
                streamId: self.id,
                correlationId: correlation,
                graphId: (node >> 32) as u32,
                graphNodeId: node,
                gridX: 1_u32,
                gridY: 1_u32,
                gridZ: 1_u32,
                blockX: 1_u32,
                blockY: 1_u32,
                blockZ: 1_u32,
                name: name.expose_provenance(),
            }
        );
        record
    }

    fn copy(
        &self,
        call: &Call,
        direction: CUpti_ActivityMemcpyKind,
        bytes: usize,
        duration: Duration,
    ) -> u32 {
        let (host, device) = (
            CUPTI_ACTIVITY_MEMORY_KIND_PINNED,
            CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
        );
        let (source, destination) = match direction {
            CUPTI_ACTIVITY_MEMCPY_KIND_HTOD => (host, device),
            _ => (device, host),
        };
        self.sim.make_call(call, |correlation| {
            let mut record = vec![0; size_of::<CUpti_ActivityMemcpy7>()];
            put!(
                record,
                CUpti_ActivityMemcpy7 {
                    kind: CUPTI_ACTIVITY_KIND_MEMCPY.0,
                    copyKind: direction.0 as u8,
                    srcKind: source.0 as u8,
                    dstKind: destination.0 as u8,
                    bytes: bytes as u64,
                    contextId: 1_u32,
                    streamId: self.id,
                    correlationId: correlation,
                }
            );
            self.enqueue(record, after(duration));
        })
    }

    /// Writes the record, with its times unless it has to wait. Returns its number in the queue.
    fn enqueue(&self, mut record: Vec<u8>, end: End) -> u64 {
        let state = &self.sim.state;
        Writer::with(state, |_| {
            let mut library = state.lock();
            let now = library.now();
            let number = library.queues.add(self.id, now, end);
            let timed = library.queues.next(self.id);
            drop(library);
            if let Some((_, start, end)) = timed {
                record[TIMES..][..16]
                    .copy_from_slice([start, end].map(u64::to_ne_bytes).as_flattened());
            }
            let address = self.sim.emit_known(record, []).filter(|_| timed.is_none());
            (state.lock().running).extend(address.map(|address| (number, address)));
            number
        })
    }

    /// Ends a kernel, and gives it and the work that has waited for it their times.
    fn end(&self, number: u64) {
        let library = &mut *self.sim.state.lock();
        let now = library.now();
        library.queues.end(self.id, number, now);
        while let Some((number, start, end)) = library.queues.next(self.id) {
            if let Some(address) = library.running.remove(&number) {
                let times = ptr::with_exposed_provenance_mut::<[u64; 2]>(address + TIMES);
                // SAFETY: its buffer is still ours, and every release's record has these two.
                unsafe { times.write_unaligned([start, end]) };
            }
        }
    }
}

fn after(duration: Duration) -> End {
    End::After(duration.as_nanos().try_into().unwrap_or(u64::MAX))
}
