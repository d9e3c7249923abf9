//! PM sampling of a GPU that is always bound by its memory.
//!
//! `COUNTERS_UUID` has the GPU's UUID. `COUNTERS_STATUS` makes it fail with that status, and
//! `COUNTERS_WSL` makes its clock count from the boot.

use std::ffi::CStr;
use std::sync::Mutex;
use std::time::SystemTime;
use std::{env, ptr, slice};

use cupti::raw::sys::*;

const SHARES: [(&str, f64); 5] = [
    ("sm__cycles_active.", 99.0),
    ("sm__pipe_tensor_cycles_active_realtime.", 0.0),
    ("dram__read_throughput.", 60.0),
    ("dram__write_throughput.", 30.0),
    ("sm__inst_executed_realtime.", 5.0),
];

struct Sampling {
    interval: u64,
    /// The start of the first sample of the latest read, and how many that has.
    first: u64,
    count: u64,
}

static SAMPLING: Mutex<Sampling> = Mutex::new(Sampling {
    interval: 0,
    first: 0,
    count: 0,
});

fn now() -> u64 {
    if env::var_os("COUNTERS_WSL").is_some() {
        return crate::since_boot();
    }
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64
}

/// # Safety
///
/// They must be that many C strings.
unsafe fn shares(names: *mut *const std::ffi::c_char, count: usize) -> Option<Vec<f64>> {
    // SAFETY: the caller's promise.
    let names = unsafe { slice::from_raw_parts(names, count) }.iter();
    let share = |&name| {
        // SAFETY: as above.
        let name = unsafe { CStr::from_ptr(name) }.to_str().unwrap();
        Some(SHARES.iter().find(|it| name.starts_with(it.0))?.1)
    };
    names.map(share).collect()
}

#[unsafe(no_mangle)]
pub(crate) extern "C" fn cuDeviceGetUuid(to: &mut [u8; 16], _: i32) -> u32 {
    let digits = env::var("COUNTERS_UUID").unwrap()["GPU-".len()..].replace('-', "");
    *to = u128::from_str_radix(&digits, 16).unwrap().to_be_bytes();
    0
}

/// Defines functions that succeed unless they return early.
macro_rules! functions {
    ($($name:ident($it:tt: $ty:ty) $body:block)+) => {$(
        #[unsafe(no_mangle)]
        pub(crate) unsafe extern "C" fn $name($it: &mut $ty) -> CUptiResult {
            $body
            CUPTI_SUCCESS
        }
    )+};
}

functions! {
    cuptiProfilerInitialize(_: ()) {
        if let Ok(status) = env::var("COUNTERS_STATUS") {
            return CUptiResult(status.parse().unwrap());
        }
    }
    cuptiDeviceGetChipName(it: CUpti_Device_GetChipName_Params) {
        it.pChipName = c"GH100".as_ptr();
    }
    cuptiProfilerHostGetSupportedChips(it: CUpti_Profiler_Host_GetSupportedChips_Params) {
        (it.numChips, it.ppChipNames) = (1, Box::leak(Box::new(c"GH100".as_ptr())));
    }
    cuptiProfilerHostInitialize(it: CUpti_Profiler_Host_Initialize_Params) {
        it.pHostObject = ptr::dangling_mut();
    }
    cuptiProfilerHostDeinitialize(_: ()) {}
    cuptiProfilerHostConfigAddMetrics(it: CUpti_Profiler_Host_ConfigAddMetrics_Params) {
        // SAFETY: the caller keeps the function's contract.
        if unsafe { shares(it.ppMetricNames, it.numMetrics) }.is_none() {
            return CUPTI_ERROR_INVALID_METRIC_NAME;
        }
    }
    cuptiProfilerHostGetConfigImageSize(_: ()) {}
    cuptiProfilerHostGetConfigImage(_: ()) {}
    cuptiProfilerHostGetNumOfPasses(it: CUpti_Profiler_Host_GetNumOfPasses_Params) {
        it.numOfPasses = 1;
    }
    cuptiProfilerHostEvaluateToGpuValues(it: CUpti_Profiler_Host_EvaluateToGpuValues_Params) {
        // SAFETY: the caller keeps the function's contract.
        unsafe {
            let values = shares(it.ppMetricNames, it.numMetrics).unwrap();
            it.pMetricValues.copy_from(values.as_ptr(), values.len());
        }
    }

    cuptiPmSamplingGetCounterAvailability(_: ()) {}
    cuptiPmSamplingEnable(_: ()) {}
    cuptiPmSamplingSetConfig(it: CUpti_PmSampling_SetConfig_Params) {
        SAMPLING.lock().unwrap().interval = it.samplingInterval;
    }
    cuptiPmSamplingStart(_: ()) {
        let sampling = &mut *SAMPLING.lock().unwrap();
        (sampling.first, sampling.count) = (now(), 0);
    }
    cuptiPmSamplingStop(_: ()) {}
    cuptiPmSamplingDisable(_: ()) {}
    cuptiPmSamplingGetCounterDataSize(_: ()) {}
    cuptiPmSamplingCounterDataImageInitialize(_: ()) {}
    cuptiPmSamplingDecodeData(_: ()) {
        let it = &mut *SAMPLING.lock().unwrap();
        it.first += it.count * it.interval;
        it.count = now().saturating_sub(it.first) / it.interval;
    }
    cuptiPmSamplingGetCounterDataInfo(it: CUpti_PmSampling_GetCounterDataInfo_Params) {
        it.numCompletedSamples = SAMPLING.lock().unwrap().count as usize;
    }
    cuptiPmSamplingCounterDataGetSampleInfo(it: CUpti_PmSampling_CounterData_GetSampleInfo_Params) {
        let sampling = SAMPLING.lock().unwrap();
        it.startTimestamp = sampling.first + it.sampleIndex as u64 * sampling.interval;
        it.endTimestamp = it.startTimestamp + sampling.interval;
    }
}
