//! One quantity, before and after.

use crate::summary::outputs;

/// Student's t for 95% on one side, for 1 to 10 degrees of freedom. The last is used for more.
const T: [f64; 10] = [6.31, 2.92, 2.35, 2.13, 2.02, 1.94, 1.89, 1.86, 1.83, 1.81];

outputs! {
    /// How the time of one thing in a mean step has changed.
    pub struct Change {
        /// What it is.
        pub name: String,
        /// Its mean over the old runs.
        pub old_ns: f64,
        /// Its mean over the new runs.
        pub new_ns: f64,
        /// The second less the first.
        pub change_ns: f64,
        /// The increase that the spread among runs of one side would cause one time in twenty. It
        /// is unknown with one run of each.
        pub noise_ns: Option<f64>,
        /// How many there are in an old step and in a new one, if it is work.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub counts: Option<[f64; 2]>,
    }
}

/// What one run has of it in a step.
#[derive(Clone, Copy, Default)]
pub(super) struct Sample {
    pub(super) time: f64,
    pub(super) count: f64,
}

impl Change {
    /// The change as a part of the old time, such as 0.1 for 10% more. `None` if there was none.
    pub fn ratio(&self) -> Option<f64> {
        (self.old_ns > 0.0).then(|| self.change_ns / self.old_ns)
    }

    /// Whether it has grown by more than `limit`, such as 0.05 for 5%, and by more than its noise.
    pub fn exceeds(&self, limit: f64) -> bool {
        self.change_ns > (limit * self.old_ns).max(self.noise_ns.unwrap_or(0.0))
    }

    /// Neither side may be empty.
    pub(super) fn between(name: &str, old: &[Sample], new: &[Sample]) -> Self {
        let mean = |of: fn(&Sample) -> f64| {
            [old, new].map(|it| it.iter().map(of).sum::<f64>() / it.len() as f64)
        };
        let ([old_ns, new_ns], counts) = (mean(|it| it.time), mean(|it| it.count));
        let squares = |side: &[Sample], mean: f64| {
            side.iter().map(|it| (it.time - mean).powi(2)).sum::<f64>()
        };
        // Both sides are taken to have the same spread, so runs of either tell it.
        let freedom = old.len() + new.len() - 2;
        let noise_ns = freedom.checked_sub(1).map(|row| {
            let variance = (squares(old, old_ns) + squares(new, new_ns)) / freedom as f64;
            let weight = 1.0 / old.len() as f64 + 1.0 / new.len() as f64;
            T[row.min(T.len() - 1)] * (variance * weight).sqrt()
        });
        Self {
            name: name.into(),
            old_ns,
            new_ns,
            change_ns: new_ns - old_ns,
            noise_ns,
            counts: (counts != [0.0; 2]).then_some(counts),
        }
    }
}
