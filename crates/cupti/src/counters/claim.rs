//! Keeping account of who holds the counters.

use std::sync::Arc;

use cupti_sys::*;

use crate::ffi::fork;
use crate::ffi::shape::request;
use crate::library::generation::Generation;
use crate::library::loaded::Claim;
use crate::library::search;
use crate::{Cupti, Error, Result};

/// While this lives, CUPTI is not detached, and no like user comes to the same place.
#[derive(Debug)]
pub(super) struct ClaimGuard {
    pub(super) cupti: Cupti,
    generation: Arc<Generation>,
    claim: Claim,
}

impl ClaimGuard {
    pub(super) fn new(cupti: &Cupti, user: &'static str, place: Option<usize>) -> Result<Self> {
        fork::check()?;
        fork::watch();
        load_companions(cupti);
        let (claim, mut claims) = (Claim { user, place }, cupti.state().claims.lock());
        if place.is_some() && claims.contains(&claim) {
            return Err(Error::InUse { by: user });
        }
        claims.push(claim);
        Ok(Self {
            cupti: cupti.clone(),
            generation: cupti.generation(),
            claim,
        })
    }

    /// As [`new`](Self::new), for a user of the GPU's side of the counters.
    pub(super) fn on_gpu(cupti: &Cupti, user: &'static str, place: Option<usize>) -> Result<Self> {
        cupti.require_driver()?;
        let guard = Self::new(cupti, user, place)?;
        cupti.disable_unwanted_kernels()?;
        // It is never undone, which would pull the counters from under any other tool here.
        // SAFETY: the struct holds only its size.
        unsafe {
            request!(
                cupti, cuptiProfilerInitialize,
                CUpti_Profiler_Initialize_Params[structSize..=pPriv] {}
            )
        }?;
        Ok(guard)
    }

    /// As [`Cupti::with_turn`], unless a fatal error has freed the holder's handles.
    pub(super) fn with_turn<T>(&self, call: impl FnOnce(&Api) -> Result<T>) -> Result<T> {
        self.cupti
            .with_turn(|api| self.generation.check().and_then(|()| call(api)))
    }
}

impl Drop for ClaimGuard {
    fn drop(&mut self) {
        if fork::is_child() {
            return;
        }
        let mut claims = self.cupti.state().claims.lock();
        if let Some(index) = claims.iter().position(|claim| *claim == self.claim) {
            claims.remove(index);
        }
    }
}

fn load_companions(cupti: &Cupti) {
    let Some(path) = cupti.library_path() else {
        return;
    };
    for name in ["nvperf_host", "nvperf_target"] {
        // If one is nowhere, CUPTI says so with a status whose text names them.
        let _ = search::open_companion(path, name, c"NVPW_InitializeTarget");
    }
}
