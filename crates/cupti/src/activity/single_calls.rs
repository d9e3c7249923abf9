//! Recording some functions of the driver and the runtime, and not the rest.

use super::session::{RunningSession, Source};
use super::{Kind, Session};
use crate::{CallbackId, Error, Result, release};

impl<M> Session<M> {
    /// Starts recording one function of the driver or the runtime. It needs CUPTI 12.5.
    ///
    /// Most of a program's calls are of no interest, so this costs far less than all of
    /// [`Kind::DriverCall`] or [`Kind::RuntimeCall`]. Enabling those afterwards overrides it.
    ///
    /// Call it before CUDA starts. After that, releases before 13.5 need the whole kind enabled
    /// and the other functions disabled. That is done for you, but it saves records and not time,
    /// and other threads' calls of those functions are recorded for a few milliseconds.
    #[doc(
        alias = "cuptiActivityEnableDriverApi",
        alias = "cuptiActivityEnableRuntimeApi"
    )]
    #[doc(alias = "cuptiActivityEnableDriverApi_v2")]
    #[doc(alias = "cuptiActivityEnableRuntimeApi_v2")]
    pub fn enable_call(&self, function: impl Into<CallbackId>) -> Result<()> {
        let (live, function) = (self.live(), function.into());
        let kind = kind_of(function)?;
        live.calls()?.switch_call(function, true)?;
        live.note(Source::Call(function));
        live.make_effective(kind, function)
    }

    /// Stops recording one function, even while its whole kind is enabled.
    pub fn disable_call(&self, function: impl Into<CallbackId>) -> Result<()> {
        let (live, function) = (self.live(), function.into());
        kind_of(function)?;
        live.withdraw(&[Source::Call(function)], |calls| {
            calls.switch_call(function, false)
        })
    }
}

fn kind_of(function: CallbackId) -> Result<Kind> {
    match function {
        CallbackId::DriverApi(_) => Ok(Kind::DriverCall),
        CallbackId::RuntimeApi(_) => Ok(Kind::RuntimeCall),
        _ => Err(Error::BadArgument {
            problem: "only functions of the driver and the runtime have activity records",
        }),
    }
}

impl RunningSession {
    /// CUPTI accepts a single function in states where it then records nothing.
    fn make_effective(&self, kind: Kind, function: CallbackId) -> Result<()> {
        let calls = self.calls()?;
        let is_recent = calls.version >= const { release::version("13.5") };
        // Before any lock, since asking runs the handler, which may use the session.
        let has_started = !is_recent && calls.cupti.started_driver().is_some();
        let mut enabled = self.enabled.lock();
        if enabled.contains(&Source::Kind(kind)) || enabled.contains(&Source::Filtered(kind)) {
            return Ok(());
        }
        if is_recent {
            // It wakes up with the first kind of any sort. This one gives no records by itself.
            let silent = Kind::ExternalCorrelation;
            if !enabled.iter().any(|it| matches!(it, Source::Kind(_))) && self.selections.is_empty()
            {
                calls.enable(silent, None, false)?;
                calls.disable(silent)?;
            }
            return Ok(());
        }

        // These look at the single functions once, when CUDA starts.
        let generation = calls.cupti.generation();
        let mut working = generation.single_calls.lock();
        if working.contains(&kind.to_sys()) {
            return Ok(());
        }
        if !has_started {
            working.push(kind.to_sys());
            return Ok(());
        }
        calls.enable(kind, None, false)?;
        enabled.push(Source::Filtered(kind));
        for (other, _) in calls.cupti.named_functions(function.domain()) {
            if !enabled.contains(&Source::Call(other)) {
                // It refuses the numbers that no function has.
                let _ = calls.switch_call(other, false);
            }
        }
        Ok(())
    }
}
