//! The ids of the readings that go by number.

/// A quantity that [`Device::field_value`](crate::Device::field_value) can read.
///
/// The constants are the header's, less `NVML_FI_DEV_` or `NVML_FI_`. The number is that of the
/// newest header; for the drivers that number a field differently, it is translated.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct FieldId(
    #[cfg_attr(feature = "serde", serde(deserialize_with = "FieldId::read"))] pub u32,
);

impl FieldId {
    /// This field of one part of the GPU: a link, a lane, a preset or a
    /// [`PowerScope`](crate::PowerScope), as the field has them.
    pub fn scoped(self, scope: impl Into<u32>) -> Field {
        let scope = scope.into();
        Field { id: self, scope }
    }

    /// The sum over every NVLink, for the throughput counters.
    pub fn all_links(self) -> Field {
        self.scoped(u32::MAX)
    }
}

/// A field with its scope. A bare [`FieldId`] converts to one with scope zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Field {
    /// The quantity.
    pub id: FieldId,
    /// The part of the GPU.
    pub scope: u32,
}

impl From<FieldId> for Field {
    fn from(id: FieldId) -> Self {
        Self { id, scope: 0 }
    }
}
