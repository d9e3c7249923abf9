//! The tables of GPUs, their MIG devices and their processes, and what is wrong with each GPU.

use std::collections::BTreeMap;
use std::fmt::Display;

use anstyle::Style;
#[cfg(target_os = "linux")]
use nvkit_trace::is_standing_by as can_be_traced;
use nvml::snapshot::{Metrics, Missing, NamedProcess, Reading, Sampler, Snapshot};
use nvml::{CudaVersion, HealthAction, HostFiles, MemoryInfo, Nvml, ProcessOwner};

use crate::Result;
use crate::machine::{GPU_TIMEOUT, Machine, START_TIMEOUT, explain, word};
use crate::render::terminal::Column::{Number, Text};
use crate::render::terminal::{Colour, FAULT, PLAIN, WARNING, WIDTH, escape, styled_table};
use crate::render::{health, output};

const METRICS: Metrics = Metrics::VERDICT
    .union(Metrics::NAME)
    .union(Metrics::TEMPERATURE)
    .union(Metrics::PERFORMANCE_STATE)
    .union(Metrics::POWER)
    .union(Metrics::ENFORCED_POWER_LIMIT)
    .union(Metrics::UTILIZATION)
    .union(Metrics::MEMORY)
    .union(Metrics::MEMORY_UNIFIED)
    .union(Metrics::PROCESSES)
    .union(Metrics::MIG_INSTANCES)
    .union(Metrics::MIG_FAILURES);

type Row<const N: usize> = (Style, [String; N]);

/// Returns the problems.
pub(crate) fn run(machine: &Machine) -> Result<Vec<String>> {
    let (text, problems) = show(machine, Colour::of_stdout())?;
    output::print(&(machine.heading() + &text))?;
    Ok(problems)
}

fn show(machine: &Machine, colour: Colour) -> Result<(String, Vec<String>)> {
    let host = machine.host_files();
    Ok(match host.ensure_awake() {
        Ok(()) => machine.start(START_TIMEOUT, Overview::of)?.show(colour),
        Err(_) => (sleepers(&host), Vec::new()),
    })
}

fn sleepers(host: &HostFiles) -> String {
    let gpus = host.gpus().into_iter().enumerate();
    let lines = gpus.map(|(index, gpu)| format!("GPU {index}, at {}, is asleep.\n", gpu.address()));
    String::from_iter(lines) + "`nvkit query` and `nvkit doctor` wake a GPU to read it.\n"
}

/// What could be read, and why the rest could not. One failure hides nothing else.
struct Overview {
    driver: Reading<String>,
    cuda: Reading<CudaVersion>,
    gpus: Vec<Snapshot>,
}

impl Overview {
    fn of(nvml: Nvml) -> nvml::Result<Self> {
        let builder = Sampler::builder(METRICS)
            .deadline(GPU_TIMEOUT)
            .let_sleep(true);
        Ok(Self {
            driver: nvml.driver_version().map_err(Missing::from),
            cuda: nvml.cuda_driver_version().map_err(Missing::from),
            gpus: builder.all_gpus(&nvml)?.poll(),
        })
    }

    /// The text, and the problems.
    fn show(&self, colour: Colour) -> (String, Vec<String>) {
        let mut system = Cells::default();
        let (driver, cuda) = (escape(&system.show(&self.driver)), system.show(&self.cuda));
        let mut text = format!("Driver {driver}, CUDA {cuda}\n\n");
        let mut problems = Vec::from_iter(system.faults.iter().map(|why| format!("driver: {why}")));

        let (mut gpus, mut migs, mut processes) = (Vec::new(), Vec::new(), Vec::new());
        for gpu in &self.gpus {
            let mut cells = Cells::default();
            gpus.push(gpu_row(gpu, &mut cells));
            if gpu.status.is_ok() {
                migs.extend(mig_rows(gpu, &mut cells));
                processes.extend(process_rows(gpu, &mut cells));
            }
            problems.extend(cells.faults.into_iter().map(|why| explain(gpu.index, why)));
        }
        if gpus.is_empty() {
            return (text + "No GPUs.\n", problems);
        }
        let gpu_columns = [
            ("GPU", Number),
            ("Name", Text(32)),
            ("Temp", Number),
            ("Perf", Number),
            ("Power", Number),
            ("Util", Number),
            ("Memory", Number),
        ];
        let mig_columns = [
            ("MIG", Number),
            ("Profile", Text(16)),
            ("Memory", Number),
            ("UUID", Text(40)),
        ];
        let process_columns = [
            ("GPU", Number),
            ("PID", Number),
            ("Type", Text(16)),
            ("Memory", Number),
            ("Process", Text(48)),
        ];
        text += &(styled_table(gpu_columns, gpus, colour) + "\n");
        let verdicts = String::from_iter(self.gpus.iter().filter_map(|it| verdict(it, colour)));
        if !verdicts.is_empty() {
            text += &(verdicts + "\n");
        }
        if !migs.is_empty() {
            text += &(styled_table(mig_columns, migs, colour) + "\n");
        }
        let is_known = |gpu: &Snapshot| matches!(gpu.status, Ok(()) | Err(Missing::Asleep));
        let is_whole = self.gpus.iter().all(is_known);
        let has_marks = processes.iter().any(|(_, row)| row[1].starts_with('*'));
        text += &match processes.is_empty() {
            true if is_whole => "No processes.\n".into(),
            true => "No processes are known, since a GPU cannot be read.\n".into(),
            false => styled_table(process_columns, processes, colour),
        };
        if has_marks {
            text += "* It stands by, so `nvkit trace --pid PID` can trace it.\n";
        }
        (text + &self.owners(colour), problems)
    }

    /// A table of its own, since a pod's UID would not fit beside a process's name.
    fn owners(&self, colour: Colour) -> String {
        let processes = self
            .gpus
            .iter()
            .flat_map(|it| it.processes.iter().flatten());
        let owners = processes.filter_map(|it| Some((it.info.pid, owner(&it.owner)?)));
        let row = |(pid, owner): (u32, _)| (PLAIN, [pid.to_string(), owner]);
        let rows = Vec::from_iter(BTreeMap::from_iter(owners).into_iter().map(row));
        let columns = [("PID", Number), ("Belongs to", Text(WIDTH))];
        match rows.is_empty() {
            true => String::new(),
            false => format!("\n{}", styled_table(columns, rows, colour)),
        }
    }
}

fn owner(owner: &ProcessOwner) -> Option<String> {
    let parts = [
        (owner.slurm_job.as_ref()).map(|id| format!("Slurm job {id}")),
        owner.pod_uid.as_ref().map(|uid| format!("pod {uid}")),
        // As Docker and crictl shorten it.
        (owner.container_id.as_ref()).map(|id| format!("container {id:.12}")),
    ];
    let parts = parts.into_iter().flatten();
    parts.reduce(|all, part| format!("{all}, {part}"))
}

/// `None` for a healthy GPU.
fn verdict(gpu: &Snapshot, colour: Colour) -> Option<String> {
    let text = format!(
        "GPU {}: {}",
        gpu.index,
        health::sentences(&gpu.health().ok()?)?
    );
    let options = textwrap::Options::new(WIDTH.into()).subsequent_indent("       ");
    Some(colour.paint(health_style(gpu), &textwrap::fill(&text, options)) + "\n")
}

fn health_style(gpu: &Snapshot) -> Style {
    match gpu.health() {
        Ok(health) if health.action() >= HealthAction::Reset => FAULT,
        Ok(health) if !health.reasons.is_empty() => WARNING,
        _ => PLAIN,
    }
}

fn gpu_row(gpu: &Snapshot, cells: &mut Cells) -> Row<7> {
    if let Err(why) = gpu.status {
        let row = partial_row([gpu.index.to_string(), cells.word(why)]);
        return (
            if cells.faults.is_empty() {
                PLAIN
            } else {
                FAULT
            },
            row,
        );
    }
    let mut watts = |power: Reading<nvml::Milliwatts>| {
        let watts = power.map(|power| format!("{:.0}", power.watts()));
        watts.map_err(|why| cells.word(why))
    };
    let power = match (watts(gpu.power), watts(gpu.enforced_power_limit)) {
        (Ok(draw), Ok(limit)) => format!("{draw} / {limit} W"),
        (Ok(draw), Err(_)) => format!("{draw} W"),
        (Err(word), _) => word,
    };
    let row = [
        gpu.index.to_string(),
        cells.show(&gpu.name),
        cells.show(&gpu.temperature),
        cells.show(&gpu.performance_state),
        power,
        cells.show(&gpu.utilization.map(|rates| rates.gpu)),
        match gpu.is_memory_unified {
            Ok(true) => "unified".into(),
            _ => cells.show(&gpu.memory.map(share)),
        },
    ];
    match cells.faults.is_empty() {
        true => (health_style(gpu), row),
        false => (FAULT, row),
    }
}

fn mig_rows(gpu: &Snapshot, cells: &mut Cells) -> Vec<Row<4>> {
    let instances = gpu.mig_instances.as_deref().unwrap_or_default();
    let failures = gpu.mig_failures.clone().unwrap_or_else(|why| vec![why]);
    let unread = |why| partial_row([gpu.index.to_string(), cells.word(why)]);
    let unread = Vec::from_iter(failures.into_iter().map(unread));
    let devices =
        (instances.iter()).flat_map(|it| it.devices.iter().map(move |device| (it, device)));
    let rows = devices.map(|(instance, device)| {
        [
            place(gpu.index, Some(instance.id), Some(device.id)),
            device.profile.clone(),
            cells.show(&instance.memory.map(share)),
            device.uuid.clone(),
        ]
    });
    rows.chain(unread).map(|row| (PLAIN, row)).collect()
}

fn process_rows(gpu: &Snapshot, cells: &mut Cells) -> Vec<Row<5>> {
    let lists = [
        ("compute", &gpu.compute_processes),
        ("graphics", &gpu.graphics_processes),
    ];
    let unlisted = lists.into_iter().filter_map(|(kind, list)| {
        let word = cells.word(*list.as_ref().err()?);
        Some(partial_row([gpu.index.to_string(), word, kind.into()]))
    });
    let listed = gpu.processes.iter().flatten().map(|process| {
        let NamedProcess { info, name, .. } = process;
        let kind = match (process.is_compute, process.is_graphics) {
            (true, true) => "compute+graphics",
            (true, false) => "compute",
            (false, _) => "graphics",
        };
        [
            place(gpu.index, info.gpu_instance_id, info.compute_instance_id),
            format!(
                "{}{}",
                if can_be_traced(info.pid) { "*" } else { "" },
                info.pid
            ),
            kind.into(),
            (info.used_memory).map_or("n/a".into(), |bytes| format!("{} MiB", mib(bytes))),
            name.as_deref().unwrap_or("?").into(),
        ]
    });
    unlisted.chain(listed).map(|row| (PLAIN, row)).collect()
}

#[cfg(not(target_os = "linux"))]
fn can_be_traced(_: u32) -> bool {
    false
}

/// A GPU's index, and under MIG the ids of the GPU instance and the compute instance.
fn place(index: u32, gpu_instance: Option<u32>, compute_instance: Option<u32>) -> String {
    match gpu_instance.zip(compute_instance) {
        Some((outer, inner)) => format!("{index}/{outer}/{inner}"),
        None => index.to_string(),
    }
}

fn partial_row<const N: usize>(cells: impl IntoIterator<Item = String>) -> [String; N] {
    let mut cells = cells.into_iter();
    std::array::from_fn(|_| cells.next().unwrap_or_default())
}

fn share(memory: MemoryInfo) -> String {
    format!("{} / {} MiB", mib(memory.used), mib(memory.total))
}

/// Rounded up, so that a little is never shown as none.
fn mib(bytes: u64) -> u64 {
    bytes.div_ceil(1 << 20)
}

/// Turns the readings of one subject into cells, and notes each cause of failure once.
#[derive(Default)]
struct Cells {
    faults: Vec<Missing>,
}

impl Cells {
    fn show(&mut self, reading: &Reading<impl Display>) -> String {
        (reading.as_ref()).map_or_else(|&why| self.word(why), ToString::to_string)
    }

    fn word(&mut self, why: Missing) -> String {
        // A denial is routine under MIG and in containers.
        let is_absent = matches!(why, Missing::Unsupported | Missing::Impossible);
        let is_routine = is_absent || matches!(why, Missing::Denied | Missing::Asleep);
        let is_alike = |noted: &Missing| match (*noted, why) {
            (Missing::Failed { status, .. }, Missing::Failed { status: new, .. }) => status == new,
            (noted, why) => noted == why,
        };
        if !is_routine && !self.faults.iter().any(is_alike) {
            self.faults.push(why);
        }
        if is_absent { "n/a" } else { word(why) }.into()
    }
}

#[cfg(test)]
mod tests;
