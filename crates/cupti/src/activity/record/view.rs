//! Reading a record's fields from its bytes, and the macro whose rows say how.
//!
//! No reference to a C struct is ever formed: an older library's record is shorter than it.

use cupti_sys::{CUpti_ActivityKind, RecordHistory};

use crate::activity::Kind;
use crate::activity::contents::{Contents, Place, bytes_at, kind_of};
use crate::{Dim3, Span, Timestamp};

/// One record, and the copies of what it pointed to.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) contents: &'a Contents,
}

impl<'a> View<'a> {
    #[inline]
    pub(super) fn kind(self) -> Kind {
        kind_of(self.bytes).0.into()
    }

    /// The unsigned number of `size` bytes at `offset`, or zero if that is past the end.
    #[inline(always)]
    pub(super) fn bits(self, offset: usize, size: usize) -> u64 {
        match size {
            1 => self.bytes.get(offset).map_or(0, |&byte| byte.into()),
            2 => bytes_at(self.bytes, offset)
                .map_or(0, u16::from_ne_bytes)
                .into(),
            4 => bytes_at(self.bytes, offset)
                .map_or(0, u32::from_ne_bytes)
                .into(),
            _ => bytes_at(self.bytes, offset).map_or(0, u64::from_ne_bytes),
        }
    }

    #[inline(always)]
    pub(super) fn word(self, offset: usize) -> u32 {
        self.bits(offset, 4) as u32
    }

    /// The `count` words from `offset` on, or as many as there are.
    pub(super) fn words(self, offset: usize, count: usize) -> impl Iterator<Item = u32> + 'a {
        words(self.bytes.get(offset..).unwrap_or_default()).take(count)
    }

    #[inline(always)]
    pub(super) fn dim(self, offset: usize) -> Dim3 {
        Dim3::new(
            self.word(offset),
            self.word(offset + 4),
            self.word(offset + 8),
        )
    }

    #[inline(always)]
    pub(super) fn span(self, start: usize, end: usize) -> Option<Span> {
        Span::known(self.bits(start, 8), self.bits(end, 8))
    }

    pub(super) fn uuid(self, offset: usize) -> [u8; 16] {
        bytes_at(self.bytes, offset).unwrap_or_default()
    }

    /// The copy of what the pointer at `offset` pointed to.
    pub(super) fn blob(self, offset: usize) -> Option<Self> {
        let bytes = self.contents.blob(Place(self.bits(offset, 8)))?;
        Some(Self { bytes, ..self })
    }

    #[inline]
    pub(super) fn is_from(self, version: u32) -> bool {
        self.contents.version >= version
    }
}

pub(super) fn words(bytes: &[u8]) -> impl Iterator<Item = u32> + '_ {
    bytes.as_chunks().0.iter().copied().map(u32::from_ne_bytes)
}

/// The numbers of the bits that are set in a mask of several words.
pub(super) fn set_bits(mask: impl Iterator<Item = u32>) -> impl Iterator<Item = u32> {
    let of_word = |(index, word): (u32, u32)| {
        (0..32)
            .filter(move |bit| word >> bit & 1 == 1)
            .map(move |bit| index * 32 + bit)
    };
    (0..).zip(mask).flat_map(of_word)
}

/// What a field can be read as.
pub(super) trait FromField<'a> {
    /// The bytes of the widest field that it holds whole.
    const WIDTH: usize;
    fn from_field(bits: u64, contents: &'a Contents) -> Self;
}

macro_rules! from_field {
    ($($ty:ty, $width:literal, |$bits:ident, $contents:pat_param| $body:expr;)+) => {$(
        impl<'a> FromField<'a> for $ty {
            const WIDTH: usize = $width;
            #[inline(always)]
            fn from_field($bits: u64, $contents: &'a Contents) -> Self {
                $body
            }
        }
    )+};
}

from_field! {
    bool, 4, |bits, _| bits != 0;
    u16, 2, |bits, _| bits as _;
    u32, 4, |bits, _| bits as _;
    i32, 4, |bits, _| bits as _;
    u64, 8, |bits, _| bits;
    i64, 8, |bits, _| bits as _;
    Option<Timestamp>, 8, |bits, _| Timestamp::known(bits);
    Option<&'a str>, 8, |bits, contents| contents.text(Place(bits));
    &'a str, 8, |bits, contents| contents.text(Place(bits)).unwrap_or_default();
}

/// Reads a field of `SIZE` bytes, and fails to compile if `T` would cut it short.
#[inline(always)]
pub(super) fn read<'a, const SIZE: usize, T: FromField<'a>>(view: View<'a>, offset: usize) -> T {
    const { assert!(SIZE <= T::WIDTH) };
    T::from_field(view.bits(offset, SIZE), view.contents)
}

pub(super) const fn smallest_size(kind: CUpti_ActivityKind) -> usize {
    let (mut sizes, mut smallest) = (RecordHistory::of(kind).unwrap().sizes, usize::MAX);
    while let [(_, size), rest @ ..] = sizes {
        (sizes, smallest) = (rest, if *size < smallest { *size } else { smallest });
    }
    smallest
}

/// An enum, from its number.
#[inline]
pub(super) fn named<T: From<u32>>(number: u32) -> T {
    number.into()
}

#[inline]
pub(super) fn some_named<T: From<u32>>(number: u32) -> Option<T> {
    Some(number.into())
}

#[inline]
pub(super) fn nonzero<T: Default + PartialEq>(number: T) -> Option<T> {
    (number != T::default()).then_some(number)
}

/// A device, a channel or a node, which count from zero.
#[inline]
pub(super) fn index(number: u32) -> Option<u32> {
    (number != u32::MAX).then_some(number)
}

/// A context, a stream or an event. "None" is all ones in some releases, and zero in others.
#[inline]
pub(super) fn id(number: u32) -> Option<u32> {
    index(number).and_then(nonzero)
}

/// The value of one field: `field!(view, Struct.member.member)`.
macro_rules! field {
    ($view:expr, $raw:ident $(.$field:ident)+) => {{
        const SIZE: usize = crate::ffi::shape::size_of_field!($raw, $($field).+);
        super::view::read::<SIZE, _>($view, std::mem::offset_of!($raw, $($field).+))
    }};
}
pub(super) use field;

/// Declares the types of records, each over the newest struct of its kind.
///
/// `with` lists the methods that many records share, and `also` those that are written by hand,
/// for `Debug` and serde. A row is `fn name() -> Type = member [since "release"] [=> conversion];`.
/// The build fails unless `since` is just what the headers of past releases say.
macro_rules! records {
    ($(
        $(#[$meta:meta])*
        pub struct $name:ident: $raw:ident = $kind:ident {
            $(with $($common:ident)+;)?
            $(also $($also:ident)+;)?
            $(
                $(#[$row_meta:meta])*
                fn $method:ident() -> $ty:ty
                    = $($field:ident).+ $(since $since:literal)? $(=> $convert:expr)?;
            )*
        }
    )+) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy)]
        pub struct $name<'a>(pub(super) super::view::View<'a>);

        impl<'a> $name<'a> {
            /// The record, with one check of its length in place of one for each field.
            #[inline(always)]
            fn view(&self) -> super::view::View<'a> {
                let smallest = const { super::view::smallest_size(cupti_sys::$kind) };
                assert!(self.0.bytes.len() >= smallest, "a shorter record has no type");
                self.0
            }

            $($(super::view::common!($common, $raw, $kind);)+)?
            $(super::view::row! {
                $raw, $kind,
                $(#[$row_meta])*
                fn $method() -> $ty = $($field).+ $(since $since)? $(=> $convert)?
            })*
        }

        impl std::fmt::Debug for $name<'_> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name))
                    $($(.field(stringify!($common), &self.$common()))+)?
                    $($(.field(stringify!($also), &self.$also()))+)?
                    $(.field(stringify!($method), &self.$method()))*
                    .finish()
            }
        }

        #[cfg(feature = "serde")]
        impl serde::Serialize for $name<'_> {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                use serde::ser::SerializeStruct;
                const FIELDS: &[&str] = &[
                    $($(stringify!($common),)+)? $($(stringify!($also),)+)? $(stringify!($method),)*
                ];
                let mut to = to.serialize_struct(stringify!($name), FIELDS.len())?;
                $($(to.serialize_field(stringify!($common), &self.$common())?;)+)?
                $($(to.serialize_field(stringify!($also), &self.$also())?;)+)?
                $(to.serialize_field(stringify!($method), &self.$method())?;)*
                to.end()
            }
        }
    )+};
}
pub(super) use records;

macro_rules! row {
    (
        $raw:ident, $kind:ident, $(#[$meta:meta])*
        fn $method:ident() -> $ty:ty
            = $($field:ident).+ $(since $since:literal)? $(=> $convert:expr)?
    ) => {
        $(#[$meta])*
        $(#[doc = concat!("\n\nFrom CUPTI ", $since, ".")])?
        #[inline]
        pub fn $method(&self) -> $ty {
            const {
                let history = cupti_sys::RecordHistory::of(cupti_sys::$kind).unwrap();
                let added = match history.added_in(std::mem::offset_of!($raw, $($field).+)) {
                    Some(release) => release,
                    None => 0,
                };
                let since = 0 $(+ crate::release::version($since))?;
                assert!(added == since || !cupti_sys::LAYOUTS_ARE_CHECKED);
            }
            $(if !self.0.is_from(const { crate::release::version($since) }) {
                return None;
            })?
            $(($convert))?(super::view::field!(self.view(), $raw $(.$field)+))
        }
    };
}
pub(super) use row;

macro_rules! common {
    (span, $raw:ident, $kind:ident) => {
        /// When it ran. It is `None` if it had not ended by a forced flush, or was not timed.
        #[inline]
        pub fn span(&self) -> Option<crate::Span> {
            self.view().span(std::mem::offset_of!($raw, start), std::mem::offset_of!($raw, end))
        }
    };
    (timestamp, $($of:ident),+) => {
        super::view::row! { $($of,)+
            /// When it happened.
            fn timestamp() -> Option<crate::Timestamp> = timestamp
        }
    };
    (device_id, $($of:ident),+) => {
        super::view::row! { $($of,)+
            /// The device, as CUDA numbers them.
            fn device_id() -> u32 = deviceId
        }
    };
    (context_id, $($of:ident),+) => {
        super::view::row! { $($of,)+
            /// CUPTI's number for the context.
            fn context_id() -> u32 = contextId
        }
    };
    (stream_id, $($of:ident),+) => {
        super::view::row! { $($of,)+
            /// CUPTI's number for the stream.
            fn stream_id() -> u32 = streamId
        }
    };
    (correlation_id, $($of:ident),+) => {
        super::view::row! { $($of,)+
            /// The number that it shares with the call that caused it.
            fn correlation_id() -> u32 = correlationId
        }
    };
    (process_id, $($of:ident),+) => {
        super::view::row! { $($of,)+
            /// The process.
            fn process_id() -> u32 = processId
        }
    };
    (thread_id, $($of:ident),+) => {
        super::view::row! { $($of,)+
            /// The thread: see
            /// [`SYSTEM_THREAD_IDS`](crate::activity::Attribute::SYSTEM_THREAD_IDS).
            fn thread_id() -> u32 = threadId
        }
    };
    (graph_id, $($of:ident),+) => {
        super::view::row! { $($of,)+
            /// The executable graph, if it ran as part of one.
            fn graph_id() -> Option<u32> = graphId => super::view::nonzero
        }
    };
    (graph_node_id, $($of:ident),+) => {
        super::view::row! { $($of,)+
            /// Its node in that graph.
            fn graph_node_id() -> Option<u64> = graphNodeId => super::view::nonzero
        }
    };
    (channel_id, $($of:ident),+) => {
        super::view::row! { $($of,)+
            /// The hardware channel that carried it, unless the GPU launched it.
            fn channel_id() -> Option<u32> = channelID => super::view::index
        }
    };
    (channel_kind, $($of:ident),+) => {
        super::view::row! { $($of,)+
            /// What that channel is for.
            fn channel_kind() -> super::ChannelKind = channelType => super::view::named
        }
    };
}
pub(super) use common;
