//! The types of activity records.
//!
//! Each is a view of a buffer, and reads a field when asked. A field that the loaded release lacks
//! is `None`, and so is one that CUPTI marks as unknown.

mod call;
mod copy;
mod device;
mod directive;
mod graph;
mod kernel;
mod link;
mod marker;
mod memory;
mod stream;
mod unified;
mod untyped;
mod view;

use cupti_sys::*;

pub use self::call::*;
pub use self::copy::*;
pub use self::device::*;
pub use self::directive::*;
pub use self::graph::*;
pub use self::kernel::*;
pub use self::link::*;
pub use self::marker::*;
pub use self::memory::*;
pub use self::stream::*;
pub use self::unified::*;
pub use self::untyped::*;
use self::view::View;
use super::Kind;
use super::contents::Contents;
use super::variant::{Variant, record_types};
use crate::Span;
pub use crate::cuda::memory::*;

macro_rules! record {
    ($($variant:ident = $($kind:ident)|+;)+) => {
        /// One activity record, borrowed from its [`Batch`](super::Batch).
        #[derive(Debug, Clone, Copy)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize))]
        #[non_exhaustive]
        pub enum Record<'a> {
            $(
                #[doc = concat!("A record of:", $("\n- [`Kind::", stringify!($kind), "`]",)+)]
                $variant($variant<'a>),
            )+
            /// The fields that a shared session selected.
            Selected(Selected<'a>),
            /// A kind that this crate has no type for, or a record that is too short for its kind.
            Unrecognized(Unrecognized<'a>),
        }

        impl<'a> Record<'a> {
            #[inline(always)]
            pub(super) fn new(variant: Variant, bytes: &'a [u8], contents: &'a Contents) -> Self {
                let view = View { bytes, contents };
                match variant {
                    $(Variant::$variant => Self::$variant($variant(view)),)+
                    Variant::Selected => Self::Selected(Selected(view)),
                    Variant::Unrecognized => Self::Unrecognized(Unrecognized(view)),
                }
            }

            #[inline]
            fn view(&self) -> View<'a> {
                match self {
                    $(Self::$variant(record) => record.0,)+
                    Self::Selected(record) => record.0,
                    Self::Unrecognized(record) => record.0,
                }
            }
        }
    };
}

record_types!(record);

impl<'a> Record<'a> {
    /// Its kind. One that is newer than this crate keeps its number.
    #[inline]
    pub fn kind(&self) -> Kind {
        self.view().kind()
    }

    /// When it ran, if it is of something that takes time, and [is complete](Self::is_complete).
    #[inline]
    pub fn span(&self) -> Option<Span> {
        self.timing().flatten()
    }

    /// Whether it has its times. Work that has not ended by a forced flush has none, and nor has
    /// work that CUPTI had no device memory to time. Its other fields are good.
    #[inline]
    pub fn is_complete(&self) -> bool {
        self.timing() != Some(None)
    }

    /// Its bytes, in the loaded release's layout. The pointers in them are dead or overwritten.
    pub fn bytes(&self) -> &'a [u8] {
        self.view().bytes
    }

    pub(crate) fn text_at(&self, offset: usize) -> Option<&'a str> {
        view::read::<8, _>(self.view(), offset)
    }

    /// `None` for a kind that has no span, or rightly lacks one at times.
    #[inline]
    fn timing(&self) -> Option<Option<Span>> {
        Some(match self {
            Self::Kernel(it) => it.span(),
            Self::NestedKernel(it) => it.span(),
            Self::Memcpy(it) => it.span(),
            Self::PeerMemcpy(it) => it.span(),
            Self::Memset(it) => it.span(),
            Self::Decompression(it) => it.span(),
            Self::Call(it) => it.span(),
            Self::Synchronization(it) => it.span(),
            Self::HostFunction(it) => it.span(),
            Self::Graph(it) => it.span(),
            Self::DeviceGraph(it) => it.span(),
            Self::GraphHostNode(it) => it.span(),
            Self::Overhead(it) => it.span(),
            Self::Jit(it) => it.span(),
            Self::OpenAcc(it) => it.span(),
            Self::OpenMp(it) => it.span(),
            Self::UnifiedMemory(it) => Some(it.span()?),
            _ => return None,
        })
    }
}

nvkit_core::open_enum! {
    /// What a hardware channel is for.
    pub enum ChannelKind {
        Unknown = CUPTI_CHANNEL_TYPE_INVALID "unknown",
        Compute = CUPTI_CHANNEL_TYPE_COMPUTE "compute",
        Copy = CUPTI_CHANNEL_TYPE_ASYNC_MEMCPY "copy",
        Decompression = CUPTI_CHANNEL_TYPE_DECOMP "decompression",
    }
}
