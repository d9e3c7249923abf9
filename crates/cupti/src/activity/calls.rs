//! CUPTI's activity functions, in whichever of their two forms a session uses.

use std::ptr::null_mut;
use std::time::Duration;

use cupti_sys::*;
use nvkit_core::call;

use super::attribute::Setting;
use super::{Field, Kind, clock};
use crate::ffi::shape;
use crate::ffi::shape::size_through;
use crate::{CallbackId, Cupti, Error, LiveContext, Result, Timestamp};

#[derive(Debug, Clone)]
pub(crate) struct Calls {
    pub(super) cupti: Cupti,
    pub(super) version: u32,
    /// A shared session's subscriber, which selects the functions that take one.
    pub(super) handle: Option<CUpti_SubscriberHandle>,
}

// SAFETY: the handle belongs to no thread, and CUPTI's activity functions may overlap.
unsafe impl Send for Calls {}
// SAFETY: as for `Send`.
unsafe impl Sync for Calls {}

/// Calls `old`, or in a shared session `new`, with the handle first and `more` last.
macro_rules! either {
    ($calls:ident, $old:ident | $new:ident($($argument:expr),*) $(and $more:expr)?) => {
        match $calls.handle {
            None => call!($calls.cupti.api(), $old($($argument),*)),
            Some(handle) => call!($calls.cupti.api(), $new(handle, $($argument,)* $($more)?)),
        }
    };
}

impl Calls {
    /// # Safety
    ///
    /// A `handle` must be a subscriber of `cupti`, and live whenever this or a clone is used.
    pub(crate) unsafe fn new(cupti: Cupti, handle: Option<CUpti_SubscriberHandle>) -> Result<Self> {
        let version = cupti.api_version()?;
        Ok(Self {
            cupti,
            version,
            handle,
        })
    }

    pub(super) fn is_shared(&self) -> bool {
        self.handle.is_some()
    }

    /// Gives CUPTI the process's timestamp source, if there is one that it does not have.
    pub(super) fn register_clock(&self) -> Result<()> {
        let Some(clock) = clock::callback() else {
            return Ok(());
        };
        if self.is_shared() {
            return self.set(Setting::CLOCK, clock as usize as u64);
        }
        let generation = self.cupti.generation();
        let mut is_registered = generation.has_clock.lock();
        if !*is_registered {
            // SAFETY: the function is harmless at any later time.
            unsafe {
                call!(
                    self.cupti.api(),
                    cuptiActivityRegisterTimestampCallback(Some(clock))
                )
            }?;
            *is_registered = true;
        }
        Ok(())
    }

    pub(super) fn timestamp(&self) -> Result<Timestamp> {
        // SAFETY: the function writes one integer.
        shape::get(|to| unsafe { either!(self, cuptiGetTimestamp | cuptiGetTimestamp_v2(to)) })
            .map(Timestamp)
    }

    pub(super) fn enable(&self, kind: Kind, fields: Option<&[Field]>, dump: bool) -> Result<()> {
        // The kind itself comes first, and is field 0 of every record.
        let mut ids = Vec::from_iter(fields.map(|_| 0));
        ids.extend(
            fields
                .into_iter()
                .flatten()
                .map(|field| field.id.cast_signed()),
        );
        let mut config = CUpti_ActivityConfig {
            structSize: size_through!(CUpti_ActivityConfig, fieldSelection),
            fieldSelection: CUpti_ActivityFieldSelection {
                structSize: size_of::<CUpti_ActivityFieldSelection>(),
                numFields: ids.len(),
                pFieldIds: ids.as_mut_ptr(),
            },
            ..Default::default()
        };
        let config = if fields.is_some() {
            &raw mut config
        } else {
            null_mut()
        };
        let raw = kind.to_sys();
        // SAFETY: CUPTI checks the kind and the ids, and copies them.
        let result = unsafe {
            if dump {
                either!(
                    self,
                    cuptiActivityEnableAndDump | cuptiActivityEnableAndDump_v2(raw) and config
                )
            } else {
                either!(self, cuptiActivityEnable | cuptiActivityEnable_v2(raw) and config)
            }
        };
        result.map_err(|error| error.about(kind.subject()))
    }

    pub(super) fn disable(&self, kind: Kind) -> Result<()> {
        self.cupti
            .generation()
            .single_calls
            .lock()
            .retain(|it| *it != kind.to_sys());
        let raw = kind.to_sys();
        // SAFETY: CUPTI checks the kind.
        unsafe { either!(self, cuptiActivityDisable | cuptiActivityDisable_v2(raw) and null_mut()) }
            .map_err(|error| error.about(kind.subject()))
    }

    pub(super) fn switch_in(&self, context: &LiveContext, kind: Kind, on: bool) -> Result<()> {
        let (api, context, raw) = (
            self.cupti.api(),
            context.raw_for(&self.cupti)?,
            kind.to_sys(),
        );
        // SAFETY: the context is live, and CUPTI checks the kind.
        let result = unsafe {
            if on {
                call!(api, cuptiActivityEnableContext(context, raw))
            } else {
                call!(api, cuptiActivityDisableContext(context, raw))
            }
        };
        result.map_err(|error| error.about(kind.subject()))
    }

    /// `function` must be of the driver or the runtime.
    pub(super) fn switch_call(&self, function: CallbackId, on: bool) -> Result<()> {
        let subject = function.name().unwrap_or("an unrecognized function");
        // The header does not promise that the id is checked. Asking for its name does that.
        self.cupti
            .library_callback_name(function)
            .map_err(|error| error.about(subject))?;
        let (id, on) = (function.number(), on.into());
        // SAFETY: the library knows the id.
        let result = unsafe {
            if let CallbackId::DriverApi(_) = function {
                either!(
                    self,
                    cuptiActivityEnableDriverApi | cuptiActivityEnableDriverApi_v2(id, on)
                )
            } else {
                either!(
                    self,
                    cuptiActivityEnableRuntimeApi | cuptiActivityEnableRuntimeApi_v2(id, on)
                )
            }
        };
        result.map_err(|error| error.about(subject))
    }

    pub(super) fn configure_unified_memory(
        &self,
        counters: &mut [CUpti_ActivityUnifiedMemoryCounterConfig],
    ) -> Result<()> {
        let (api, count) = (self.cupti.api(), counters.len() as u32);
        // SAFETY: the array has that many entries.
        unsafe {
            call!(
                api,
                cuptiActivityConfigureUnifiedMemoryCounter(counters.as_mut_ptr(), count)
            )
        }
    }

    /// The value of a setting, or `None` if this session has no function that reads it.
    pub(super) fn get(&self, setting: Setting) -> Result<Option<u64>> {
        let (mut size, mut value) = (setting.size, 0_u64);
        let to = &raw mut value;
        // SAFETY: each writes at most `size` bytes, which are the low ones of `value`.
        let result = unsafe {
            match (setting.switch, self.handle) {
                (Some(_), None) if setting.id == CUPTI_ACTIVITY_ATTR_THREAD_ID_TYPE => {
                    call!(self.cupti.api(), cuptiGetThreadIdType(to.cast()))
                }
                (Some(_), None) => return Ok(None),
                _ => either!(
                    self,
                    cuptiActivityGetAttribute
                        | cuptiActivityGetAttribute_v2(setting.id, &mut size, to.cast())
                ),
            }
        };
        result.map_err(|error| error.about(setting.name))?;
        Ok(Some(value))
    }

    pub(super) fn set(&self, setting: Setting, mut value: u64) -> Result<()> {
        let (mut size, from) = (setting.size, &raw mut value);
        let result = match (setting.switch, self.handle) {
            (Some(switch), None) => (switch.set)(self.cupti.api(), (value != 0).into()),
            // SAFETY: it reads `size` bytes, which are the low ones of `value`.
            _ => unsafe {
                either!(
                    self,
                    cuptiActivitySetAttribute
                        | cuptiActivitySetAttribute_v2(setting.id, &mut size, from.cast())
                )
            },
        };
        result.map_err(|error| error.about(setting.name))
    }

    pub(super) fn set_flush_period(&self, period: Option<Duration>) -> Result<()> {
        let limit = |period: Duration| period.as_millis().clamp(1, u32::MAX.into()) as u32;
        // SAFETY: the function takes one integer.
        unsafe {
            call!(
                self.cupti.api(),
                cuptiActivityFlushPeriod(period.map_or(0, limit))
            )
        }
    }

    pub(super) fn flush(&self, is_forced: bool) -> Result<()> {
        if crate::callback::dispatch::is_inside_handler() {
            return Err(Error::InsideHandler);
        }
        let flag = if is_forced {
            CUPTI_ACTIVITY_FLAG_FLUSH_FORCED.0
        } else {
            0
        };
        // SAFETY: this is no callback. All of the user's code in one counts as a handler.
        unsafe { call!(self.cupti.api(), cuptiActivityFlushAll(flag)) }
    }

    /// The records that CUPTI has dropped since the last time that anyone asked.
    pub(super) fn take_dropped(&self) -> Result<u64> {
        // SAFETY: the function writes one integer, and a null context means all of them.
        let count = shape::get(|to| unsafe {
            either!(
                self,
                cuptiActivityGetNumDroppedRecords
                    | cuptiActivityGetNumDroppedRecords_v2(null_mut(), 0, to)
            )
        })?;
        Ok(count as u64)
    }

    pub(super) fn push_correlation(
        &self,
        kind: CUpti_ExternalCorrelationKind,
        id: u64,
    ) -> Result<()> {
        // SAFETY: CUPTI checks the kind.
        unsafe {
            either!(
                self,
                cuptiActivityPushExternalCorrelationId
                    | cuptiActivityPushExternalCorrelationId_v2(kind, id)
            )
        }
    }

    pub(super) fn pop_correlation(&self, kind: CUpti_ExternalCorrelationKind) -> Result<()> {
        // SAFETY: CUPTI checks the kind, and writes one integer.
        unsafe {
            either!(
                self,
                cuptiActivityPopExternalCorrelationId
                    | cuptiActivityPopExternalCorrelationId_v2(kind, &mut 0)
            )
        }
    }

    /// Moves `record` on to the next one, or from null to the first.
    ///
    /// # Safety
    ///
    /// `buffer` must hold `length` bytes of records, and `record` be null or one of them.
    #[inline]
    pub(super) unsafe fn next_record(
        &self,
        buffer: *mut u8,
        length: usize,
        record: &mut *mut u8,
    ) -> CUptiResult {
        let (api, record) = (self.cupti.api(), std::ptr::from_mut(record).cast());
        // SAFETY: the caller's promise.
        let status = unsafe {
            match self.handle {
                None => api
                    .cuptiActivityGetNextRecord
                    .map(|next| next(buffer, length, record)),
                Some(handle) => api
                    .cuptiActivityGetNextRecord_v2
                    .map(|next| next(handle, buffer, length, record)),
            }
        };
        status.unwrap_or(CUPTI_ERROR_API_NOT_IMPLEMENTED)
    }
}
