//! The C functions themselves. Each only packs its arguments, and hands them to `dispatch`.

use std::ffi::*;

use nvml::raw::sys::*;

use super::dispatch::dispatch;
use super::generated::functions::functions;
use super::layout::Word;
use super::signature::SIGNATURES;

/// A row is `[NUMBER] fn NAME(PARAMETERS) -> OUTPUT;`, with `SLOT` after the number if the first
/// parameter is no handle.
macro_rules! define {
    ($(
        [$number:literal $($slot:ident)?] fn $name:ident($($arg:ident: $ty:ty),*) -> $output:ty;
    )*) => {
        /// The table of the simulator in `slot`, with the functions that it `exports`.
        pub(super) fn api(slot: usize, exports: impl Fn(&str) -> bool) -> Api {
            // One small function each, or an unoptimised build has a stack frame of megabytes.
            let installers: &[fn(&mut Api, usize)] = &[$(|api, _slot| {
                define! {
                    @define $number ($($slot)?) $name($($arg: $ty),*) -> $output
                }
                api.$name = Some($crate::slots::pointer!($name, _slot $(, $slot)?));
            }),*];
            let mut api = Api::default();
            for (install, signature) in installers.iter().zip(SIGNATURES) {
                if exports(signature.name) {
                    install(&mut api, slot);
                }
            }
            api
        }

        /// Calls a function of any table, unless the table lacks it.
        ///
        /// # Safety
        ///
        /// `words` must be arguments that keep the function's contract.
        pub(super) unsafe fn invoke(
            api: &Api,
            number: usize,
            words: &[*mut u8],
        ) -> Option<*mut u8> {
            let mut words = words.iter().copied();
            // SAFETY: the caller's promise.
            Some(unsafe {
                match number {
                    $($number => (api.$name?)($(<$ty>::from_word(words.next()?)),*).to_word(),)*
                    _ => return None,
                }
            })
        }

        $(
            #[cfg(feature = "drop-in")]
            #[unsafe(no_mangle)]
            #[allow(non_snake_case)]
            unsafe extern "C" fn $name($($arg: $ty),*) -> $output {
                // SAFETY: the caller keeps the function's contract.
                Word::from_word(unsafe {
                    $crate::nvml::drop_in::call($number, &[$($arg.to_word()),*])
                })
            }
        )*
    };

    (@define $number:literal () $name:ident($($arg:ident: $ty:ty),*) -> $output:ty) => {
        #[allow(non_snake_case)]
        unsafe extern "C" fn $name($($arg: $ty),*) -> $output {
            // SAFETY: the caller keeps the function's contract.
            Word::from_word(unsafe { dispatch(None, $number, &[$($arg.to_word()),*]) })
        }
    };
    (@define $number:literal (SLOT) $name:ident($($arg:ident: $ty:ty),*) -> $output:ty) => {
        // It cannot unwind, which keeps each of the shims down to a jump.
        #[inline(never)]
        #[allow(non_snake_case)]
        unsafe extern "C" fn body($($arg: $ty,)* slot: usize) -> $output {
            // SAFETY: the caller keeps the function's contract.
            Word::from_word(unsafe { dispatch(Some(slot), $number, &[$($arg.to_word()),*]) })
        }
        #[allow(non_snake_case)]
        unsafe extern "C" fn $name<const SLOT: usize>($($arg: $ty),*) -> $output {
            // SAFETY: as above.
            unsafe { body($($arg,)* SLOT) }
        }
    };
}

functions!(define);
