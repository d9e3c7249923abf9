//! What a monitor tells its user.

use crate::CudaVersion;
use crate::events::Xid;
use crate::prelude::*;
use crate::snapshot::health::Health;
use crate::snapshot::metrics::Snapshot;
use crate::snapshot::reading::{Missing, Reading};

records! {
    /// All that a [`Monitor`](crate::snapshot::Monitor) knows at one moment.
    pub struct LatestReadings {
        /// It is `None` while NVML is not running: it has not started, or every GPU is asleep.
        driver: Option<DriverInfo>,
        /// How many GPUs the driver lists, lost ones too. It is `None` while NVML does not start.
        gpu_count: Option<u32>,
        /// Each GPU that has answered, or has had its time to, in the order of their indices. After
        /// them come those that the driver has forgotten, as lost.
        gpus: Vec<MonitoredGpu>,
    }

    /// The driver that is running.
    pub struct DriverInfo {
        /// Its version, such as "580.178.04".
        version: Reading<String>,
        /// The CUDA release that it belongs to.
        cuda_version: Reading<CudaVersion>,
        /// Whether it is [the simulator](Nvml::is_simulated).
        is_simulated: bool,
    }

    /// One GPU of a monitor.
    pub struct MonitoredGpu {
        /// Its latest readings. If it is down, `status` says why, and only its constants are kept.
        /// A GPU that needs a reset, or fails every basic reading, is down too.
        snapshot: Snapshot,
        /// Its Xid errors. They outlast the loss of the GPU, which they often explain.
        xids: XidErrors,
        /// Its [verdict](Snapshot::health), with those errors. One that needs a reset or more
        /// counts until the GPU has been down and is back, and any other for ten minutes.
        health: Reading<Health>,
    }

    /// A GPU's Xid errors, since a monitor that
    /// [counts them](crate::snapshot::MonitorBuilder::count_xids) started.
    #[derive(Default)]
    pub struct XidErrors {
        /// Whether they are being watched for, so that none means that there was none.
        is_watched: bool,
        /// Each that has come, in the order of their codes.
        counts: Vec<XidCount>,
        /// The one that came last.
        latest: Option<Xid>,
    }

    /// The Xid errors of one code.
    #[derive(Copy)]
    pub struct XidCount {
        /// The code.
        xid: Xid,
        /// How often it has come.
        count: u64,
        /// When it last came.
        last_seen: SystemTime,
    }
}

impl XidErrors {
    pub(super) fn add(&mut self, xid: Xid, last_seen: SystemTime) {
        let place = self.counts.binary_search_by_key(&xid, |it| it.xid);
        let counted = |count| XidCount {
            xid,
            count,
            last_seen,
        };
        match place {
            Ok(place) => self.counts[place] = counted(self.counts[place].count + 1),
            Err(place) => self.counts.insert(place, counted(1)),
        }
        self.latest = Some(xid);
    }
}

/// Something that keeps a monitor from reading a GPU.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// NVML did not start. It is tried again every 5 seconds.
    #[error(transparent)]
    Start(Error),
    /// NVML has started, and lists no GPU.
    #[error("the driver has no GPU")]
    NoGpus,
    /// A GPU is down.
    #[error("GPU {index}: {why}")]
    #[non_exhaustive]
    Down {
        /// Its index.
        index: u32,
        /// The cause.
        why: Missing,
    },
}
