//! The one way to change anything.

/// The operations that change a `T`, from its `control()` method.
///
/// Nothing else in this crate alters a GPU or the system, so a search for `control()` finds every
/// place where a program does. Most of them need an administrator, and unless one says otherwise
/// its effect lasts until the driver unloads.
#[derive(Debug)]
#[must_use]
pub struct Control<'a, T>(pub(crate) &'a T);

/// Gives a handle its `control()`.
macro_rules! controllable {
    ($owner:ty, $what:literal) => {
        impl $owner {
            #[doc = concat!("The operations that change ", $what, ".")]
            #[inline]
            pub fn control(&self) -> $crate::Control<'_, Self> {
                $crate::Control(self)
            }
        }

        impl $crate::Control<'_, $owner> {
            #[inline]
            pub(crate) fn nvml(&self) -> &$crate::Nvml {
                self.0.nvml()
            }
        }
    };
}
pub(crate) use controllable;

controllable!(crate::Nvml, "the driver, or every GPU at once");
