//! The evidence and the advice of each kind of finding.

use super::evidence::{COPIES, Evidence, NAMED_KERNELS};
use super::kernels;
use crate::analysis::timeline::{CopyName, KernelName};
use crate::event::Source;
use crate::summary::ledger::{Class, Count};
use crate::summary::{Cause, FindingKind, SlowSteps, Straggler, Total};
use crate::text::{bytes, percent, short_kernel_names, time};

/// Filling a pinned buffer takes up to this many times as long as sending it.
const SLOWEST_STAGING: u64 = 50;

pub(super) fn text(
    kind: FindingKind,
    tracer_share: Option<f64>,
    evidence: &Evidence,
    straggler: Option<&Straggler>,
) -> String {
    let mut sentences = match kind {
        FindingKind::GpuBound => gpu_bound(evidence),
        FindingKind::LaunchBound => launch_bound(evidence),
        FindingKind::Synchronization => synchronization(evidence),
        FindingKind::Copy => copy(evidence),
        FindingKind::Allocation => allocation(evidence),
        FindingKind::HostWork => host_work(evidence),
        FindingKind::Communication => communication(evidence),
        FindingKind::Straggler => Vec::from_iter(straggler.map(|it| it.text.clone())),
        FindingKind::Throttling => throttling(evidence),
    };
    sentences.extend(tracer_share.map(|share| {
        let tracer = match evidence.source {
            Source::Nvkit => "tracing",
            Source::TorchProfiler => "torch.profiler",
        };
        format!(
            "The cost of {tracer} is about {:.0}% of the time, and is a part of this.",
            (100.0 * share).max(1.0)
        )
    }));
    sentences.join(" ")
}

/// Such as `once a step`, `300 times a step`, `once in 50 steps` or, with no steps, `12 times`.
fn how_often(count: u64, evidence: &Evidence) -> String {
    let rate = count as f64 / evidence.steps.max(1) as f64;
    match (evidence.steps, rate.round()) {
        (1.., _) if count > 0 && rate < 2.0 / 3.0 => format!("once in {:.0} steps", 1.0 / rate),
        (0, ..1.5) => "once".into(),
        (0, _) => format!("{count} times"),
        (_, ..1.5) => "once a step".into(),
        (_, times) => format!("{times} times a step"),
    }
}

/// Such as `4.10 ms a step` or, with no steps, `820 ms in all`.
fn amount(total: u64, evidence: &Evidence, write: impl Fn(u64) -> String) -> String {
    match total.checked_div(evidence.steps) {
        Some(each) => write(each) + " a step",
        None => write(total) + " in all",
    }
}

/// Up to three, each with its share of the steady time.
fn largest<'a>(totals: impl Iterator<Item = &'a Total>, evidence: &Evidence) -> Option<String> {
    let totals = Vec::from_iter(totals.take(NAMED_KERNELS));
    let names = short_kernel_names(totals.iter().map(|it| &*it.name));
    let with_share = |(name, total): (String, &Total)| {
        format!(
            "{name} ({})",
            percent(evidence.ledger.share(total.time_ns), 1.0)
        )
    };
    let mut all = Vec::from_iter(names.into_iter().zip(totals).map(with_share));
    let last = all.pop()?;
    Some(if all.is_empty() {
        last
    } else {
        format!("{} and {last}", all.join(", "))
    })
}

fn gpu_bound(evidence: &Evidence) -> Vec<String> {
    let mut text = vec!["The job is GPU-bound, so only faster or fewer kernels would help.".into()];
    let kernels = largest(evidence.kernels.iter(), evidence);
    text.extend(kernels.map(|it| format!("The most time goes to {it}.")));
    text.extend(kernels::advice(evidence));
    if let gaps @ 0.1.. = evidence.ledger.share(evidence.ledger[Cause::Scheduling]) {
        text.push(format!(
            "They are so short that the gaps between them take {}, which fusing them would save.",
            percent(gaps, 1.0)
        ));
    }
    if let held @ 0.5.. = evidence.ledger.share(evidence.throttling.time) {
        let limit = if evidence.throttling.is_for_heat {
            "heat"
        } else {
            "power"
        };
        text.push(format!(
            "The clocks are held down for {limit} {} of the time.",
            percent(held, 1.0)
        ));
    }
    text
}

fn launch_bound(evidence: &Evidence) -> Vec<String> {
    let launches = evidence.ledger[Count::Launches];
    let count = amount(launches, evidence, |count| count.to_string());
    let median = evidence
        .median_kernel()
        .map(|it| format!(", and the median kernel takes {}", time(it)));
    let advice = match 2 * evidence.ledger[Count::GraphLaunches] > launches {
        true => "Most are graphs already, so put more work into each.",
        false => "CUDA graphs, fused kernels or larger batches would help.",
    };
    let median = median.unwrap_or_default();
    vec![
        format!("Launches arrive more slowly than kernels finish: {count}{median}."),
        advice.into(),
    ]
}

fn synchronization(evidence: &Evidence) -> Vec<String> {
    let [waits, readbacks, blocking] =
        [Count::Waits, Count::Readbacks, Count::BlockingLaunches].map(|it| evidence.ledger[it]);
    if blocking > waits {
        return vec![
            "Each launch waits for its kernel to end, so no work is ever queued.".into(),
            "CUDA_LAUNCH_BLOCKING does that. Unset it.".into(),
        ];
    }
    let advice = match evidence.ledger[Count::ReadbackBytes].checked_div(readbacks) {
        Some(size) if 2 * readbacks >= waits => format!(
            "Most follow a {size}-byte copy to the host, as from .item(). Keep the values on the \
             GPU, or read them less often."
        ),
        _ => "Remove the waits that no result needs, or queue the next work before each.".into(),
    };
    let often = how_often(waits, evidence);
    vec![
        format!("The host waits for the GPU {often}, so the queue runs dry after each wait."),
        advice,
    ]
}

fn copy(evidence: &Evidence) -> Vec<String> {
    let class = COPIES.into_iter().max_by_key(|&it| evidence.exposed(it));
    let [count, size] = [Count::SmallCopies, Count::SmallCopyBytes].map(|it| evidence.ledger[it]);
    if let (Some(Class::SmallCopy), Some(size)) = (class, size.checked_div(count)) {
        let count = amount(count, evidence, |count| count.to_string());
        return vec![
            format!(
                "No kernel runs during small copies: {count}, of {} each.",
                bytes(size as f64)
            ),
            "Each has a fixed cost, so gather them into one.".into(),
        ];
    }
    let is_of_class = |it: &&Total| {
        it.name.starts_with("copy") && Some(CopyName::of(&it.name).class(u64::MAX)) == class
    };
    let mut text = vec!["No kernel runs while data is copied.".into()];
    text.extend(evidence.copies.iter().find(is_of_class).map(|it| {
        let size = amount(it.bytes.unwrap_or(0), evidence, |size| bytes(size as f64));
        let rate = it.bandwidth().map(|rate| format!(", at {}/s", bytes(rate)));
        format!(
            "Most of that is \"{}\": {size}{}.",
            it.name,
            rate.unwrap_or_default()
        )
    }));
    text.push(String::from(match class {
        Some(Class::PageableCopy) => {
            "Pageable memory is slow and blocks the thread. Use pinned memory (pin_memory=True), \
             and copy on a second stream, ahead of the work."
        }
        Some(Class::PinnedCopy) => "Copy on a second stream, ahead of the work, or copy less.",
        _ => "Work in place where the program now clones or concatenates.",
    }));
    text
}

fn allocation(evidence: &Evidence) -> Vec<String> {
    let often = how_often(evidence.ledger[Count::Allocations], evidence);
    vec![
        format!(
            "The host allocates or frees memory {often}, and the GPU runs out of work meanwhile."
        ),
        "Reuse the buffers or take them from a pool, and do not call empty_cache() in the loop."
            .into(),
    ]
}

fn host_work(evidence: &Evidence) -> Vec<String> {
    let ledger = &evidence.ledger;
    let (away, loading) = (ledger[Cause::HostWork], ledger[Cause::Loading]);
    if loading > away {
        return vec![
            format!(
                "The host loads code or builds graphs, for {}.",
                amount(loading, evidence, time)
            ),
            "Keep the shapes fixed, so that what was compiled or captured is used again.".into(),
        ];
    }
    let is_in_slow_steps = |it: &&SlowSteps| it.excess_ns >= away / 2;
    let Some(slow) = evidence.slow_steps.as_ref().filter(is_in_slow_steps) else {
        let often = how_often(ledger[Count::Absences], evidence);
        let idle = amount(away, evidence, time);
        let mut text = vec![
            format!("The host is away from CUDA {often}, which leaves the GPU idle for {idle}."),
            "It may be loading data, collecting garbage or sleeping. Move that to other threads or \
             processes, and prefetch."
                .into(),
        ];
        // JAX copies an array of the host's through a pinned buffer, and calls nothing meanwhile.
        if ledger[Class::PinnedCopy] >= away / SLOWEST_STAGING {
            text.push("It may also be staging the data that it copies to or from the GPU.".into());
        }
        return text;
    };
    let when = match slow.every {
        Some(every) => format!("once in {every} steps"),
        None if slow.count == 1 => "in one slow step".into(),
        None => format!("in {} slow steps", slow.count),
    };
    vec![
        format!(
            "The host is away from CUDA {when}, for {} at a time.",
            time(slow.excess_ns / slow.count)
        ),
        "It may be saving a checkpoint, collecting garbage or waiting for data. Do that in the \
         background, or less often."
            .into(),
    ]
}

fn communication(evidence: &Evidence) -> Vec<String> {
    let exposed = amount(evidence.ledger[Class::Communication], evidence, time);
    let collectives = evidence
        .kernels
        .iter()
        .filter(|it| KernelName::is_collective(&it.name));
    let mut text = vec![format!(
        "Collectives run with no compute beside them, for {exposed}."
    )];
    text.extend(largest(collectives, evidence).map(|it| format!("The most time goes to {it}.")));
    text.push("Overlap them with compute, or send less.".into());
    if !evidence.has_ranks {
        text.push("Give the files of all the ranks to see whether they wait for one.".into());
    }
    text
}

fn throttling(evidence: &Evidence) -> Vec<String> {
    let it = evidence.throttling;
    let (limit, advice) = match it.is_for_heat {
        true => ("heat", "Check the GPU's cooling."),
        false => ("power", "Check the GPU's power limit."),
    };
    let clocks = it
        .clocks
        .map(|[free, held]| format!(", from {free:.0} to {held:.0} MHz"));
    vec![
        format!(
            "The clocks are lowered for {limit} {} of the time{}, and a step then takes {} longer.",
            percent(evidence.ledger.share(it.time), 1.0),
            clocks.unwrap_or_default(),
            percent(it.cost as f64, it.time.saturating_sub(it.cost) as f64),
        ),
        advice.into(),
    ]
}
