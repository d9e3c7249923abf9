//! What changed between two versions of a job.
//!
//! ```no_run
//! use nvkit_trace::{Diff, Summary};
//!
//! let [old, new] = [Summary::read("old.pftrace")?, Summary::read("new.pftrace")?];
//! let diff = Diff::new(&[old], &[new])?;
//! if diff.gpu_time.exceeds(0.05) {
//!     println!("slower, most of all in {}", diff.kernels[0].name);
//! }
//! # Ok::<(), nvkit_trace::Error>(())
//! ```

mod change;
mod lines;
mod runs;

use std::collections::{BTreeMap, BTreeSet};

pub use self::change::Change;
use self::change::Sample;
use self::lines::Moves;
pub use self::runs::group_into_runs;
use crate::summary::{Gpu, Line, Total, outputs};
use crate::{Error, Result, Summary};

outputs! {
    /// The change in a mean step of one GPU. It serialises as `nvkit diff --json` prints it.
    ///
    /// Each list has the largest change first.
    pub struct Diff {
        /// Whether every run has steps. If none has, each whole run is one step here.
        pub has_steps: bool,
        /// How many runs there are of the old version.
        pub old_runs: usize,
        /// The same for the new.
        pub new_runs: usize,
        /// The time in which the GPU is busy. It hardly depends on the host's speed.
        pub gpu_time: Change,
        /// All the time.
        pub step_time: Change,
        /// The [parts](crate::summary::Parts::states) of that.
        pub causes: Vec<Change>,
        /// Kernels, copies and sets, by name.
        pub kernels: Vec<Change>,
        /// The GPU time of each line of Python, by its place in the new version. It is empty
        /// unless every run has lines.
        pub lines: Vec<Change>,
        /// The same for the time that each leaves the GPU idle.
        pub idle_lines: Vec<Change>,
    }
}

impl Diff {
    /// Compares runs of an old version with runs of a new one. Several runs of either show how
    /// much identical ones differ. [Merge](Summary::merge) the files of one run first.
    ///
    /// It fails if a side has no run, if a run has no GPU work, or if only some have steps.
    pub fn new(old: &[Summary], new: &[Summary]) -> Result<Self> {
        let has_steps = check(old, new).map_err(|reason| Error::Compare { reason })?;
        let has_lines = old.iter().chain(new).all(|it| !it.lines.is_empty());
        let moves = Moves::between(old, new);
        let steps = |runs: &[Summary], name: &dyn Fn(&Line) -> String| {
            Vec::from_iter(
                runs.iter()
                    .map(|it| Step::of(it, has_lines.then_some(name))),
            )
        };
        let (old, new) = (
            steps(old, &|it| moves.name(it)),
            steps(new, &Line::to_string),
        );
        let compare = |name: &str, of: &dyn Fn(&Step) -> Sample| {
            let [old, new] = [&old, &new].map(|steps| Vec::from_iter(steps.iter().map(of)));
            Change::between(name, &old, &new)
        };
        let list = |of: fn(&Step) -> &BTreeMap<String, Sample>| {
            let names = BTreeSet::from_iter(old.iter().chain(&new).flat_map(|it| of(it).keys()));
            let change =
                |name: &String| compare(name, &|it| of(it).get(name).copied().unwrap_or_default());
            let mut changes = Vec::from_iter(names.into_iter().map(change));
            changes.sort_by(|a, b| b.change_ns.abs().total_cmp(&a.change_ns.abs()));
            changes
        };
        Ok(Self {
            has_steps,
            old_runs: old.len(),
            new_runs: new.len(),
            gpu_time: compare("GPU time", &|it| it.gpu_time),
            step_time: compare("step time", &|it| it.step_time),
            causes: list(|it| &it.causes),
            kernels: list(|it| &it.kernels),
            lines: list(|it| &it.lines),
            idle_lines: list(|it| &it.idle_lines),
        })
    }
}

/// Returns whether the runs have steps.
fn check(old: &[Summary], new: &[Summary]) -> Result<bool, String> {
    if old.is_empty() || new.is_empty() {
        return Err("each side of a comparison needs a run".into());
    }
    let file = |run: &Summary| {
        run.traces
            .first()
            .map_or("a run".into(), |it| it.file.clone())
    };
    let runs = || old.iter().chain(new);
    if let Some(empty) = runs().find(|it| it.judged().iter().all(|it| it.1.steady.busy_ns == 0)) {
        return Err(format!("{} has no GPU work to compare", file(empty)));
    }
    let has_steps = |run: &&Summary| run.judged().iter().any(|it| it.1.steady.steps > 0);
    match (runs().find(has_steps), runs().find(|it| !has_steps(it))) {
        (Some(with), Some(without)) => Err(format!(
            "{} has steps and {} has none, so their times cannot be compared; trace at least \
             three steps, or put each in an NVTX range called \"step\"",
            file(with),
            file(without)
        )),
        (Some(_), None) => Ok(true),
        (None, _) => match runs().find(|it| it.traces.iter().any(|it| it.is_truncated)) {
            Some(cut) => Err(format!(
                "{} is truncated and has no steps, so its total is unknown",
                file(cut)
            )),
            None => Ok(false),
        },
    }
}

/// The mean step of one run.
#[derive(Default)]
struct Step {
    gpu_time: Sample,
    step_time: Sample,
    causes: BTreeMap<String, Sample>,
    kernels: BTreeMap<String, Sample>,
    lines: BTreeMap<String, Sample>,
    idle_lines: BTreeMap<String, Sample>,
}

impl Step {
    /// Lines count if there is a way to name them.
    fn of(run: &Summary, name_line: Option<&dyn Fn(&Line) -> String>) -> Self {
        let (mut step, gpus) = (Self::default(), run.judged());
        let steps = gpus
            .iter()
            .map(|it| it.1.steady.steps.max(1) as f64)
            .sum::<f64>();
        for (_, Gpu { steady, .. }) in gpus {
            step.gpu_time.time += steady.busy_ns as f64 / steps;
            step.step_time.time += steady.duration_ns as f64 / steps;
            for (state, time) in steady.parts.states() {
                step.causes.entry(state.to_string()).or_default().time += time as f64 / steps;
            }
            for Total {
                name,
                count,
                time_ns,
                ..
            } in steady.kernels.iter().chain(&steady.copies)
            {
                let sample = step.kernels.entry(name.clone()).or_default();
                sample.time += *time_ns as f64 / steps;
                sample.count += *count as f64 / steps;
            }
            let Some(name) = name_line else { continue };
            for (_, line) in &steady.lines {
                let lines = match line.idle_ns {
                    0 => &mut step.lines,
                    _ => &mut step.idle_lines,
                };
                lines.entry(name(line)).or_default().time += line.time() as f64 / steps;
            }
        }
        step
    }
}
