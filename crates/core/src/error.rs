//! From a C status to a `Result`, with no allocation and no further call into the library.

use std::fmt;

/// A library's status enum, in which zero means success.
pub trait StatusCode: Copy + From<u32> + Into<u32> + fmt::Debug + fmt::Display {
    /// The name of this status in NVIDIA's header.
    fn c_name(self) -> Option<&'static str>;
}

/// A safe crate's error type.
pub trait LibraryError: From<CallError<Self::Status>> + From<MissingSymbol> {
    /// The library's status enum.
    type Status: StatusCode;

    /// Whether the device or the library lacks the feature, as opposed to failing at it.
    fn is_unsupported(&self) -> bool;
}

/// A C function returned a status other than success.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct CallError<S> {
    /// The C function.
    pub function: &'static str,
    /// What it returned.
    pub status: S,
}

// Not an `#[error]` attribute, which would need the bound on the struct itself.
impl<S: StatusCode> fmt::Display for CallError<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { function, status } = *self;
        match status.c_name() {
            Some(name) => write!(f, "{function} failed with {name}: {status}"),
            None => write!(
                f,
                "{function} failed with unrecognized status {}",
                status.into()
            ),
        }
    }
}

/// The loaded library does not export a function. Its other functions still work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the loaded library has no {function}; it is older or newer than this call needs")]
#[non_exhaustive]
pub struct MissingSymbol {
    /// The C function.
    pub function: &'static str,
}

/// Turns the `status` that `function` returned into a `Result`.
#[inline]
pub fn check<E: LibraryError>(function: &'static str, status: u32) -> Result<(), E> {
    #[cold]
    fn failed<E: LibraryError>(function: &'static str, status: u32) -> E {
        let status = status.into();
        CallError { function, status }.into()
    }
    match status {
        0 => Ok(()),
        _ => Err(failed(function, status)),
    }
}

/// The error for a `function` that the loaded library lacks.
#[cold]
pub fn missing<E: LibraryError>(function: &'static str) -> E {
    MissingSymbol { function }.into()
}

/// `call!(api, function(arguments))` calls an entry of a -sys function table, and gives
/// `Result<(), crate::Error>`. It needs an `unsafe` block, as the C call does.
#[macro_export]
#[allow(
    clippy::crate_in_macro_def,
    reason = "it names the caller's error type"
)]
macro_rules! call {
    ($api:expr, $function:ident($($argument:expr),* $(,)?)) => {
        match $api.$function {
            Some(function) => $crate::error::check::<crate::Error>(
                stringify!($function),
                function($($argument),*).0,
            ),
            None => Err($crate::error::missing::<crate::Error>(stringify!($function))),
        }
    };
}

/// Adds [`optional`](Self::optional) to results.
pub trait OptionalExt<T, E>: sealed::Sealed {
    /// Turns "unsupported" into `None`. Every other failure, such as a denied query or a lost
    /// GPU, stays an error.
    fn optional(self) -> Result<Option<T>, E>;
}

impl<T, E: LibraryError> OptionalExt<T, E> for Result<T, E> {
    #[inline]
    fn optional(self) -> Result<Option<T>, E> {
        match self {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.is_unsupported() => Ok(None),
            Err(error) => Err(error),
        }
    }
}

mod sealed {
    pub trait Sealed {}
    impl<T, E> Sealed for Result<T, E> {}
}
