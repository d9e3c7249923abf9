//! The tables of GPUs, their MIG devices and their processes.

use std::fmt::Display;

use anstyle::Style;
#[cfg(target_os = "linux")]
use nvkit_trace::is_standing_by as can_be_traced;
use nvml::snapshot::{Metrics, MigInstance, Missing, NamedProcess, Reading, Sampler, Snapshot};
use nvml::{CudaVersion, MemoryInfo, Nvml, ThrottleReasons};

use crate::Result;
use crate::machine::{GPU_TIMEOUT, Machine, START_TIMEOUT, explain, word};
use crate::render::output;
use crate::render::terminal::Column::{Number, Text};
use crate::render::terminal::{Colour, FAULT, PLAIN, WARNING, escape, styled_table};

const METRICS: Metrics = Metrics::NAME
    .union(Metrics::TEMPERATURE)
    .union(Metrics::PERFORMANCE_STATE)
    .union(Metrics::POWER)
    .union(Metrics::ENFORCED_POWER_LIMIT)
    .union(Metrics::UTILIZATION)
    .union(Metrics::MEMORY)
    .union(Metrics::THROTTLE_REASONS)
    .union(Metrics::PROCESSES)
    .union(Metrics::MIG_INSTANCES);

/// The reasons that are no part of a healthy GPU's work.
const WARNING_REASONS: ThrottleReasons = ThrottleReasons::HW_SLOWDOWN
    .union(ThrottleReasons::HW_THERMAL_SLOWDOWN)
    .union(ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN)
    .union(ThrottleReasons::SW_THERMAL_SLOWDOWN);

type Row<const N: usize> = (Style, [String; N]);

/// Returns the problems.
pub(crate) fn run(machine: &Machine) -> Result<Vec<String>> {
    let overview = machine.start(START_TIMEOUT, Overview::of)?;
    let (text, problems) = overview.show(Colour::of_stdout());
    output::print(&(machine.heading() + &text))?;
    Ok(problems)
}

/// What could be read, and why the rest could not. One failure hides nothing else.
struct Overview {
    driver: Reading<String>,
    cuda: Reading<CudaVersion>,
    gpus: Vec<Snapshot>,
}

impl Overview {
    fn of(nvml: Nvml) -> nvml::Result<Self> {
        let builder = Sampler::builder(METRICS).deadline(GPU_TIMEOUT);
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
        if !migs.is_empty() {
            text += &(styled_table(mig_columns, migs, colour) + "\n");
        }
        let is_whole = self.gpus.iter().all(|gpu| gpu.status.is_ok());
        let has_marks = processes.iter().any(|(_, row)| row[1].starts_with('*'));
        text += &match processes.is_empty() {
            true if is_whole => "No processes.\n".into(),
            true => "No processes are known, since a GPU cannot be read.\n".into(),
            false => styled_table(process_columns, processes, colour),
        };
        if has_marks {
            text += "* It stands by, so `nvkit trace --pid PID` can trace it.\n";
        }
        (text, problems)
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
        cells.show(&gpu.memory.map(share)),
    ];
    match gpu.throttle_reasons {
        _ if !cells.faults.is_empty() => (FAULT, row),
        Ok(reasons) if reasons.intersects(WARNING_REASONS) => (WARNING, row),
        _ => (PLAIN, row),
    }
}

fn mig_rows(gpu: &Snapshot, cells: &mut Cells) -> Vec<Row<4>> {
    let instances: &[MigInstance] = match &gpu.mig_instances {
        Ok(instances) => instances,
        Err(why) => {
            return vec![(
                PLAIN,
                partial_row([gpu.index.to_string(), cells.word(*why)]),
            )];
        }
    };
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
    rows.map(|row| (PLAIN, row)).collect()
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
        // The second is routine under MIG and in containers.
        let is_routine = matches!(why, Missing::Unsupported | Missing::Denied);
        let is_alike = |noted: &Missing| match (*noted, why) {
            (Missing::Failed { status, .. }, Missing::Failed { status: new, .. }) => status == new,
            (noted, why) => noted == why,
        };
        if !is_routine && !self.faults.iter().any(is_alike) {
            self.faults.push(why);
        }
        match why {
            Missing::Unsupported => "n/a".into(),
            _ => word(why).into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use nvkit_sim::NvmlSim;
    use serde_json::json;

    use super::*;

    /// The overview's lines with single spaces, and its problems.
    fn overview(sim: &NvmlSim) -> (Vec<String>, Vec<String>) {
        let (text, problems) = Overview::of(sim.init().unwrap())
            .unwrap()
            .show(Colour(false));
        assert!(
            text.lines().all(|line| line.chars().count() <= 80),
            "{text}"
        );
        assert!(
            !text.contains(|c: char| c.is_control() && c != '\n'),
            "{text:?}"
        );
        let squeeze = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
        (text.lines().map(squeeze).collect(), problems)
    }

    #[test]
    fn unsupported_denied_lost_and_failed_stay_apart_and_hide_nothing_else() {
        let sim = NvmlSim::new().unwrap();
        sim.add_gpu().unwrap().lose();
        let gpu = sim.add_gpu().unwrap();
        for (query, answer) in [
            ("nvmlDeviceGetName", json!("Card")),
            ("nvmlDeviceGetTemperatureV(0)", json!(0)),
            ("nvmlDeviceGetPowerUsage", json!({ "error": 3 })),
            ("nvmlDeviceGetUtilizationRates", json!({ "error": 999 })),
            ("nvmlDeviceGetMemoryInfo_v2", json!({ "error": 4 })),
            (
                "nvmlDeviceGetComputeRunningProcesses",
                json!({ "error": 4 }),
            ),
        ] {
            gpu.set(query, answer).unwrap();
        }
        let (lines, problems) = overview(&sim);
        assert!(lines[3].starts_with("0 NVIDIA H"), "{lines:#?}");
        assert_eq!(lines[4..6], ["1 lost", "2 Card 0 C P0 n/a error denied"]);
        assert!(lines.contains(&"2 denied compute".into()), "{lines:#?}");
        assert_eq!(problems.len(), 2);
        assert!(problems[0].starts_with("GPU 1: ") && problems[0].contains("the GPU is lost"));
        assert!(problems[1].starts_with("GPU 2: nvmlDeviceGetUtilizationRates failed"));
    }

    #[test]
    fn a_process_is_listed_once_under_a_name_that_cannot_harm_the_terminal() {
        let sim = NvmlSim::new().unwrap();
        let process = |pid: u32, bytes: u64| {
            json!({
                "pid": pid, "usedGpuMemory": bytes,
                "gpuInstanceId": u32::MAX, "computeInstanceId": u32::MAX,
            })
        };
        let gpu = sim.gpu(0).unwrap();
        let compute = [
            process(1, u64::MAX),
            process(2, 1),
            process(3, 0),
            process(4_000_000, 1 << 37),
        ];
        gpu.set("nvmlDeviceGetComputeRunningProcesses", compute)
            .unwrap();
        gpu.set("nvmlDeviceGetGraphicsRunningProcesses", [process(2, 1)])
            .unwrap();
        gpu.set(
            "nvmlDeviceGetName",
            "NVIDIA RTX PRO 6000 Blackwell Server Edition",
        )
        .unwrap();
        sim.set("nvmlSystemGetProcessName(1)", "/bin/\x1b[2J\n\u{202e}")
            .unwrap();
        sim.set(
            "nvmlSystemGetProcessName(2)",
            "worker https://u:secret@host",
        )
        .unwrap();
        sim.set("nvmlSystemGetProcessName(4000000)", "long".repeat(50))
            .unwrap();

        let (lines, problems) = overview(&sim);
        assert!(lines[3].starts_with("0 NVIDIA RTX PRO 6000 "), "{lines:#?}");
        assert_eq!(
            lines[6..9],
            [
                r"0 1 compute n/a \u{1b}[2J\n\u{202e}",
                "0 2 compute+graphics 1 MiB worker",
                "0 3 compute 0 MiB ?",
            ]
        );
        assert!(
            lines[9].starts_with("0 4000000 compute 131072 MiB longlong"),
            "{lines:#?}"
        );
        assert_eq!(problems, [""; 0]);
    }

    #[test]
    fn the_widest_readings_still_fit() {
        let sim = NvmlSim::new().unwrap();
        let gpu = sim.gpu(0).unwrap();
        let memory = json!({ "total": 288_u64 << 30, "used": 200_u64 << 30 });
        for (query, answer) in [
            ("nvmlDeviceGetName", json!("显卡".repeat(15))),
            ("nvmlDeviceGetTemperatureV(0)", json!({ "error": 4 })),
            ("nvmlDeviceGetPerformanceState", json!(32)),
            ("nvmlDeviceGetPowerUsage", json!(1_350_000)),
            ("nvmlDeviceGetEnforcedPowerLimit", json!(1_400_000)),
            ("nvmlDeviceGetUtilizationRates", json!({ "error": 4 })),
            ("nvmlDeviceGetMemoryInfo_v2", memory),
        ] {
            gpu.set(query, answer).unwrap();
        }
        let (lines, _) = overview(&sim);
        let (name, rest) = lines[3].split_once(" denied Unknown ").unwrap();
        assert_eq!(rest, "1350 / 1400 W denied 204800 / 294912 MiB");
        // 16 columns are left, and each of these characters takes two.
        assert_eq!(name, "0 显卡显卡显卡…");
    }

    #[test]
    fn mig_devices_are_listed_and_processes_say_which_they_use() {
        let sim = NvmlSim::new().unwrap();
        let gpu = sim.gpu(0).unwrap();
        gpu.split(&["3g.40gb", "1g.10gb+me"]).unwrap();
        let process = json!([{ "pid": 7, "gpuInstanceId": 1, "computeInstanceId": 0 }]);
        gpu.set("nvmlDeviceGetComputeRunningProcesses", process)
            .unwrap();
        let polled = Overview::of(sim.init().unwrap()).unwrap().gpus.remove(0);
        let instances = polled.mig_instances.unwrap().into_iter();
        let parts = Vec::from_iter(instances.flat_map(|it| it.devices));
        let (lines, problems) = overview(&sim);
        let expected = [
            "MIG Profile Memory UUID".into(),
            format!("0/1/0 3g.40gb 0 / 40448 MiB {}", parts[0].uuid),
            format!("0/2/0 1g.10gb+me 0 / 9984 MiB {}", parts[1].uuid),
        ];
        assert_eq!((&lines[5..8], &problems[..]), (&expected[..], &[][..]));
        assert_eq!(lines[10], "0/1/0 7 compute 0 MiB ?");
    }

    #[test]
    fn a_hung_gpu_is_marked_and_colour_tells_it_from_a_hot_one() {
        let sim = NvmlSim::with_gpus(3).unwrap();
        sim.gpu(1)
            .unwrap()
            .throttle(ThrottleReasons::SW_THERMAL_SLOWDOWN);
        let _hang = sim.gpu(2).unwrap().hang();
        let (text, problems) = Overview::of(sim.init().unwrap())
            .unwrap()
            .show(Colour(true));
        let starts = [
            "\x1b[1mGPU  Name",
            "  0  NVIDIA",
            "\x1b[33m  1  NVIDIA",
            "\x1b[31m  2  hung\x1b[0m",
        ];
        for (line, start) in text.lines().skip(2).zip(starts) {
            assert!(line.starts_with(start), "{line:?}");
        }
        assert_eq!(
            problems,
            ["GPU 2: the driver does not answer; see the kernel log"]
        );
    }

    #[test]
    fn a_gpu_that_cannot_be_read_is_not_said_to_have_no_processes() {
        let sim = NvmlSim::new().unwrap();
        sim.gpu(0).unwrap().lose();
        let (lines, _) = overview(&sim);
        assert!(
            lines.last().unwrap().ends_with("a GPU cannot be read."),
            "{lines:#?}"
        );
    }
}
