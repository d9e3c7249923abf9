//! The faults that any C function can have, and a count of its calls.

use std::collections::HashMap;

use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct Faults(HashMap<&'static str, Function>);

#[derive(Debug, Default)]
pub(crate) struct Function {
    pub(crate) is_missing: bool,
    /// The status to return instead of running, or zero.
    pub(crate) status: u32,
    /// Whether a script named another version of it for that status.
    is_inherited: bool,
    pub(crate) calls: u64,
}

impl Faults {
    pub(crate) fn new(functions: impl IntoIterator<Item = &'static str>) -> Self {
        Self(
            functions
                .into_iter()
                .map(|name| (name, Function::default()))
                .collect(),
        )
    }

    pub(crate) fn function(&mut self, name: &str) -> Result<&mut Function> {
        self.0
            .get_mut(name)
            .ok_or_else(|| Error::UnknownFunction { name: name.into() })
    }

    #[cfg(all(feature = "drop-in", target_os = "linux"))]
    pub(crate) fn functions(&self) -> impl Iterator<Item = (&'static str, &Function)> {
        self.0.iter().map(|(&name, function)| (name, function))
    }

    pub(crate) fn exports(&self, name: &str) -> bool {
        self.0
            .get(name)
            .is_some_and(|function| !function.is_missing)
    }

    /// Makes a function fail, and those of its `versions` that have no failure of their own.
    pub(crate) fn fail(
        &mut self,
        name: &str,
        status: u32,
        versions: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<()> {
        let named = self.function(name)?;
        (named.status, named.is_inherited) = (status, false);
        for version in versions {
            let other = self.0.get_mut(version.as_ref());
            if let Some(other) = other.filter(|it| it.status == 0 || it.is_inherited) {
                (other.status, other.is_inherited) = (status, true);
            }
        }
        Ok(())
    }

    /// Counts a call, and gives the status that it is scripted to fail with.
    pub(crate) fn enter(&mut self, name: &str) -> Option<u32> {
        let function = self.0.get_mut(name)?;
        function.calls += 1;
        (function.status != 0).then_some(function.status)
    }
}

/// Gives a simulator the methods that script its `faults`. `versions` takes those, a function and
/// a status, and gives the functions that must fail with it.
macro_rules! fault_methods {
    ($status:ty, $versions:expr) => {
        /// Leaves `function` out of the library from its next load on, as an older release would.
        pub fn remove_symbol(&self, function: &str) -> $crate::Result<()> {
            self.state.lock().faults.function(function)?.is_missing = true;
            Ok(())
        }

        /// Makes `function` return `status` and do nothing. `Success` ends the fault.
        ///
        /// If the safe crate calls a newer version in its place, that fails too.
        pub fn fail(&self, function: &str, status: $status) -> $crate::Result<()> {
            let faults = &mut self.state.lock().faults;
            let versions = $versions(&*faults, function, status);
            faults.fail(function, status.into(), versions)
        }

        /// How often exactly this version of `function` has been called.
        pub fn calls(&self, function: &str) -> $crate::Result<u64> {
            Ok(self.state.lock().faults.function(function)?.calls)
        }
    };
}
pub(crate) use fault_methods;
