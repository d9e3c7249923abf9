//! Switching the tracing of GPU work off, which can harm a program in two ways.
//!
//! - From 12.5 to 12.9, disabling kernels waits for the running ones, and blocks every launch
//!   meanwhile. A kernel that waits for a later launch then never ends. So there they stay enabled,
//!   and their records are left out.
//! - From 13.0, finalising breaks a graph that was traced and has since been launched untraced. No
//!   later session mends that, so finalising is refused from then on.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::Kind;
use super::calls::Calls;
use super::session::{RunningSession, Source};
use crate::{Cupti, Result, release};

/// 12.4 does not block, and 12.6 does.
const BLOCKING: Range<u32> = release::version("12.5")..release::version("13.0");

impl RunningSession {
    /// Has CUPTI stop recording `source`, unless that would wait for the GPU.
    pub(super) fn switch_off(&self, calls: &Calls, source: &Source) -> Result<()> {
        let kind = match source {
            Source::Kind(kind) | Source::Filtered(kind) | Source::KindIn(_, kind) => *kind,
            Source::Call(function) => return calls.switch_call(*function, false),
        };
        self.note_switch_off(kind);
        match source {
            _ if kind == Kind::Kernel && BLOCKING.contains(&calls.version) => {
                calls
                    .cupti
                    .generation()
                    .has_unwanted_kernels
                    .store(true, Relaxed);
                Ok(())
            }
            Source::KindIn(context, _) => calls.switch_in(context, kind, false),
            _ => calls.disable(kind),
        }
    }

    /// As [`switch_off`](Self::switch_off), for a session that goes on.
    pub(super) fn pause(&self, calls: &Calls, kind: Kind) -> Result<()> {
        self.switch_off(calls, &Source::Kind(kind))?;
        if kind == Kind::Kernel && BLOCKING.contains(&calls.version) {
            // First for the records that CUPTI has yet to put in a buffer.
            take_buffers_from_threads(calls);
            self.pipeline.pause_kernels(true);
            take_buffers_from_threads(calls);
        }
        Ok(())
    }

    pub(super) fn note_switch_off(&self, kind: Kind) {
        if kind.may_change_graphs() {
            self.has_switched_work_off.store(true, Relaxed);
            self.has_every_kernel.store(false, Relaxed);
        }
    }

    /// Runs `enable`, which is for `source`, whatever an earlier [`switch_off`](Self::switch_off)
    /// has left on.
    pub(super) fn switch_on(
        &self,
        source: Source,
        enable: impl FnOnce(&Calls) -> Result<()>,
    ) -> Result<()> {
        let calls = self.calls()?;
        let is_of_kernels = match source {
            Source::Kind(Kind::Kernel) => true,
            // CUPTI refuses the first beside kernels, and the second would get all contexts'.
            Source::Kind(Kind::SerializedKernel)
            | Source::KindIn(_, Kind::Kernel | Kind::SerializedKernel) => {
                calls.cupti.disable_unwanted_kernels()?;
                true
            }
            _ => false,
        };
        enable(calls)?;
        if is_of_kernels && self.pipeline.is_kernel_paused() {
            take_buffers_from_threads(calls);
            self.pipeline.pause_kernels(false);
            calls
                .cupti
                .generation()
                .has_unwanted_kernels
                .store(false, Relaxed);
        }
        self.note(source);
        Ok(())
    }

    /// Call it once every record has come.
    pub(super) fn note_graphs(&self) {
        let generation = self.calls.cupti.generation();
        if self.calls.version >= release::BREAKS_GRAPHS && self.pipeline.may_have_had_graph() {
            generation.has_traced_graph.store(true, Relaxed);
        }
        if generation.has_traced_graph.load(Relaxed) && self.has_switched_work_off.load(Relaxed) {
            generation.has_untraced_graph.store(true, Relaxed);
        }
    }
}

/// Kernels are left out by the buffer. Where this fails, as inside a handler, a few more arrive.
fn take_buffers_from_threads(calls: &Calls) {
    let _ = calls.flush(false);
}

impl Cupti {
    /// Disables the kernels that were left enabled, if any were. That waits for the running ones.
    pub(crate) fn disable_unwanted_kernels(&self) -> Result<()> {
        let generation = self.generation();
        if generation.has_unwanted_kernels.load(Relaxed) {
            // SAFETY: it has no handle.
            unsafe { Calls::new(self.clone(), None) }?.disable(Kind::Kernel)?;
            generation.has_unwanted_kernels.store(false, Relaxed);
        }
        Ok(())
    }
}
