//! Asking the library which callbacks it has.

use std::ptr;

use cupti_sys::*;
use nvkit_core::call;

use crate::ffi::shape::{array, constant};
use crate::{CallbackId, Cupti, Domain, Result};

impl Cupti {
    /// The callback domains that this release has.
    #[doc(alias = "cuptiSupportedDomains")]
    pub fn supported_domains(&self) -> Result<Vec<Domain>> {
        self.require_driver()?;
        let (mut count, mut table) = (0, ptr::null_mut());
        // SAFETY: the function writes a count, and a pointer to a constant array of that many.
        let domains: &[CUpti_CallbackDomain] = unsafe {
            call!(self.api(), cuptiSupportedDomains(&mut count, &mut table))?;
            array(table, count)
        };
        Ok(domains.iter().map(|domain| domain.0.into()).collect())
    }

    /// The name of a callback in any domain.
    ///
    /// The library is asked first, as it may know newer functions than this crate. It has names
    /// for the driver and runtime only, so the others come from [`CallbackId::name`].
    #[doc(alias = "cuptiGetCallbackName")]
    pub fn callback_name(&self, id: impl Into<CallbackId>) -> Result<String> {
        let id = id.into();
        self.library_callback_name(id)
            .or_else(|error| id.name().map(str::to_owned).ok_or(error))
    }

    /// Each of the driver's or the runtime's functions that the library has a name for.
    pub(crate) fn named_functions(
        &self,
        domain: Domain,
    ) -> impl Iterator<Item = (CallbackId, String)> {
        // The numbers start at 1, and the first one refused is the end.
        let ids = (1..u32::from(u16::MAX)).map(move |number| CallbackId::new(domain, number));
        ids.map_while(|id| Some((id, self.library_callback_name(id).ok()?)))
    }

    pub(crate) fn library_callback_name(&self, id: CallbackId) -> Result<String> {
        let (domain, number) = id.to_sys();
        // SAFETY: the function writes a pointer to a constant string.
        unsafe { constant(|out| call!(self.api(), cuptiGetCallbackName(domain, number, out))) }
    }
}
