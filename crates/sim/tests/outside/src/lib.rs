//! Code that starts NVML itself, and knows nothing of the simulator.

use nvml::{Nvml, TemperatureSensor};

/// The highest temperature of any GPU, in words.
pub fn hottest() -> nvml::Result<String> {
    let nvml = Nvml::init()?;
    let mut highest = i32::MIN;
    for gpu in nvml.devices()? {
        highest = highest.max(gpu?.temperature(TemperatureSensor::Gpu)?.0);
    }
    Ok(format!("{highest} C, simulated: {}", nvml.is_simulated()))
}
