//! What the name of a function or of a range says.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::text::without_counters;

/// What a thread does in an entry of its log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Action {
    StepEnd,
    StepStart {
        is_profilers: bool,
    },
    RangeStart,
    Launch,
    /// Whether it holds its thread up depends on its work too.
    Copy {
        is_async: bool,
    },
    /// It asks for a function of its own to be called when the work before that has ended.
    Callback,
    Wait,
    Allocate,
    Free,
    /// Until the next [`Load`](Self::Load), its launches build a graph.
    Capture,
    Load,
}

/// The first row with a part of a function's name counts, for the runtime and for the driver.
#[rustfmt::skip]
const ACTIONS: &[(&[&str], Option<Action>)] = &[
    (&["Node", "PoolGet", "PoolSet"], None),
    (&["Synchronize"], Some(Action::Wait)),
    (&["LaunchHostFunc", "AddCallback"], Some(Action::Callback)),
    (&["Memcpy"], Some(Action::Copy { is_async: false })),
    (&["Launch", "Memset", "MemPrefetch"], Some(Action::Launch)),
    (
        &["Malloc", "MemAlloc", "HostAlloc", "HostRegister", "MemCreate", "MemMap"],
        Some(Action::Allocate),
    ),
    (&["Free", "HostUnregister", "MemRelease", "MemUnmap"], Some(Action::Free)),
    (&["BeginCapture"], Some(Action::Capture)),
    (
        &["ModuleLoad", "LibraryLoad", "EndCapture", "GraphInstantiate", "GraphUpload"],
        Some(Action::Load),
    ),
];

#[derive(Clone, Copy)]
pub(crate) struct Function {
    /// `None` for the many that only some traces have, so that those change no result.
    pub(crate) action: Option<Action>,
    pub(crate) tag: u32,
}

impl Function {
    pub(crate) fn of(name: &str) -> Self {
        let row = ACTIONS
            .iter()
            .find(|row| row.0.iter().any(|it| name.contains(it)));
        let action = row.and_then(|row| row.1).map(|action| match action {
            Action::Copy { .. } => Action::Copy {
                is_async: name.contains("Async"),
            },
            other => other,
        });
        Self {
            action,
            tag: tag(name),
        }
    }
}

/// The last words of the names of ranges that are taken for steps.
const STEP_WORDS: [&str; 5] = ["step", "iter", "iteration", "batch", "token"];

/// The range that marks a step.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct StepRange {
    pub(crate) tag: u32,
    /// Whether it is `torch.profiler`'s own.
    pub(crate) is_profilers: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct RangeName {
    pub(crate) start: Action,
    /// It is the same for names that differ only in a counter.
    pub(crate) tag: u32,
}

impl RangeName {
    /// With the name that stands for it, if it marks steps.
    pub(crate) fn of(name: &str) -> (Self, Option<String>) {
        let name = without_counters(name);
        // What follows a comma is `emit_nvtx`'s numbers.
        let stem = name.split(',').next().unwrap_or_default();
        let stem = stem.trim_end_matches(|c: char| !c.is_alphabetic());
        let lower = stem.to_lowercase();
        let is_step = STEP_WORDS.contains(&&*last_word(stem).to_lowercase())
            && !["opt", "sched", "scaler", "::"]
                .iter()
                .any(|it| lower.contains(it));
        let start = match is_step {
            true => Action::StepStart {
                is_profilers: stem == "ProfilerStep",
            },
            false => Action::RangeStart,
        };
        (
            Self {
                start,
                tag: tag(&name),
            },
            is_step.then(|| stem.into()),
        )
    }
}

/// A capital after a small letter begins a word too.
fn last_word(name: &str) -> &str {
    let word = &name[name.trim_end_matches(char::is_alphabetic).len()..];
    let mut pairs = word.as_bytes().windows(2);
    let hump = pairs.rposition(|it| it[0].is_ascii_lowercase() && it[1].is_ascii_uppercase());
    &word[hump.map_or(0, |at| at + 1)..]
}

/// It does not depend on the order that names come in, as their places do.
fn tag(name: &str) -> u32 {
    FxBuildHasher.hash_one(name) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_go_by_what_they_do_to_their_thread() {
        for (name, action) in [
            ("cudaLaunchKernelExC", Some(Action::Launch)),
            ("cuGraphLaunch", Some(Action::Launch)),
            ("cuMemcpyDtoHAsync", Some(Action::Copy { is_async: true })),
            ("cudaEventSynchronize", Some(Action::Wait)),
            ("cudaFreeHost", Some(Action::Free)),
            ("cuLaunchHostFunc", Some(Action::Callback)),
            ("cudaStreamWaitEvent", None),
            ("cuGraphAddMemcpyNode", None),
        ] {
            assert_eq!(Function::of(name).action, action, "{name}");
        }
    }

    #[test]
    fn steps_are_known_by_their_last_word() {
        for (name, step) in [
            ("ProfilerStep#551", Some("ProfilerStep")),
            ("app: train_step 12", Some("app: train_step")),
            ("Iteration (3/100)", Some("Iteration")),
            ("Optimizer.step#AdamW.step", None),
            ("warm-up steps", None),
            ("scan-rewriter", None),
            ("aten::batch, op_id = 3", None),
        ] {
            assert_eq!(RangeName::of(name).1.as_deref(), step);
        }
    }
}
