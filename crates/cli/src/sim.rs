//! The machine that `--sim` asks for.

use std::path::PathBuf;

use nvkit_sim::NvmlSim;

use crate::machine::Machine;

/// The real one without the option, and the built-in capture with no file.
pub(crate) fn machine(option: Option<&Option<PathBuf>>) -> Result<Machine, nvkit_sim::Error> {
    let load = |file: &Option<PathBuf>| file.as_ref().map_or_else(NvmlSim::new, NvmlSim::from_file);
    let sim = option.map(load).transpose()?;
    Ok(Machine { sim })
}
