//! Readings by number: hundreds of counters and states, many of which have no function.

use crate::Field;
use crate::library::Numbering;
use crate::prelude::*;

pub(crate) const FUNCTION: &str = "nvmlDeviceGetFieldValues";

records! {
    /// The reading of one field.
    #[derive(Copy)]
    pub struct FieldValue from (field, raw): (Field, nvmlFieldValue_t) {
        /// What was asked for.
        field: Field = field,
        /// The reading, in the field's own unit.
        value: Value = (raw.valueType, raw.value),
        /// When it was taken.
        timestamp: SystemTime = raw.timestamp.max(0).cast_unsigned(),
        /// How long the driver took over it.
        latency: Duration = micros(raw.latencyUsec.max(0).cast_unsigned()),
    }
}

/// # Field values
///
/// Hundreds of counters and states go by a [`FieldId`](crate::FieldId), and many have no other
/// method. Each has a unit of its own, which NVIDIA's header gives. A field that the GPU or the
/// driver lacks is [unsupported](Error::is_unsupported), and fails no other.
///
/// ```
/// use nvml::FieldId;
///
/// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
/// for result in gpu.field_values_for([FieldId::MEMORY_TEMP, FieldId::PCIE_REPLAY_COUNTER])? {
///     let reading = result?;
///     println!("{}: {}", reading.field.id, reading.value);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl Device {
    /// Reads one field.
    ///
    /// ```
    /// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
    /// use nvml::{FieldId, OptionalExt};
    ///
    /// let milliwatts = gpu.field_value(FieldId::POWER_INSTANT)?.value;
    /// let link_3 = FieldId::NVLINK_THROUGHPUT_DATA_TX.scoped(3u32);
    /// let kib_sent = gpu.field_value(link_3).optional()?.map(|reading| reading.value);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// A field that is newer than the driver is [unsupported](Error::is_unsupported). A MIG device
    /// that has been destroyed fails with [`Status::InvalidArgument`], which is not.
    ///
    /// Calls `nvmlDeviceGetFieldValues`.
    #[doc(alias = "nvmlDeviceGetFieldValues")]
    pub fn field_value(&self, field: impl Into<Field>) -> Result<FieldValue> {
        let field = field.into();
        let mut request = self.request(field)?;
        let handle = self.handle();
        // SAFETY: the function fills in as many structs as it is told of.
        unsafe {
            call!(
                self.api(),
                nvmlDeviceGetFieldValues(handle, 1, &mut request)
            )
        }
        .and_then(|()| answer(FUNCTION, field, request))
        .map_err(|error| self.refusal(field, error))
    }

    /// Reads several fields, each with a result of its own. It is no faster than one by one.
    ///
    /// Calls `nvmlDeviceGetFieldValues`.
    #[doc(alias = "nvmlDeviceGetFieldValues")]
    pub fn field_values_for(
        &self,
        fields: impl IntoIterator<Item = impl Into<Field>>,
    ) -> Result<Vec<Result<FieldValue>>> {
        let (api, handle) = (self.api(), self.handle());
        let fields: Vec<Field> = fields.into_iter().map(Into::into).collect();
        // SAFETY: the function fills in as many structs as it is told of.
        let answers = self.batch(FUNCTION, &fields, |count, to| unsafe {
            call!(api, nvmlDeviceGetFieldValues(handle, count, to))
        });
        let fields = fields.into_iter();
        match answers {
            // The whole call was refused, so only asking for each tells which the driver lacks.
            Err(error) if self.lacks_field(&error) => {
                Ok(fields.map(|field| self.field_value(field)).collect())
            }
            answers => Ok(fields
                .zip(answers?)
                .map(|(field, answer)| answer.map_err(|error| self.refusal(field, error)))
                .collect()),
        }
    }

    /// Reads a field that is a count or a code.
    pub(crate) fn field_count(&self, field: impl Into<Field>) -> Result<u64> {
        let value = self.field_value(field)?.value;
        value.to_u64().ok_or(Error::BadAnswer {
            function: FUNCTION,
            problem: "gave a number that is no count",
        })
    }

    fn batch(
        &self,
        function: &'static str,
        fields: &[Field],
        call: impl FnOnce(i32, *mut nvmlFieldValue_t) -> Result<()>,
    ) -> Result<Vec<Result<FieldValue>>> {
        let requests = fields.iter().map(|&field| self.request(field));
        let mut requests = requests.collect::<Result<Vec<_>>>()?;
        let count = requests.len().try_into().or(Err(Error::BadArgument {
            argument: "list of fields",
            problem: "is longer than NVML can count",
        }))?;
        // NVML calls an empty list an invalid argument.
        if count > 0 {
            call(count, requests.as_mut_ptr())?;
        }
        let answers = fields.iter().zip(requests);
        Ok(answers
            .map(|(&field, raw)| answer(function, field, raw))
            .collect())
    }

    fn request(&self, Field { id, scope }: Field) -> Result<nvmlFieldValue_t> {
        let has_moved = matches!(id.0, 199 | 200 | 251..=273);
        let numbering = match self.nvml().field_numbering() {
            _ if !has_moved => Numbering::Current,
            known => match known.get() {
                Some(&numbering) => numbering,
                None => {
                    let numbering = Numbering::of(&self.nvml().driver_version()?)?;
                    *known.get_or_init(|| numbering)
                }
            },
        };
        Ok(nvmlFieldValue_t {
            fieldId: numbering.translate(id.0),
            scopeId: scope,
            ..Default::default()
        })
    }

    fn refusal(&self, field: Field, error: Error) -> Error {
        if self.lacks_field(&error) {
            return Error::UnknownField { field };
        }
        error
    }

    /// The driver has one status for a field that it lacks and for a handle that has died, as that
    /// of a destroyed MIG device has. A question that takes only the handle tells them apart.
    #[cold]
    fn lacks_field(&self, error: &Error) -> bool {
        error.is_invalid_argument_of(FUNCTION)
            && !self.index().is_err_and(|error| error.is_no_such_device())
    }
}

impl Control<'_, Device> {
    /// Sets counters back to zero, each with a result of its own.
    ///
    /// Calls `nvmlDeviceClearFieldValues`.
    #[doc(alias = "nvmlDeviceClearFieldValues")]
    pub fn clear_field_values(
        &self,
        fields: impl IntoIterator<Item = impl Into<Field>>,
    ) -> Result<Vec<Result<()>>> {
        let (api, handle) = (self.0.api(), self.0.handle());
        let fields: Vec<Field> = fields.into_iter().map(Into::into).collect();
        // SAFETY: the function fills in as many structs as it is told of.
        let results = self
            .0
            .batch("nvmlDeviceClearFieldValues", &fields, |count, to| unsafe {
                call!(api, nvmlDeviceClearFieldValues(handle, count, to))
            })?;
        Ok(results.into_iter().map(|result| result.map(drop)).collect())
    }
}

fn answer(function: &'static str, field: Field, raw: nvmlFieldValue_t) -> Result<FieldValue> {
    check(function, raw.nvmlReturn)?;
    Ok(FieldValue::from_raw((field, raw)))
}
