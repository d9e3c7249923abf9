//! What a sampler or a monitor has been asked for.

use std::time::Duration;

use super::metrics::Metrics;
use super::sleep::Schedules;
use crate::gpm::GpmMetric;

/// Far more than a machine holds, and each would get a thread.
pub(super) const MOST_GPUS: u32 = 1024;

#[derive(Debug, Clone)]
pub(super) struct Options {
    pub(super) metrics: Metrics,
    pub(super) gpm: Vec<GpmMetric>,
    pub(super) instance_gpm: Vec<GpmMetric>,
    pub(super) deadline: Option<Duration>,
    /// What is read only once in a while. No metric is in two of them.
    pub(super) intervals: Vec<(Metrics, Duration)>,
    pub(super) average_window: Duration,
    /// The time between polls, if they are a monitor's.
    pub(super) period: Option<Duration>,
    /// It is `None` if polls may wake a GPU.
    pub(super) sleep: Option<Schedules>,
}

impl Options {
    pub(super) fn new(metrics: Metrics) -> Self {
        Self {
            metrics: metrics.with_needs(),
            gpm: Vec::new(),
            instance_gpm: Vec::new(),
            deadline: Some(Duration::from_secs(2)),
            intervals: vec![
                // That is how often the driver samples utilisation.
                (Metrics::AVERAGES, Duration::from_millis(200)),
                (Metrics::SETTINGS, Duration::from_secs(5)),
                (Metrics::FAULTS, Duration::from_secs(5)),
                (Metrics::HEALTH, Duration::from_secs(30)),
                (Metrics::SELF_TESTS, Duration::from_secs(3600)),
            ],
            average_window: Duration::from_secs(1),
            period: None,
            sleep: None,
        }
    }
}
