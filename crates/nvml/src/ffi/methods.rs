//! The macro that turns a row into a method. Anything irregular is an ordinary `fn`.

/// A row is `fn NAME(&self, ARGUMENTS) -> OUTPUT = SHAPE FUNCTION(INPUTS);`. The shape, from
/// [`shape`](crate::ffi::shape), supplies the C arguments that follow the inputs. Then may come:
///
/// - `with STRUCT { FIELD: INPUT }`, the struct that `get`, `cast` or `send` passes;
/// - `.FIELD`, the part of the answer to return;
/// - `or` and another call, for drivers that lack the first. `or cast` is for those that have the
///   function, and know only an older version of its struct;
/// - `, after CHECK, CHECK`, the results that must be `Ok` before a setter calls anything.
macro_rules! methods {
    ($($(#[$owner_meta:meta])* unsafe impl $owner:ty {$(
        $(#[$meta:meta])*
        fn $name:ident(&$this:ident $(, $arg:ident: $ty:ty)* $(,)?) $(-> $output:ty)? = $(
            $shape:ident $function:ident $inputs:tt $(with $raw:ident $fields:tt)? $(.$part:ident)?
        )or+ $(, after $($check:expr),+)?;
    )+})+) => {$(
        $(#[$owner_meta])*
        impl $owner {$($crate::ffi::aliases::aliased! {
            [$($shape $function)+]
            $(#[$meta])*
            #[doc = methods!(@doc $($function)+)]
            #[inline]
            pub fn $name(&$this $(, $arg: $ty)*) -> methods!(@result $($output)?) {
                $($($check?;)+)?
                // SAFETY: the promise of whoever wrote `unsafe impl`.
                unsafe {
                    methods!(@any $(
                        $shape $function
                        methods!(@$shape ($this $function $inputs) ($($raw $fields)?) $($part)?)
                    ),+)
                }
            }
        })+}
    )+};

    (@doc $first:ident $($other:ident)*) => {
        concat!("\n\nCalls `", stringify!($first), $("` or `", stringify!($other),)* "`.")
    };
    (@result) => { $crate::Result<()> };
    (@result $output:ty) => { $crate::Result<$output> };
    (
        @any $first_shape:ident $first_function:ident $first:expr
        $(, $shape:ident $function:ident $next:expr)*
    ) => {{
        let result = $first;
        $(let result = methods!(@or $shape $function result $next);)*
        result
    }};
    (@or cast $function:ident $result:ident $older:expr) => {
        $crate::error::Fallback::or_older_struct($result, stringify!($function), || $older)
    };
    (@or get $function:ident $result:ident $other:expr) => {
        $crate::error::Fallback::or_ask($result, || $other)
    };
    (@or $shape:ident $function:ident $result:ident $other:expr) => {
        $crate::error::Fallback::or_try($result, || $other)
    };

    (@run $call:tt ()) => { methods!(@call $call) };
    (@send $call:tt $struct:tt) => {
        $crate::ffi::shape::fill(methods!(@struct $struct), |to| methods!(@call $call to)).map(drop)
    };
    (@get $call:tt $struct:tt $($part:ident)?) => {
        $crate::ffi::shape::fill(methods!(@struct $struct), |to| methods!(@call $call to))
            .map(|raw| $crate::ffi::convert::FromRaw::from_raw(raw $(.$part)?))
    };
    // For a function that takes several versions of a struct, and reads `version` to tell which.
    (@cast $call:tt $struct:tt) => {
        $crate::ffi::shape::fill(methods!(@struct $struct), |to| methods!(@call $call to.cast()))
            .map($crate::ffi::convert::FromRaw::from_raw)
    };
    (@pair $call:tt ()) => { $crate::ffi::shape::pair(|a, b| methods!(@call $call a, b)) };
    (@triple $call:tt ()) => {
        $crate::ffi::shape::triple(|a, b, c| methods!(@call $call a, b, c))
    };
    (@text $call:tt ()) => { $crate::ffi::shape::text(|to, size| methods!(@call $call to, size)) };
    (@sized_text $call:tt ()) => {
        $crate::ffi::shape::text(|to, mut size| methods!(@call $call to, &raw mut size))
    };
    (@list ($this:ident $function:ident $inputs:tt) ()) => {
        $crate::ffi::shape::list(stringify!($function), 64, |count, to| {
            methods!(@call ($this $function $inputs) count, to)
        })
        .map($crate::ffi::shape::each)
    };
    (@handle ($this:ident $($call:tt)*) $struct:tt) => {
        $crate::ffi::shape::fill(methods!(@struct $struct), |to| {
            methods!(@call ($this $($call)*) to)
        })
            .map(|raw| $crate::ffi::convert::FromHandle::from_handle($this.nvml(), raw))
    };
    (@handles ($this:ident $function:ident $inputs:tt) ()) => {
        $crate::ffi::shape::list(stringify!($function), 64, |count, to| {
            methods!(@call ($this $function $inputs) count, to)
        })
        .map(|list| $crate::ffi::shape::from_handles($this.nvml(), list))
    };
    (@probed_handles ($this:ident $function:ident $inputs:tt) ()) => {
        $crate::ffi::shape::probed_list(stringify!($function), |count, to| {
            methods!(@call ($this $function $inputs) count, to)
        })
        .map(|list| $crate::ffi::shape::from_handles($this.nvml(), list))
    };

    (@struct ()) => { Default::default() };
    (@struct ($raw:ident { $($field:ident: $value:expr),* $(,)? })) => {{
        #[allow(clippy::needless_update)]
        let raw = $raw {
            $($field: $crate::ffi::convert::IntoRaw::into_raw($value),)*
            ..Default::default()
        };
        raw
    }};
    (@call ($this:ident $function:ident ($($input:expr),* $(,)?)) $($output:expr),*) => {
        nvkit_core::call!($this.nvml().api(), $function(
            $($crate::ffi::convert::IntoRaw::into_raw($input),)* $($output),*
        ))
    };
}
pub(crate) use methods;
