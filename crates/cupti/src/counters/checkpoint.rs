//! Saving a context's memory, to run work again on the same input.

use std::fmt;

use cupti_sys::*;
use nvkit_core::call;

use super::claim::ClaimGuard;
use crate::library::search;
use crate::{LiveContext, Result};

/// Options for a [`Checkpoint`].
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct CheckpointOptions {
    device_reserve: usize,
    host_reserve: usize,
    restores_changes_only: bool,
}

impl CheckpointOptions {
    /// The copy may fill the device's memory, then the host's, and then goes to files.
    pub fn new() -> Self {
        Self::default()
    }

    /// The bytes of device memory to leave free. With `u64::MAX` the copy uses none.
    pub fn device_reserve(mut self, bytes: u64) -> Self {
        self.device_reserve = megabytes(bytes);
        self
    }

    /// The bytes of host memory to leave free. With `u64::MAX` the copy uses none.
    pub fn host_reserve(mut self, bytes: u64) -> Self {
        self.host_reserve = megabytes(bytes);
        self
    }

    /// Has each restore put back only what the first one found changed. That is right only if the
    /// same work has run before each.
    pub fn restore_changes_only(mut self, only: bool) -> Self {
        self.restores_changes_only = only;
        self
    }
}

fn megabytes(bytes: u64) -> usize {
    if bytes == u64::MAX {
        usize::MAX
    } else {
        bytes.div_ceil(1 << 20) as usize
    }
}

/// A copy of all of a context's memory. Dropping it frees the copy.
#[must_use]
pub struct Checkpoint {
    raw: Box<CUpti_Checkpoint>,
    /// The functions of libcheckpoint.
    api: Box<Api>,
    context: LiveContext,
    claim: ClaimGuard,
}

// SAFETY: the copy belongs to no thread, and each call makes the context current.
unsafe impl Send for Checkpoint {}

impl Checkpoint {
    /// Waits for the context's work, and copies its memory.
    #[doc(alias = "cuptiCheckpointSave")]
    #[doc(alias = "cuptiCheckpointFree")]
    pub fn save(context: &LiveContext, options: &CheckpointOptions) -> Result<Self> {
        let cupti = context.cupti();
        let claim = ClaimGuard::new(cupti, "a checkpoint", None)?;
        let api = match cupti.library_path() {
            Some(path) => {
                let library = search::open_companion(path, "checkpoint", c"cuptiCheckpointSave")?;
                // SAFETY: the library has these functions of CUPTI's, and is never unloaded.
                Box::new(unsafe { Api::load(|name| library.symbol(name)) })
            }
            None => Box::new(cupti.api().clone()),
        };
        let mut raw = Box::new(CUpti_Checkpoint {
            structSize: size_of::<CUpti_Checkpoint>(),
            ctx: context.raw(),
            reserveDeviceMB: options.device_reserve,
            reserveHostMB: options.host_reserve,
            optimizations: options.restores_changes_only.into(),
            ..Default::default()
        });
        api.cuptiCheckpointSave
            .ok_or_else(|| nvkit_core::error::missing::<crate::Error>("cuptiCheckpointSave"))?;
        context.synchronize()?;
        // SAFETY: the context outlives the checkpoint, whose struct stays where it is.
        let save = |_: &Api| unsafe { call!(api, cuptiCheckpointSave(&raw mut *raw)) };
        context.as_current(|| claim.with_turn(save))?;
        Ok(Self {
            raw,
            api,
            context: context.clone(),
            claim,
        })
    }

    /// Waits for the context's work, and puts its memory back as it was.
    ///
    /// # Safety
    ///
    /// This overwrites the context's pinned and managed memory too, which the CPU can reach. So no
    /// reference into that may be live, and its old contents must be valid for its present use.
    /// Nothing that was allocated at the save may have been freed since.
    #[doc(alias = "cuptiCheckpointRestore")]
    pub unsafe fn restore(&mut self) -> Result<()> {
        self.context.synchronize()?;
        // SAFETY: the checkpoint is saved, and the caller promises the rest.
        let run = |_: &Api| unsafe { call!(self.api, cuptiCheckpointRestore(&raw mut *self.raw)) };
        self.context.as_current(|| self.claim.with_turn(run))
    }
}

impl Drop for Checkpoint {
    fn drop(&mut self) {
        // SAFETY: the checkpoint is saved, and is not used again.
        let free = |_: &Api| unsafe { call!(self.api, cuptiCheckpointFree(&raw mut *self.raw)) };
        let _ = self.context.as_current(|| self.claim.with_turn(free));
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checkpoint")
            .field("context", &self.context)
            .finish_non_exhaustive()
    }
}
