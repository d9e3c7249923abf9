//! `nvkit doctor`: what was found, whether it fits together, and what to do if not.

mod cupti;
mod finding;
mod host;
mod nvml;

use self::finding::{Finding, Level};
use self::host::Host;
use crate::Result;
use crate::machine::{Machine, START_TIMEOUT, within};
use crate::render::output;
use crate::render::terminal::Colour;

/// Returns the exit code. Each step is printed at once, since the next may hang.
pub(crate) fn run(machine: &Machine) -> Result<u8> {
    let (colour, mut has_error) = (Colour::of_stdout(), false);
    let mut show = |findings: Vec<Finding>| {
        has_error |= findings.iter().any(|it| it.level == Level::Error);
        output::print(&String::from_iter(
            findings.iter().map(|it| it.text(colour)),
        ))
    };
    output::print(&machine.heading())?;
    // A simulation has no kernel, and this machine's says nothing about it.
    let is_real = machine.sim.is_none();
    let host = (is_real && cfg!(target_os = "linux")).then(|| Host::read("/".as_ref()));
    show(host.iter().map(Host::driver).collect())?;

    let (findings, seen) = nvml::check(machine, host.as_ref());
    show(findings)?;
    let checked = within(START_TIMEOUT, move || cupti::check(is_real, &seen));
    let (findings, is_usable) = checked.unwrap_or_else(|cause| {
        let advice = "Look for NVRM or Xid lines in the kernel log.";
        (
            vec![Finding::warning("CUPTI", cause.to_string(), advice)],
            false,
        )
    });
    show(findings)?;
    show(
        host.filter(|_| is_usable)
            .iter()
            .flat_map(Host::counters)
            .collect(),
    )?;
    Ok(has_error.into())
}
