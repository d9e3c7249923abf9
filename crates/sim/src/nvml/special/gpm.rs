//! GPM: samples, and the metrics between two of them.

use nvkit_core::text;
use nvml::raw::sys::*;

use super::REFRESH;
use super::readings::decode;
use crate::nvml::answers::{Outcome, query};
use crate::nvml::call::{Call, constant};
use crate::nvml::machine::now;
use crate::nvml::resource::{Resource, Sample};
use crate::nvml::rules::GpmAnswer;

/// The most metrics that the recorded driver takes in one call.
const MOST_METRICS: u32 = 210;

pub(in crate::nvml) unsafe fn allocate(call: &mut Call<'_>) -> Outcome {
    // SAFETY: the function's contract.
    let to: &mut nvmlGpmSample_t = unsafe { call.target(0) }?;
    *to = call.machine.allocate(Resource::Sample(None));
    Ok(())
}

pub(in crate::nvml) fn sample(call: &mut Call<'_>) -> Outcome {
    if call
        .machine
        .answer(call.subject, "nvmlGpmQueryDeviceSupport")?
        == 0
    {
        return Err(NVML_ERROR_NOT_SUPPORTED);
    }
    if call.protocol.name == "nvmlGpmMigSampleGet" {
        let instance = query(
            "nvmlDeviceGetGpuInstanceById",
            &[call.argument::<u32>(1).into()],
        );
        (call.machine.answer(call.subject, &instance)).or(Err(NVML_ERROR_INVALID_ARGUMENT))?;
    }
    let (object, handle) = (call.subject, call.words[call.words.len() - 1]);
    *slot(call, handle.cast())? = Some(Sample {
        object,
        refresh: now() / REFRESH,
    });
    Ok(())
}

/// Does as the driver does with samples that are unfilled, too close together or the wrong way
/// round.
pub(in crate::nvml) unsafe fn metrics(call: &mut Call<'_>) -> Outcome {
    let request: *mut nvmlGpmMetricsGet_t = call.argument(0);
    // SAFETY: the function's contract. An older caller's array is shorter, so this makes no
    // reference to it.
    let (version, count, handles) = unsafe {
        (
            (*request).version,
            (*request).numMetrics,
            [(*request).sample1, (*request).sample2],
        )
    };
    if version != NVML_GPM_METRICS_GET_VERSION {
        return Err(NVML_ERROR_ARGUMENT_VERSION_MISMATCH);
    }
    if !(1..=MOST_METRICS).contains(&count) {
        return Err(NVML_ERROR_INVALID_ARGUMENT);
    }
    let samples = (*slot(call, handles[0])?).zip(*slot(call, handles[1])?);
    for index in 0..count as usize {
        // SAFETY: as above.
        let entry = unsafe { &mut (*request).metrics[index] };
        let answer = samples
            .ok_or(NVML_ERROR_UNINITIALIZED)
            .and_then(|(earlier, later)| {
                call.subject = later.object;
                let answer = call.stored(&[entry.metricId.into()])?;
                let metric: GpmAnswer = decode(call, &answer)?;
                entry.value = metric.value * f64::from(later.refresh.cmp(&earlier.refresh) as i8);
                entry.metricInfo.unit = constant(&text::from_buffer(&metric.unit));
                let name = nvml::gpm::GpmMetric(entry.metricId)
                    .name()
                    .unwrap_or_default();
                (entry.metricInfo.shortName, entry.metricInfo.longName) =
                    (constant(name), constant(name));
                Ok(())
            });
        entry.nvmlReturn = answer.err().unwrap_or(NVML_SUCCESS);
    }
    Ok(())
}

fn slot<'a>(call: &'a mut Call<'_>, handle: nvmlGpmSample_t) -> Outcome<&'a mut Option<Sample>> {
    match call.machine.resource(handle)? {
        Resource::Sample(sample) => Ok(sample),
        Resource::Events(_) => Err(NVML_ERROR_INVALID_ARGUMENT),
    }
}
