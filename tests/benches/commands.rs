//! `nvkit query` beside nvidia-smi, and `nvkit serve` beside nvitop-exporter.

use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use nvkit_tests::bench::{interleave, pin};
use nvkit_tests::served::{Daemon, Exporter, free_address};
use nvkit_tests::traced::{nvkit, text};
use nvkit_tests::wait::until;
use nvkit_tests::workload::Workload;

/// The exporter's longest cycle, but for its hourly check of the infoROM.
const SECONDS: u32 = 60;

/// The seconds between scrapes.
const PERIODS: [u32; 2] = [1, 15];

fn main() {
    // Children inherit the CPU.
    thread::spawn(|| {
        pin(1);
        queries();
    })
    .join()
    .unwrap();

    println!(
        "| GPU | Scraped every, s | CPU, ms a second: nvkit | nvitop-exporter | Ratio | \
         Memory, MiB: nvkit | nvitop-exporter | Ratio |"
    );
    let pairs = thread::spawn(exporters).join().unwrap();
    measure("Idle", &pairs);
    Workload::new()
        .unwrap()
        .busy(|| measure("One process", &pairs))
        .unwrap();
}

fn queries() {
    // nvidia-smi's own, since it refuses those of a newer driver.
    let help = Command::new("nvidia-smi").arg("--help-query-gpu").output();
    let [help, _] = text(&help.unwrap());
    let paragraphs = help.split("\n\n\"").skip(1);
    let all = Vec::from_iter(paragraphs.filter_map(|it| it.split('"').next())).join(",");
    let usual = "index,name,utilization.gpu,memory.used,memory.total,temperature.gpu,power.draw";
    println!("| Fields | nvidia-smi, ms | nvkit, ms | Ratio | nvidia-smi / itself |");
    for (title, rounds, query) in [
        ("Index", 101, "--query-gpu=index".into()),
        ("Seven usual ones", 101, format!("--query-gpu={usual}")),
        ("All", 11, format!("--query-gpu={all}")),
        (
            "Processes",
            101,
            "--query-compute-apps=pid,name,used_memory".into(),
        ),
    ] {
        let time = |command: &mut Command| {
            let start = Instant::now();
            let status = command
                .args([&query, "--format=csv"])
                .stdout(Stdio::null())
                .status();
            assert!(status.unwrap().success());
            start.elapsed().as_secs_f64() * 1e3
        };
        let smi = || time(&mut Command::new("nvidia-smi"));
        let [mut first, mut second] = [smi; 2];
        let [theirs, ours, again] = interleave(
            rounds,
            [&mut first, &mut || time(nvkit().arg("query")), &mut second],
        );
        println!(
            "| {title} | {theirs:.1} | {ours:.1} | {:.2} | {:.2} |",
            ours / theirs,
            again / theirs
        );
    }
}

/// Ours and theirs for each period, all polling once a second, each on a CPU of its own.
fn exporters() -> [[Exporter; 2]; 2] {
    let mut cpus = 1..;
    let mut on_next_cpu = |start: fn() -> Exporter| {
        let cpu = cpus.next().unwrap();
        let pinned = move || {
            pin(cpu);
            start()
        };
        thread::spawn(pinned).join().unwrap()
    };
    // The peer always reads processes.
    let ours = || Exporter::start(nvkit(), "--interval 1 --processes");
    PERIODS.map(|_| [on_next_cpu(ours), on_next_cpu(nvitop)])
}

fn nvitop() -> Exporter {
    let (address, mut python) = (free_address(), Command::new("python3"));
    python.args("-m nvitop_exporter --hostname node --interval 1 --port".split(' '));
    let process = Daemon::spawn(python.arg(address.port().to_string()).stderr(Stdio::null()));
    let exporter = Exporter::new(process, address);
    until("nvitop-exporter", || {
        exporter.scrape().is_ok_and(|page| page.contains("uuid="))
    });
    exporter
}

fn measure(state: &str, pairs: &[[Exporter; 2]; 2]) {
    let cpu_times = || {
        pairs
            .each_ref()
            .map(|pair| pair.each_ref().map(|it| it.process.cpu_time()))
    };
    let (before, start) = (cpu_times(), Instant::now());
    for second in 0..SECONDS {
        let due = pairs
            .iter()
            .zip(PERIODS)
            .filter(|(_, period)| second % period == 0);
        due.flat_map(|(pair, _)| pair)
            .for_each(|it| assert!(it.scrape().unwrap().contains("uuid=")));
        thread::sleep(Duration::from_secs((second + 1).into()).saturating_sub(start.elapsed()));
    }
    let (after, seconds) = (cpu_times(), start.elapsed().as_secs_f64());
    for (row, period) in PERIODS.into_iter().enumerate() {
        let [cpu, their_cpu] =
            [0, 1].map(|n| (after[row][n] - before[row][n]).as_secs_f64() * 1e3 / seconds);
        let [memory, their_memory] = pairs[row]
            .each_ref()
            .map(|it| it.process.memory() as f64 / f64::from(1 << 20));
        println!(
            "| {state} | {period} | {cpu:.2} | {their_cpu:.2} | {:.3} | \
             {memory:.1} | {their_memory:.1} | {:.2} |",
            cpu / their_cpu,
            memory / their_memory,
        );
    }
}
