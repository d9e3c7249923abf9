//! Records this machine for the simulator: all three files, or only those that are named.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs, thread};

use anyhow::{Context, Result, bail};
use cupti::Cupti;
use nvkit_sim::Identifiers;
use nvkit_tests::workload::Workload;
use nvkit_tests::{program, read_only};

const FILES: [&str; 3] = ["cupti-stream.json", "cupti.json", "nvml.json"];

fn main() -> Result<()> {
    let folder = PathBuf::from(
        env::args_os()
            .nth(1)
            .context("usage: record FOLDER [FILE...]")?,
    );
    fs::create_dir_all(&folder)?;
    let mut files = Vec::from_iter(env::args().skip(2));
    if files.is_empty() {
        files.extend(FILES.map(String::from));
    }
    for file in files {
        fs::write(folder.join(&file), record(&file)?)?;
    }
    Ok(())
}

fn record(file: &str) -> Result<String> {
    Ok(match file {
        "cupti-stream.json" => {
            let cupti = Cupti::load()?;
            program::use_nvtx(&cupti);
            program::prepare(&cupti);
            nvkit_sim::record_cupti_stream(&cupti, || program::run("training", 0, 0))?
        }
        "cupti.json" => nvkit_sim::record_cupti(&Cupti::load()?)?,
        "nvml.json" => {
            let nvml = read_only::nvml()?;
            Workload::new()?.busy(|| {
                // Long enough to fill the driver's sample buffers.
                thread::sleep(Duration::from_secs(15));
                nvkit_sim::capture(&nvml, Identifiers::Replace)
            })??
        }
        _ => bail!("{file} is not one of {FILES:?}"),
    })
}
