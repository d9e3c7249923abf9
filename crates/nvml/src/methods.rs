//! The macro that turns a row into a method. Anything irregular is an ordinary `fn`.

/// A row is `fn NAME(ARGUMENTS) -> OUTPUT = SHAPE FUNCTION;`, where the shape is one in
/// [`shape`](crate::shape). `or FUNCTION` adds a fallback for drivers that lack the first.
macro_rules! methods {
    (unsafe impl $owner:ident {$(
        $(#[$meta:meta])*
        fn $name:ident($($arg:ident: $ty:ty),*) -> $output:ty
            = $shape:ident $function:ident $(or $other:ident)*;
    )+}) => {
        impl $owner {$(
            $(#[$meta])*
            #[doc = concat!(
                "\n\nCalls `", stringify!($function), $("` or `", stringify!($other),)* "`."
            )]
            #[inline]
            pub fn $name(&self $(, $arg: $ty)*) -> $crate::Result<$output> {
                // SAFETY: the promise of whoever wrote `unsafe impl`.
                unsafe { methods!(@any $owner self $shape ($($arg)*) $function $($other)*) }
            }
        )+}
    };

    (@any $owner:ident $this:ident $shape:ident $args:tt $function:ident $($other:ident)*) => {{
        let result = methods!(@$shape $owner $this $function $args);
        $(let result = $crate::error::Fallback::or_try(result, || {
            methods!(@$shape $owner $this $other $args)
        });)*
        result
    }};

    (@get $($row:tt)*) => { $crate::shape::get(|out| methods!(@call $($row)* out)) };
    (@pair $($row:tt)*) => { $crate::shape::pair(|a, b| methods!(@call $($row)* a b)) };
    (@text $($row:tt)*) => { $crate::shape::text(|to, size| methods!(@call $($row)* to size)) };

    (@call Nvml $this:ident $function:ident ($($arg:ident)*) $($out:ident)*) => {
        nvkit_core::call!($this.api(), $function(
            $($crate::convert::IntoRaw::into_raw($arg),)* $($out),*
        ))
    };
    (@call $owner:ident $this:ident $function:ident ($($arg:ident)*) $($out:ident)*) => {
        nvkit_core::call!($this.api(), $function(
            $this.handle(), $($crate::convert::IntoRaw::into_raw($arg),)* $($out),*
        ))
    };
}
pub(crate) use methods;
