//! Taking PC samples from CUPTI, for a read and wherever its header requires it.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use cupti_sys::*;
use parking_lot::Mutex;

use super::Instruction;
use super::pc_buffer::PcBuffer;
use super::pc_samples::{PcSamples, Reasons, Tally};
use super::values::FunctionNames;
use crate::ResourceCallback::{ModuleLoaded, ModuleUnloadStarting};
use crate::callback::dispatch::internal::Listener;
use crate::ffi::fork;
use crate::ffi::shape::request;
use crate::library::generation::Generation;
use crate::{
    CallbackId, Context, Cupti, DriverCallback, Error, Event, LiveContext, Result, Site, Status,
};

/// For how long a callback waits for its turn. Whoever has that may be waiting for its thread.
const TURN_TIMEOUT: Duration = Duration::from_secs(1);

/// The runtime's launches go through these too.
const LAUNCHES: [DriverCallback; 12] = {
    use DriverCallback as It;
    [
        It::cuLaunchKernel,
        It::cuLaunchKernel_ptsz,
        It::cuLaunchKernelEx,
        It::cuLaunchKernelEx_ptsz,
        It::cuLaunchCooperativeKernel,
        It::cuLaunchCooperativeKernel_ptsz,
        It::cuLaunchCooperativeKernelMultiDevice,
        It::cuLaunch,
        It::cuLaunchGrid,
        It::cuLaunchGridAsync,
        It::cuGraphLaunch,
        It::cuGraphLaunch_ptsz,
    ]
};

/// A callback can outlive the sampler, so this keeps neither its context nor its claim.
pub(super) struct PcCollector {
    cupti: Cupti,
    generation: Arc<Generation>,
    context: Context,
    /// The generation's count when sampling was enabled.
    disturbances: usize,
    /// It is locked only during a turn, so finding it locked means that a call led back here.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// It is there while sampling is enabled, and so while the context is live.
    buffer: Option<PcBuffer>,
    tally: Tally,
    names: FunctionNames,
    /// What went wrong in a callback, for the next read to return.
    failure: Option<Error>,
}

impl PcCollector {
    pub(super) fn new(context: &LiveContext) -> Self {
        let generation = context.cupti().generation();
        Self {
            cupti: context.cupti().clone(),
            disturbances: generation.sampling_disturbances.load(Relaxed),
            generation,
            context: context.handle(),
            state: Mutex::default(),
        }
    }

    /// Call it once sampling is enabled.
    pub(super) fn open(&self, buffer: PcBuffer) {
        let _ = self.with_state(|state| Ok(state.buffer.replace(buffer)));
    }

    /// Call it before sampling is disabled.
    pub(super) fn close(&self) {
        let _ = self.with_state(|state| Ok(state.buffer.take()));
    }

    pub(super) fn collect(&self, is_running: bool) -> Result<()> {
        self.with_state(|state| self.drain(state, is_running))
    }

    /// All that has been collected since the last time, or first what went wrong in a callback.
    pub(super) fn take(&self, reasons: &Reasons) -> Result<PcSamples> {
        self.with_state(|state| match state.failure.take() {
            Some(failure) => Err(failure),
            None => Ok(mem::take(&mut state.tally).finish(reasons)),
        })
    }

    /// Collects wherever an address is about to mean another launch, or another instruction.
    pub(super) fn listener(self: &Arc<Self>, is_serialized: bool) -> Listener {
        let mut callbacks = Vec::from([ModuleUnloadStarting, ModuleLoaded].map(CallbackId::from));
        if is_serialized {
            callbacks.extend(LAUNCHES.map(CallbackId::from));
        }
        let (collector, has_unloaded) = (self.clone(), AtomicBool::new(false));
        let handler = move |event: Event<'_>| {
            let own = Some(collector.context);
            let is_due = match event {
                Event::Api(call) => call.site() == Site::Exit && call.context() == own,
                Event::Resource(it) if it.context() != own => false,
                // Again at the next load, for the samples that CUPTI had yet to decode.
                Event::Resource(it) if it.id() == ModuleLoaded => has_unloaded.swap(false, Relaxed),
                _ => {
                    has_unloaded.store(true, Relaxed);
                    true
                }
            };
            if is_due {
                collector.collect_in_callback(matches!(event, Event::Api(_)));
            }
        };
        Listener {
            callbacks,
            handler: Box::new(handler),
            needs_plain: is_serialized,
        }
    }

    fn collect_in_callback(&self, is_after_kernel: bool) {
        if !fork::is_child()
            && let Some(_turn) = self.cupti.state().turn.try_lock_for(TURN_TIMEOUT)
            && let Some(mut state) = self.state.try_lock()
        {
            let before = state.tally.totals.total;
            let failure = self.drain(&mut state, true).err().or_else(|| {
                let is_disturbed =
                    self.generation.sampling_disturbances.load(Relaxed) != self.disturbances;
                let is_unsampled = is_after_kernel && state.tally.totals.total == before;
                (is_disturbed && is_unsampled).then_some(Error::SamplingEnded)
            });
            state.failure = state.failure.take().or(failure);
        }
    }

    fn with_state<T>(&self, run: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        self.cupti.with_turn(|_| {
            let mut state = self.state.try_lock().ok_or(Error::InsideHandler)?;
            run(&mut state)
        })
    }

    fn drain(&self, state: &mut State, is_running: bool) -> Result<()> {
        self.generation.check()?;
        let Tally { totals, counts } = &mut state.tally;
        while let Some(buffer) = &state.buffer {
            // SAFETY: the context is live, and the buffer is as the header describes it.
            let filled = unsafe {
                request!(
                    self.cupti, cuptiPCSamplingGetData,
                    CUpti_PCSamplingGetDataParams[size..=pcSamplingData] {
                        ctx: self.context.as_ptr().cast(),
                        pcSamplingData: buffer.as_ptr().cast(),
                    }
                )
            };
            match filled {
                // This is how it says that the hardware's buffer is full.
                Err(error) if error.status() == Some(Status::OutOfMemory) => {
                    totals.has_overflowed = true;
                    break;
                }
                filled => filled?,
            };
            // SAFETY: CUPTI fills this buffer only during that call.
            let (data, entries) = unsafe { buffer.contents() };
            totals.total += data.totalSamples;
            totals.dropped += data.droppedSamples;
            totals.internal += data.nonUsrKernelsTotalSamples;
            totals.has_overflowed |= data.hardwareBufferFull != 0;
            for (entry, stalls) in entries {
                let instruction = Instruction {
                    // SAFETY: the name is CUPTI's, and shared with its records, so it is not freed.
                    function: unsafe { state.names.get(entry.functionName) },
                    offset: entry.pcOffset,
                    cubin_crc: entry.cubinCrc,
                };
                let counts = counts
                    .entry((instruction, entry.correlationId))
                    .or_default();
                for stall in stalls.iter().filter(|stall| stall.samples != 0) {
                    let count = counts.entry(stall.pcSamplingStallReasonIndex).or_default();
                    *count += u64::from(stall.samples);
                }
            }
            if data.totalNumPcs == 0 || (is_running && data.remainingNumPcs == 0) {
                break;
            }
        }
        Ok(())
    }
}
