//! One verdict on a GPU: what is wrong with it, and what to do.

use std::fmt;

use super::metrics::{BY_HEAT, Metrics, Snapshot};
use super::reading::{Missing, Reading};
use crate::events::Xid;
use crate::nvlink::{AccessCapacity, FabricInfo, FabricState, HealthSummary, Misconfiguration};
use crate::prelude::*;
use crate::{HealthAction, RecoveryAction, ThrottleReasons};

/// NVIDIA takes a board back from this many on.
const MOST_RETIRED_PAGES: u32 = 60;

records! {
    /// What is wrong with a GPU, from [`Snapshot::health`].
    #[derive(Default, Eq)]
    pub struct Health {
        /// Each thing that is wrong, the gravest first. A healthy GPU has none.
        reasons: Vec<HealthReason>,
    }
}

/// A row is a reason, its name, its action and its text.
macro_rules! reasons {
    ($($reason:ident $name:literal $action:ident $text:literal,)+) => {
        /// One thing that is wrong with a GPU.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
        #[non_exhaustive]
        pub enum HealthReason {
            /// The driver asks for this.
            Recovery(RecoveryAction),
            /// The GPU has had this error. Only a [`Monitor`](super::Monitor) knows.
            Xid(Xid),
            $(#[doc = concat!("`", $name, "`: ", $text, ".")] $reason,)+
        }

        impl HealthReason {
            /// A name for a label or a log, such as `row_remap_pending`.
            pub fn name(self) -> &'static str {
                match self {
                    Self::Recovery(_) => "recovery_action",
                    Self::Xid(_) => "xid",
                    $(Self::$reason => $name,)+
                }
            }

            /// What puts it right.
            pub fn action(self) -> HealthAction {
                match self {
                    Self::Recovery(action) => action.health_action(),
                    Self::Xid(xid) => xid.action(),
                    $(Self::$reason => HealthAction::$action,)+
                }
            }
        }

        impl fmt::Display for HealthReason {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    Self::Recovery(action) => write!(f, "the driver asks you to {action}"),
                    Self::Xid(xid) => xid.fmt(f),
                    $(Self::$reason => f.pad($text),)+
                }
            }
        }
    };
}

reasons! {
    Lost "lost" Reboot "the GPU is lost",
    Hung "hung" Reboot "the driver does not answer",
    Unreadable "unreadable" Reboot "the driver lists the GPU, but cannot read it",
    ResetRequired "reset_required" Reset "the driver refuses readings until a reset",
    SensorsFailed "sensors_failed" Reset "neither its temperature nor its power can be read",
    InsufficientPower "insufficient_power" Service "a power cable is loose or missing",
    InfoRomCorrupt "inforom_corrupt" Service "the board's infoROM is damaged",
    FabricNotJoined "fabric_not_joined" Reset
        "it has yet to join its NVLink fabric, so check that the fabric manager runs",
    FabricFailed "fabric_failed" Reset "it failed to join its NVLink fabric",
    FabricUnhealthy "fabric_unhealthy" Reset "its NVLink fabric is broken, or set up wrongly",
    FabricDegraded "fabric_degraded" Reset "it lacks a part of its NVLink fabric's bandwidth",
    NvLinkDown "nvlink_down" Reset "an NVLink is down",
    UncorrectedErrors "uncorrected_errors" Reset "its memory has had an uncorrected error",
    PageRetirementPending "page_retirement_pending" Reset "a bad page of memory is still in use",
    RowRemapPending "row_remap_pending" Reset "a bad row of memory is still in use",
    RepairPending "repair_pending" Reset "a bad bank, memory channel or TPC is still in use",
    RowRemapFailed "row_remap_failed" Service "a bad row of memory could not be replaced",
    TooManyRetiredPages "too_many_retired_pages" Service "it has retired 60 pages or more",
    UnrepairableMemory "unrepairable_memory" Service "it has bad memory, and no spare for it",
    SramErrors "sram_errors" Service "the memory on the chip has had too many uncorrected errors",
    Overheating "overheating" None "heat is holding its clocks down",
    PowerBrake "power_brake" None "the power supply is holding its clocks down",
    HardwareSlowdown "hardware_slowdown" None "the hardware is holding its clocks down",
}

impl Health {
    /// The one action for all the reasons, which is the gravest of theirs.
    pub fn action(&self) -> HealthAction {
        let actions = self.reasons.iter().map(|reason| reason.action());
        actions.max().unwrap_or_default()
    }

    pub(super) fn add(&mut self, reasons: impl IntoIterator<Item = HealthReason>) {
        for reason in reasons {
            if !self.reasons.contains(&reason) {
                self.reasons.push(reason);
            }
        }
        (self.reasons).sort_by_key(|reason| std::cmp::Reverse(reason.action()));
    }
}

impl Metrics {
    /// What [`Snapshot::health`] goes by. Later releases may add more.
    pub const VERDICT: Self = Self::FAULTS
        .union(Self::INFO_ROM)
        .union(Self::NVLINKS)
        .union(Self::RETIRED_PAGES)
        .union(Self::UNCORRECTED_ECC_ERRORS)
        .union(Self::THROTTLE_REASONS)
        .union(Self::TEMPERATURE)
        .union(Self::POWER)
        .union(Self::UTILIZATION)
        .union(Self::MEMORY);
}

impl Snapshot {
    /// The verdict on this GPU, which needs [`Metrics::VERDICT`]. There is none for a GPU that is
    /// asleep, or that this user may not open.
    ///
    /// ```
    /// use nvml::snapshot::{Metrics, Sampler};
    ///
    /// # let nvml = nvkit_sim::NvmlSim::preset(nvkit_sim::Preset::FailingBoard)?.init()?;
    /// for gpu in Sampler::new(&nvml, Metrics::VERDICT)?.poll() {
    ///     if let Ok(health) = gpu.health() {
    ///         println!("{}: {}, for {:?}", gpu.index, health.action(), health.reasons);
    ///     }
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn health(&self) -> Reading<Health> {
        let (mut health, mut is_complete) = (Health::default(), true);
        self.for_each_missing(|metric, why| {
            is_complete &= why != Missing::NotRequested || !Metrics::VERDICT.contains(metric);
            health.add(named_by(why));
        });
        if !is_complete {
            return Err(Missing::NotRequested);
        }
        match self.status {
            Ok(()) => {
                health.add(self.failed_readings().filter(|_| health.reasons.is_empty()));
                health.add(self.reported_faults());
            }
            Err(Missing::Lost) => health.add([HealthReason::Lost]),
            Err(Missing::Hung) => health.add([HealthReason::Hung]),
            Err(why @ Missing::Failed { .. }) => {
                health.add([named_by(why).unwrap_or(HealthReason::Unreadable)]);
            }
            Err(why) => return Err(why),
        }
        Ok(health)
    }

    /// Why a GPU that the driver lists cannot be read. Not every driver calls that lost.
    pub(super) fn fatal_failure(&self) -> Option<Missing> {
        let basics = [
            self.temperature.err(),
            self.power.err(),
            self.utilization.err(),
            self.memory.err(),
        ];
        let is_absent = |why: &Option<_>| why.is_some_and(|why| why != Missing::NotRequested);
        let has_none = basics.iter().all(is_absent);
        basics.into_iter().flatten().find(|why| match why {
            Missing::Failed { status, .. } => has_none || *status == Status::ResetRequired,
            _ => false,
        })
    }

    /// One alone proves nothing: under WSL, healthy GPUs fail some.
    fn failed_readings(&self) -> Option<HealthReason> {
        use Missing::Failed;
        match (self.temperature, self.power) {
            _ if self.fatal_failure().is_some() => Some(HealthReason::Unreadable),
            (Err(Failed { .. }), Err(Failed { .. })) => Some(HealthReason::SensorsFailed),
            _ => None,
        }
    }

    fn reported_faults(&self) -> impl Iterator<Item = HealthReason> {
        use HealthReason::*;
        fn holds<T>(reading: &Reading<T>, test: impl FnOnce(&T) -> bool) -> bool {
            reading.as_ref().is_ok_and(test)
        }
        let throttled = self.throttle_reasons.unwrap_or_default();
        let is_hot = throttled.intersects(BY_HEAT);
        let is_braked = throttled.contains(ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN);
        let is_slowed = throttled.contains(ThrottleReasons::HW_SLOWDOWN);
        let awaits_repair = holds(&self.remapped_banks, |it| it.is_pending)
            || holds(&self.repair_status, |it| {
                it.is_channel_repair_pending || it.is_tpc_repair_pending
            });
        #[rustfmt::skip]
        let faults = [
            (InfoRomCorrupt, self.is_info_rom_intact == Ok(false)),
            (NvLinkDown, holds(&self.nvlinks, |it| !it.failed.is_empty())),
            (UncorrectedErrors, holds(&self.uncorrected_ecc_errors, |&count| count > 0)),
            (PageRetirementPending, self.is_page_retirement_pending == Ok(true)),
            (RowRemapPending, holds(&self.remapped_rows, |it| it.is_pending)),
            (RepairPending, awaits_repair),
            (RowRemapFailed, holds(&self.remapped_rows, |it| it.has_failed)),
            (TooManyRetiredPages, holds(&self.retired_pages, |&count| count >= MOST_RETIRED_PAGES)),
            (UnrepairableMemory, self.has_unrepairable_memory == Ok(true)),
            (SramErrors, holds(&self.sram_errors, |it| it.is_threshold_exceeded)),
            (Overheating, is_hot),
            (PowerBrake, is_braked),
            (HardwareSlowdown, is_slowed && !is_hot && !is_braked),
        ];
        let asked = self.recovery_action.into_iter();
        let asked = asked.filter(|&it| it != RecoveryAction::None).map(Recovery);
        let fabric = self.fabric.as_ref().ok().and_then(fabric_fault);
        let found = faults.into_iter().filter(|it| it.1).map(|it| it.0);
        asked.chain(fabric).chain(found)
    }
}

/// The statuses that name a fault, whichever function returns them.
fn named_by(why: Missing) -> Option<HealthReason> {
    let Missing::Failed { status, .. } = why else {
        return None;
    };
    match status {
        Status::ResetRequired => Some(HealthReason::ResetRequired),
        Status::InsufficientPower => Some(HealthReason::InsufficientPower),
        Status::CorruptedInforom => Some(HealthReason::InfoRomCorrupt),
        _ => None,
    }
}

/// "Not started" is no fault: machines that need no fabric manager stay so.
fn fabric_fault(fabric: &FabricInfo) -> Option<HealthReason> {
    if fabric.state == FabricState::InProgress {
        return Some(HealthReason::FabricNotJoined);
    }
    if !matches!(fabric.status?, Status::Success | Status::NotSupported) {
        return Some(HealthReason::FabricFailed);
    }
    let (mask, summary) = (fabric.health.as_ref()?, fabric.health_summary);
    let is_misconfigured = !matches!(
        mask.misconfiguration,
        Misconfiguration::NotSupported | Misconfiguration::None
    );
    let is_broken = mask.is_route_unhealthy == Some(true) || is_misconfigured;
    let is_degraded =
        summary == Some(HealthSummary::LimitedCapacity) || mask.is_bandwidth_degraded == Some(true);
    match summary {
        Some(HealthSummary::Healthy) => None,
        Some(HealthSummary::Unhealthy) => Some(HealthReason::FabricUnhealthy),
        _ if is_broken => Some(HealthReason::FabricUnhealthy),
        _ if mask.access_capacity == AccessCapacity::LinksDisabled => None,
        _ => is_degraded.then_some(HealthReason::FabricDegraded),
    }
}
