//! What a scalar getter costs: the raw call, ours, and nvml-wrapper's.

use std::hint::black_box;

use anyhow::{Context, Result};
use nvkit_tests::bench::{interleave, pin, time};
use nvkit_tests::{allocations, read_only};
use nvml::raw::{self, sys};
use nvml::{Clock, TemperatureSensor};
use nvml_wrapper::enum_wrappers::device as peer;

const ROUNDS: usize = 2000;
const CALLS: u32 = 500;

fn main() -> Result<()> {
    let nvml = read_only::nvml()?;
    let gpu = nvml.device_by_index(0)?;
    let (api, handle) = (raw::api(&nvml), raw::handle(&gpu));
    let wrapper = nvml_wrapper::Nvml::init()?;
    let wrapped = wrapper.device_by_index(0)?;
    pin(1);

    println!("{}, driver {}", gpu.name()?, nvml.driver_version()?);
    println!("median ns a call, over {ROUNDS} interleaved rounds of {CALLS}");
    println!(
        "{:20} {:>7} {:>7} {:>7} {:>10} {:>13} {:>8} {:>11}",
        "getter", "raw", "nvkit", "wrapper", "nvkit/raw", "nvkit/wrapper", "raw/raw", "allocations"
    );
    // Each contender checks the status and hands on the value, as a caller would.
    macro_rules! row {
        ($method:ident($($ours:expr)?), ($($theirs:expr)?), $function:ident($($input:expr)?)) => {{
            let function = api.$function.context(stringify!($function))?;
            let raw = || {
                let mut value = Default::default();
                // SAFETY: the handle is live, and the function writes one value.
                assert!(unsafe { function(handle, $($input,)? &mut value) } == sys::NVML_SUCCESS);
                black_box(value);
            };
            let ours = || _ = black_box(gpu.$method($($ours)?).unwrap());
            let theirs = || _ = black_box(wrapped.$method($($theirs)?).unwrap());
            let [raw, again, nvkit, wrapper] = interleave(ROUNDS, [
                &mut || time(CALLS, raw),
                &mut || time(CALLS, raw),
                &mut || time(CALLS, ours),
                &mut || time(CALLS, theirs),
            ]);
            println!(
                "{:20} {raw:7.1} {nvkit:7.1} {wrapper:7.1} {:10.3} {:13.3} {:8.3} {:11}",
                stringify!($method),
                nvkit / raw,
                nvkit / wrapper,
                again / raw,
                allocations::during(|| _ = time(CALLS, ours)),
            );
        }};
    }
    row!(index(), (), nvmlDeviceGetIndex());
    row!(power_usage(), (), nvmlDeviceGetPowerUsage());
    row!(
        enforced_power_limit(),
        (),
        nvmlDeviceGetEnforcedPowerLimit()
    );
    row!(performance_state(), (), nvmlDeviceGetPerformanceState());
    row!(utilization_rates(), (), nvmlDeviceGetUtilizationRates());
    row!(
        clock_info(Clock::Sm),
        (peer::Clock::SM),
        nvmlDeviceGetClockInfo(sys::NVML_CLOCK_SM)
    );
    row!(
        temperature(TemperatureSensor::Gpu),
        (peer::TemperatureSensor::Gpu),
        nvmlDeviceGetTemperatureV()
    );
    Ok(())
}
