//! What the hardware counters say of the GPUs and of the largest kernels.

use nvkit_trace::event::Usage;
use nvkit_trace::summary::{GpuCounters, Total, Trace};
use nvkit_trace::text::{percent, time};

use crate::render::terminal::Column::{Number, Text};
use crate::render::terminal::{NAME_WIDTH, hanging, table};

/// Those of the GPUs that the job used, or of all if it is not known to have used any.
pub(super) fn of_gpus(trace: &Trace) -> Option<String> {
    let shown = (trace.counters.iter()).filter(|it| is_used(it, trace) || trace.gpus.is_empty());
    let describe = |it: &GpuCounters| {
        let [sm, tensor, memory, _] = shares(Some(it.usage));
        let mut text = format!(
            "Over {}, GPU {}'s multiprocessors were {sm} active, its tensor cores {tensor}, and \
             its memory ran at {memory} of its bandwidth.",
            time(it.sampled_ns),
            it.gpu
        );
        text.extend(others(it).filter(|_| is_used(it, trace)));
        hanging("", &text)
    };
    Some(String::from_iter(shown.map(describe))).filter(|it| !it.is_empty())
}

/// Of many windows, it tells only of the one with the most of other work.
pub(super) fn of_windows(windows: &[Trace]) -> Option<String> {
    let all = windows.iter().flat_map(|trace| {
        let used = trace.counters.iter().filter(move |it| is_used(it, trace));
        used.map(|it| (trace.window.unwrap_or(1), it))
    });
    let (window, most) = all.max_by_key(|it| (it.1.other_work_ns, it.1.other_processes))?;
    let text = format!(
        "GPU {} was shared in window {window}.{}",
        most.gpu,
        others(most)?
    );
    Some(hanging("", &text))
}

fn is_used(counters: &GpuCounters, trace: &Trace) -> bool {
    trace.gpus.iter().any(|it| it.index == counters.gpu)
}

/// A sentence, if the counters may have counted more than the trace has.
fn others(counters: &GpuCounters) -> Option<String> {
    match (counters.other_work_ns, counters.other_processes) {
        (0, 0) => None,
        (0, _) => Some(
            " Another process had the GPU open, and the counters count any work of its too.".into(),
        ),
        (seen, _) => Some(format!(
            " For at least {} it ran work that is not in this trace, such as another program's, \
             and the counters count that too{}.",
            time(seen),
            if counters.is_shared {
                ", so its kernels have no figures of their own"
            } else {
                ""
            }
        )),
    }
}

/// `kernels` have their short names.
pub(super) fn of_kernels(kernels: &[Total], top: usize) -> String {
    let row = |it: &Total| {
        let [sm, tensor, memory, instructions] = shares(it.counters.map(|it| it.usage));
        let sampled = it
            .counters
            .map(|own| percent(own.sampled_ns as f64, it.time_ns as f64));
        let verdict = match it.counters.map(|it| it.verdict) {
            Some(Some(verdict)) => verdict.to_string(),
            Some(None) => "near no peak".into(),
            None => "too brief or not alone".into(),
        };
        let sampled = sampled.unwrap_or("-".into());
        [
            sm,
            tensor,
            memory,
            instructions,
            sampled,
            verdict,
            it.name.clone(),
        ]
    };
    let columns = [
        ("SMs", Number),
        ("Tensor", Number),
        ("Memory", Number),
        ("Instr.", Number),
        ("Sampled", Number),
        ("Verdict", Text(24)),
        ("Kernel", Text(NAME_WIDTH)),
    ];
    table(columns, &Vec::from_iter(kernels.iter().take(top).map(row)))
}

fn shares(usage: Option<Usage>) -> [String; 4] {
    let it = usage.unwrap_or_default();
    [
        it.sm_active,
        it.tensor_active,
        it.memory_bandwidth,
        it.instruction_rate,
    ]
    .map(|share| share.map_or("-".into(), |it| format!("{:.0}%", 100.0 * it)))
}
