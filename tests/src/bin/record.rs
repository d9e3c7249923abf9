//! Records this machine for the simulator, while a workload keeps the GPU busy.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context, Result};
use nvkit_sim::Identifiers;
use nvkit_tests::read_only;
use nvkit_tests::workload::Workload;

fn main() -> Result<()> {
    let folder = PathBuf::from(env::args_os().nth(1).context("usage: record FOLDER")?);
    fs::create_dir_all(&folder)?;
    fs::write(
        folder.join("cupti.json"),
        nvkit_sim::record_cupti(&cupti::Cupti::load()?)?,
    )?;

    let nvml = read_only::nvml()?;
    let recording = Workload::new()?.busy(|| {
        // Long enough to fill the driver's sample buffers.
        thread::sleep(Duration::from_secs(15));
        nvkit_sim::capture(&nvml, Identifiers::Replace)
    })??;
    Ok(fs::write(folder.join("nvml.json"), recording)?)
}
