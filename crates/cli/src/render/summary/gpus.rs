//! What each GPU did.

use nvkit_trace::summary::{Gpu, SlowSteps, Steady};
use nvkit_trace::text::{percent, time};

use crate::render::terminal::{escape, hanging};

pub(super) fn gpu(gpu: &Gpu, all: &[Gpu]) -> String {
    let is_ambiguous = all.iter().filter(|other| other.index == gpu.index).count() > 1;
    let uuid = (gpu.uuid.as_ref()).filter(|_| is_ambiguous || gpu.board_uuid.is_some());
    let name = String::from_iter(
        gpu.name
            .iter()
            .chain(uuid)
            .map(|it| format!(", {}", escape(it))),
    );
    let (busy, span) = (gpu.busy_ns, gpu.span_ns);
    let gaps = gpu.idle_gaps.iter().take(3);
    let gaps = gaps.map(|gap| {
        format!(
            "{} at {} ({})",
            time(gap.duration_ns),
            moment(gap.offset_ns),
            gap.cause
        )
    });
    let gaps = Some(Vec::from_iter(gaps).join(", ")).filter(|gaps| !gaps.is_empty());
    let partial = gpu.partial_readings.as_ref();
    let energy = gpu.energy_joules.map(|joules| match partial {
        Some(it) => format!(
            "{joules:.0} J in the {} that it was measured",
            time(it.energy_ns)
        ),
        None => format!("{joules:.0} J over the whole trace"),
    });
    let throttled = gpu.throttled_ns.map(|ns| {
        let throttled = if ns == 0 { "never".into() } else { time(ns) };
        match partial {
            Some(it) => format!(
                "{throttled} in the {} that it was measured",
                time(it.throttled_ns)
            ),
            None => throttled,
        }
    });
    let [energy, throttled] = [energy, throttled].map(|it| it.unwrap_or("not measured".into()));
    let end = if gpu.ends_with_window {
        "the window's end"
    } else {
        "its last"
    };
    let mut rows = steady(&gpu.steady, span);
    rows.extend([
        (
            "Busy",
            format!(
                "{} of the {} from its first work to {end}",
                percent(busy as f64, span as f64),
                time(span)
            ),
        ),
        ("Idle gaps", gaps.unwrap_or("none".into())),
        ("Energy", energy),
        ("Throttled", throttled),
    ]);
    rows.extend(partial.map(|it| ("Readings", format!("incomplete: {}", it.cause))));
    let rows = rows
        .iter()
        .map(|(title, text)| hanging(&format!("  {title:<11}"), text));
    format!("GPU {}{name}\n{}", gpu.index, String::from_iter(rows))
}

fn steady(steady: &Steady, span: u64) -> Vec<(&'static str, String)> {
    let mut rows = Vec::new();
    if let (Some(median), Some([low, high])) = (steady.step_ns, steady.step_spread_ns) {
        let source = match &steady.step_range {
            Some(name) => format!("marked by \"{name}\""),
            None => "found by repetition".into(),
        };
        let spread = (steady.steps >= 10)
            .then(|| format!(", and 8 in 10 take {} to {}", time(low), time(high)));
        let spread = spread.unwrap_or_default();
        rows.push((
            "Steps",
            format!(
                "{}, {source}. The median is {}{spread}",
                steady.steps,
                time(median)
            ),
        ));
        rows.extend(
            steady
                .slow_steps
                .as_ref()
                .map(|it| ("Slow steps", slow_steps(it))),
        );
    }
    let whole = steady.duration_ns;
    let shown = steady
        .parts
        .states()
        .filter(|it| it.1 >= whole.div_ceil(2000));
    let parts =
        shown.map(|(state, time)| format!("{} {state}", percent(time as f64, whole as f64)));
    let mut parts = Vec::from_iter(parts).join(", ");
    if whole < span {
        parts = format!("{} from {}: {parts}", time(whole), moment(steady.offset_ns));
    }
    rows.extend((whole > 0).then_some((if steady.steps > 0 { "Steady" } else { "Time" }, parts)));
    rows
}

fn slow_steps(slow: &SlowSteps) -> String {
    let every = slow
        .every
        .map(|every| format!(", with the slowest {every} steps apart"));
    let slowest = slow.slowest.iter().take(3).map(|it| {
        format!(
            "step {} ({} at {})",
            it.number,
            time(it.duration_ns),
            moment(it.offset_ns)
        )
    });
    format!(
        "{}{}: {}",
        slow.count,
        every.unwrap_or_default(),
        Vec::from_iter(slowest).join(", ")
    )
}

/// With enough digits to find it on the timeline.
fn moment(offset: u64) -> String {
    format!("{:.4} s", offset as f64 / 1e9)
}
