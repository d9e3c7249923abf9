//! What a process holds.

use std::fs;

/// Its resident set.
pub fn resident_bytes(pid: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let (_, rest) = status.split_once("VmRSS:").unwrap();
    let kibibytes = rest.split_whitespace().next().unwrap();
    kibibytes.parse::<u64>().unwrap() << 10
}

/// The same, in MiB.
pub fn memory(pid: u32) -> f64 {
    resident_bytes(pid) as f64 / f64::from(1 << 20)
}

/// How many descriptors and threads it has.
pub fn descriptors_and_threads(pid: u32) -> [usize; 2] {
    ["fd", "task"].map(|folder| {
        fs::read_dir(format!("/proc/{pid}/{folder}"))
            .unwrap()
            .count()
    })
}
