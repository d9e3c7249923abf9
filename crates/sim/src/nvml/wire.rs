//! C values as the JSON of a recording.

use std::ffi::c_char;

use nvml::raw::sys::*;
use serde_json::{Value, json};

pub(super) trait Wire: Sized {
    fn encode(&self) -> Value;
    fn decode(value: &Value) -> Option<Self>;

    /// Whether a caller has put the right version into this, if it has one.
    fn has_right_version(&self) -> bool {
        true
    }
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Wire for $number {
            fn encode(&self) -> Value {
                (*self).into()
            }
            fn decode(value: &Value) -> Option<Self> {
                value.as_number()?.as_i128()?.try_into().ok()
            }
        }
    )*};
}
numbers!(u8, u32, u64, i32);

macro_rules! enums {
    ($($name:ident),* $(,)?) => {$(
        impl Wire for $name {
            fn encode(&self) -> Value {
                self.0.into()
            }
            fn decode(value: &Value) -> Option<Self> {
                u32::decode(value).map(Self)
            }
        }
    )*};
}
enums! {
    nvmlBrandType_t, nvmlClockId_t, nvmlClockType_t, nvmlComputeMode_t, nvmlEnableState_t,
    nvmlPcieUtilCounter_t, nvmlPstates_t, nvmlReturn_t, nvmlSamplingType_t,
    nvmlTemperatureSensors_t, nvmlTemperatureThresholds_t, nvmlValueType_t,
}

macro_rules! structs {
    ($($name:ident $(@$version:ident)? { $($field:ident),* })*) => {$(
        impl Wire for $name {
            fn encode(&self) -> Value {
                json!({ $(stringify!($field): self.$field.encode()),* })
            }
            #[allow(clippy::needless_update)]
            fn decode(value: &Value) -> Option<Self> {
                Some(Self {
                    $($field: Wire::decode(value.get(stringify!($field))?)?,)*
                    ..Self::default()
                })
            }
            $(fn has_right_version(&self) -> bool {
                self.version == $version
            })?
        }
    )*};
}
structs! {
    nvmlBAR1Memory_t { bar1Total, bar1Free, bar1Used }
    nvmlMarginTemperature_v1_t @nvmlMarginTemperature_v1 { marginTemperature }
    nvmlMemory_t { total, free, used }
    nvmlMemory_v2_t @nvmlMemory_v2 { total, reserved, free, used }
    nvmlPciInfo_t { busIdLegacy, domain, bus, device, pciDeviceId, pciSubSystemId, busId }
    nvmlProcessInfo_v2_t { pid, usedGpuMemory, gpuInstanceId, computeInstanceId }
    nvmlUtilization_t { gpu, memory }
    Field { value_type, bits }
    Samples { value_type, ages, bits }
}

/// A field value. `bits` is the whole union, with whatever the driver left in its unused bytes.
#[derive(Default)]
pub(super) struct Field {
    pub(super) value_type: nvmlValueType_t,
    pub(super) bits: u64,
}

/// A sample buffer: how many microseconds ago each sample was taken, and its whole union.
#[derive(Default)]
pub(super) struct Samples {
    pub(super) value_type: nvmlValueType_t,
    pub(super) ages: Vec<u64>,
    pub(super) bits: Vec<u64>,
}

impl<T: Wire> Wire for Vec<T> {
    fn encode(&self) -> Value {
        self.iter().map(T::encode).collect()
    }
    fn decode(value: &Value) -> Option<Self> {
        value.as_array()?.iter().map(T::decode).collect()
    }
}

impl<T: Wire> Wire for (T, T) {
    fn encode(&self) -> Value {
        json!([self.0.encode(), self.1.encode()])
    }
    fn decode(value: &Value) -> Option<Self> {
        let [a, b] = Vec::<T>::decode(value)?.try_into().ok()?;
        Some((a, b))
    }
}

/// A C string without its NUL.
pub(super) struct Text(pub(super) Vec<c_char>);

impl Text {
    pub(super) fn until_nul(buffer: &[c_char]) -> Self {
        Self(buffer.iter().copied().take_while(|&c| c != 0).collect())
    }

    /// Fills `buffer`, NUL included, if it is large enough.
    pub(super) fn write(&self, buffer: &mut [c_char]) -> Option<()> {
        let (nul, text) = buffer.get_mut(..=self.0.len())?.split_last_mut()?;
        text.copy_from_slice(&self.0);
        *nul = 0;
        Some(())
    }
}

impl Wire for Text {
    fn encode(&self) -> Value {
        let bytes = self.0.iter().flat_map(|c| c.to_ne_bytes()).collect();
        String::from_utf8(bytes).map_or_else(|error| error.into_bytes().encode(), Value::from)
    }
    fn decode(value: &Value) -> Option<Self> {
        let bytes = value
            .as_str()
            .map(Vec::from)
            .or_else(|| Vec::<u8>::decode(value))?;
        Some(Self(
            bytes
                .into_iter()
                .map(|byte| c_char::from_ne_bytes([byte]))
                .collect(),
        ))
    }
}

impl<const N: usize> Wire for [c_char; N] {
    fn encode(&self) -> Value {
        Text::until_nul(self).encode()
    }
    fn decode(value: &Value) -> Option<Self> {
        let mut buffer = [0; N];
        Text::decode(value)?.write(&mut buffer).map(|()| buffer)
    }
}
