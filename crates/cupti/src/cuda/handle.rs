//! CUDA's handles, as plain identities.

use std::ffi::c_void;
use std::num::NonZeroUsize;

macro_rules! handles {
    ($($(#[$meta:meta])* $name:ident;)+) => {$(
        $(#[$meta])*
        ///
        /// It only identifies: it keeps nothing alive, and CUDA may reuse it after a destroy.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub struct $name(NonZeroUsize);

        impl $name {
            #[inline]
            pub(crate) fn new<T>(pointer: *mut T) -> Option<Self> {
                NonZeroUsize::new(pointer.expose_provenance()).map(Self)
            }

            /// The handle, as a CUDA crate has it.
            pub fn as_ptr(self) -> *mut c_void {
                std::ptr::with_exposed_provenance_mut(self.0.get())
            }
        }
    )+};
}

handles! {
    /// A `CUcontext`.
    Context;
    /// A `CUstream`.
    Stream;
    /// A `CUgraph`.
    Graph;
    /// A `CUgraphExec`.
    GraphExec;
    /// A `CUgraphNode`.
    GraphNode;
}
