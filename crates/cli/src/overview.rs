//! The table of GPUs and their processes.

use std::collections::BTreeMap;
use std::fmt::Display;

use nvml::{Device, Nvml, Status, TemperatureSensor};

use crate::terminal::Column::{Number, Text};
use crate::terminal::{escape, table};

/// What could be read, and why the rest could not. One failure hides nothing else.
pub(crate) struct Overview {
    pub(crate) text: String,
    pub(crate) problems: Vec<String>,
}

impl Overview {
    pub(crate) fn of(nvml: &Nvml) -> Self {
        let mut problems = Vec::new();
        let mut system = Cells::new("driver", &mut problems);
        let driver = escape(&system.show(nvml.driver_version()));
        let cuda = system.show(nvml.cuda_driver_version());
        let mut text = format!("Driver {driver}, CUDA {cuda}\n\n");
        let count = match nvml.device_count() {
            Ok(count) => count,
            Err(error) => {
                problems.push(error.to_string());
                return Self { text, problems };
            }
        };

        let (mut gpus, mut processes) = (Vec::new(), Vec::new());
        for index in 0..count {
            let mut cells = Cells::new(format_args!("GPU {index}"), &mut problems);
            match nvml.device_by_index(index) {
                Ok(gpu) => {
                    gpus.push(gpu_row(index, &gpu, &mut cells));
                    processes.extend(process_rows(index, &gpu, &mut cells));
                }
                Err(error) => gpus.push(partial_row([index.to_string(), cells.word(&error)])),
            }
        }
        let gpu_columns = [
            ("GPU", Number),
            ("Name", Text(24)),
            ("Temp", Number),
            ("Perf", Number),
            ("Power", Number),
            ("Util", Number),
            ("Memory", Number),
        ];
        let process_columns = [
            ("GPU", Number),
            ("PID", Number),
            ("Type", Text(16)),
            ("Memory", Number),
            ("Process", Text(36)),
        ];
        text += &match (gpus.is_empty(), processes.is_empty()) {
            (true, _) => "No GPUs.\n".to_owned(),
            (_, true) => table(gpu_columns, &gpus) + "\nNo processes.\n",
            _ => table(gpu_columns, &gpus) + "\n" + &table(process_columns, &processes),
        };
        Self { text, problems }
    }
}

fn gpu_row(index: u32, gpu: &Device, cells: &mut Cells<'_>) -> [String; 7] {
    let mut watts = |power: nvml::Result<nvml::Milliwatts>| {
        power
            .map(|power| format!("{:.0}", power.watts()))
            .map_err(|error| cells.word(&error))
    };
    let power = match (watts(gpu.power_usage()), watts(gpu.enforced_power_limit())) {
        (Ok(draw), Ok(limit)) => format!("{draw} / {limit} W"),
        (Ok(draw), Err(_)) => format!("{draw} W"),
        (Err(word), _) => word,
    };
    let memory = gpu.memory_info();
    [
        index.to_string(),
        cells.show(gpu.name()),
        cells.show(gpu.temperature(TemperatureSensor::Gpu)),
        cells.show(gpu.performance_state()),
        power,
        cells.show(gpu.utilization_rates().map(|rates| rates.gpu)),
        cells.show(memory.map(|m| format!("{} / {} MiB", mib(m.used), mib(m.total)))),
    ]
}

fn process_rows(index: u32, gpu: &Device, cells: &mut Cells<'_>) -> Vec<[String; 5]> {
    let mut rows = Vec::new();
    // A process can be in both lists, and once for each MIG instance that it uses.
    let mut kinds = BTreeMap::<_, (Vec<_>, _)>::new();
    for (kind, list) in [
        ("compute", gpu.running_compute_processes()),
        ("graphics", gpu.running_graphics_processes()),
    ] {
        match list {
            Ok(list) => list.into_iter().for_each(|process| {
                let key = (
                    process.pid,
                    process.gpu_instance_id,
                    process.compute_instance_id,
                );
                kinds
                    .entry(key)
                    .or_insert((Vec::new(), process))
                    .0
                    .push(kind);
            }),
            Err(error) => rows.push(partial_row([
                index.to_string(),
                cells.word(&error),
                kind.into(),
            ])),
        }
    }
    rows.extend(kinds.into_values().map(|(kinds, process)| {
        // The process may have ended since, or be in another PID namespace.
        let name = gpu
            .nvml()
            .process_name(process.pid)
            .unwrap_or_else(|_| "?".into());
        // Only a path loses its folders: a title such as "worker 1/4" is kept whole.
        let file = name
            .rsplit_once(['/', '\\'])
            .filter(|_| !name.contains(' '));
        [
            index.to_string(),
            process.pid.to_string(),
            kinds.join("+"),
            process
                .used_memory
                .map_or("n/a".into(), |bytes| format!("{} MiB", mib(bytes))),
            file.map_or(&*name, |(_, file)| file).to_owned(),
        ]
    }));
    rows
}

fn partial_row<const N: usize>(cells: impl IntoIterator<Item = String>) -> [String; N] {
    let mut cells = cells.into_iter();
    std::array::from_fn(|_| cells.next().unwrap_or_default())
}

/// Rounded up, so that a little is never shown as none.
fn mib(bytes: u64) -> u64 {
    bytes.div_ceil(1 << 20)
}

/// Turns the readings of one subject into cells, and notes each cause of failure once.
struct Cells<'a> {
    subject: String,
    noted: Vec<Option<Status>>,
    problems: &'a mut Vec<String>,
}

impl<'a> Cells<'a> {
    fn new(subject: impl Display, problems: &'a mut Vec<String>) -> Self {
        Self {
            subject: subject.to_string(),
            noted: Vec::new(),
            problems,
        }
    }

    fn show(&mut self, reading: nvml::Result<impl Display>) -> String {
        reading.map_or_else(|error| self.word(&error), |value| value.to_string())
    }

    fn word(&mut self, error: &nvml::Error) -> String {
        let word = match error.status() {
            _ if error.is_unsupported() => return "n/a".into(),
            // Routine under MIG and in containers.
            Some(Status::NoPermission) => return "denied".into(),
            Some(Status::GpuLost) => "lost",
            _ => "error",
        };
        if !self.noted.contains(&error.status()) {
            self.noted.push(error.status());
            self.problems.push(format!("{}: {error}", self.subject));
        }
        word.into()
    }
}

#[cfg(test)]
mod tests {
    use nvkit_sim::NvmlSim;
    use serde_json::json;

    use super::*;

    /// The overview's lines with single spaces, and its problems.
    fn overview(sim: &NvmlSim) -> (Vec<String>, Vec<String>) {
        let Overview { text, problems } = Overview::of(&sim.init().unwrap());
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
                "pid": pid, "usedGpuMemory": bytes, "gpuInstanceId": 0, "computeInstanceId": 0,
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
        sim.set("nvmlSystemGetProcessName(2)", "worker 1/4")
            .unwrap();
        sim.set("nvmlSystemGetProcessName(4000000)", "long".repeat(50))
            .unwrap();

        let (lines, problems) = overview(&sim);
        assert!(lines[3].starts_with("0 NVIDIA RTX PRO 6000 "), "{lines:#?}");
        assert_eq!(
            lines[6..9],
            [
                r"0 1 compute n/a \u{1b}[2J\n\u{202e}",
                "0 2 compute+graphics 1 MiB worker 1/4",
                "0 3 compute 0 MiB ?",
            ]
        );
        assert!(
            lines[9].starts_with("0 4000000 compute 131072 MiB longlong"),
            "{lines:#?}"
        );
        assert_eq!(problems, [""; 0]);
    }
}
