//! `-L`, which prints a line for each GPU and each MIG device.

use std::io::Write;
use std::time::Duration;

use nvml::Device;
use nvml::snapshot::{Metrics, Missing, Reading, Sampler};

use super::dialect::Dialect;
use super::failure::Failure;
use super::outcome::Outcome;
use super::value::Absent;
use crate::machine::{Machine, START_TIMEOUT};
use crate::render::output;
use crate::render::terminal::escape;

/// Returns the exit code.
pub(crate) fn print(
    machine: &Machine,
    timeout: Duration,
    dialect: Dialect,
    stdout: &mut dyn Write,
) -> Result<u8, Failure> {
    machine.label().iter().for_each(|line| output::notice(line));
    let started = machine.start(START_TIMEOUT.saturating_add(timeout), move |nvml| {
        Sampler::builder(Metrics::NAME | Metrics::UUID)
            .deadline(timeout)
            .extra(|gpu| move |_| mig_lines(&gpu))
            .all_gpus(&nvml)
    });
    let mut sampler = started.map_err(Failure::Start)?;
    let gpus = sampler.poll_with_extra();
    // Shutting NVML down takes time, and could hang.
    std::mem::forget(sampler);

    let (mut text, mut outcome) = (String::new(), Outcome::new(dialect));
    for (gpu, mig_lines) in gpus {
        if !outcome.admit(&gpu) {
            continue;
        }
        let [name, uuid] = [&gpu.name, &gpu.uuid].map(|it| or_marker(it.clone()));
        text += &format!("GPU {}: {name} (UUID: {uuid})\n", gpu.index);
        match mig_lines {
            Ok(lines) => lines.into_iter().for_each(|line| match line {
                Ok(line) => text += &line,
                // It is another job's.
                Err(Missing::Denied) => {}
                Err(why) => outcome.unlisted(&gpu, "MIG devices", why),
            }),
            Err(why) => outcome.unlisted(&gpu, "MIG devices", why),
        }
    }
    outcome.problems.iter().for_each(|it| output::notice(it));
    outcome.check()?;
    dialect.write(stdout, &text)?;
    Ok(outcome.exit_code())
}

fn mig_lines(gpu: &Device) -> Reading<Vec<Reading<String>>> {
    match gpu.is_mig_enabled() {
        Ok(mode) if mode.current => {}
        Err(error) if !error.is_unsupported() => return Err(error.into()),
        _ => return Ok(Vec::new()),
    }
    let line = |(position, device): (u32, nvml::Result<Device>)| {
        let device = device?;
        // Its name is the GPU's, then "MIG", and then its profile.
        let name = or_marker(device.name());
        let profile = name.rsplit_once("MIG ").map_or(&*name, |(_, it)| it);
        let (index, uuid) = (device.index().unwrap_or(position), or_marker(device.uuid()));
        Ok(format!(
            "  MIG {profile:<11} Device {index:>2}: (UUID: {uuid})\n"
        ))
    };
    Ok((0..).zip(gpu.mig_device_results()?).map(line).collect())
}

fn or_marker(text: Result<String, impl Into<Absent>>) -> String {
    text.map_or_else(|why| why.into().marker(), |text| escape(&text))
}
