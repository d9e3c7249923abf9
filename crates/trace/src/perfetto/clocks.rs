//! The clocks by which Perfetto aligns a file with a system trace.

use super::schema::*;

/// One moment on the file's clock and on those of system traces.
pub(super) fn snapshot() -> ClockSnapshot {
    ClockSnapshot {
        clocks: read(),
        primary_trace_clock: BUILTIN_CLOCK_REALTIME,
    }
}

#[cfg(target_os = "linux")]
fn read() -> Vec<Clock> {
    use nix::time::{ClockId, clock_gettime};

    let clocks = [
        (BUILTIN_CLOCK_REALTIME, ClockId::CLOCK_REALTIME),
        (BUILTIN_CLOCK_BOOTTIME, ClockId::CLOCK_BOOTTIME),
        (BUILTIN_CLOCK_MONOTONIC, ClockId::CLOCK_MONOTONIC),
        (BUILTIN_CLOCK_MONOTONIC_RAW, ClockId::CLOCK_MONOTONIC_RAW),
    ];
    let read = |(clock_id, clock)| {
        let time = std::time::Duration::from(clock_gettime(clock).ok()?);
        Some(Clock {
            clock_id,
            timestamp: time.as_nanos() as u64,
        })
    };
    clocks.into_iter().filter_map(read).collect()
}

#[cfg(not(target_os = "linux"))]
fn read() -> Vec<Clock> {
    Vec::new()
}
