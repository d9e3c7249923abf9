//! A GPU's NVLinks, taken together.

use std::collections::{BTreeMap, HashMap};

use super::fallbacks::is_split;
use crate::device::fields::FUNCTION;
use crate::nvlink::{AccessCapacity, ErrorCounter, FabricInfo, FabricState};
use crate::prelude::*;
use crate::snapshot::possible;
use crate::{FieldId, OptionalExt};

records! {
    /// The state of a GPU's NVLinks. Each count is the sum over all of them, before Blackwell.
    pub struct NvLinkHealth {
        /// Whether each is up, where that can be told. Most consumer cards have no link.
        is_up: Vec<Option<bool>>,
        /// Those that are down, and should not be: they have been up, or others to the same fabric
        /// are. On a board with no bridge, or under MIG, links are down and none has failed.
        failed: Vec<u32>,
        /// Packets that were sent again.
        replay_errors: Option<u64>,
        /// Recoveries of a link.
        recovery_errors: Option<u64>,
        /// Bad checksums of flow control.
        crc_flit_errors: Option<u64>,
        /// Bad checksums of data.
        crc_data_errors: Option<u64>,
    }

    /// The data that has crossed all of a GPU's NVLinks.
    #[derive(Copy)]
    pub struct NvLinkTraffic {
        /// The bytes sent.
        sent: u64,
        /// The bytes received.
        received: u64,
        /// The bytes sent a second, since the previous poll.
        sent_rate: Option<u64>,
        /// The bytes received a second, since the previous poll.
        received_rate: Option<u64>,
    }
}

/// What earlier polls have seen of a GPU's links.
#[derive(Debug, Default)]
pub(super) struct LinkHistory {
    /// A bit for each link that has been up.
    seen_up: u64,
    /// The latest count that each link has given.
    errors: HashMap<ErrorCounter, BTreeMap<usize, u64>>,
}

impl NvLinkHealth {
    pub(super) fn read(
        gpu: &Device,
        fabric: Option<&FabricInfo>,
        LinkHistory { seen_up, errors }: &mut LinkHistory,
    ) -> Result<Self> {
        let links = gpu.nvlinks()?;
        let is_up = Vec::from_iter(links.iter().map(|link| link.is_active().ok()));
        let in_state = |state| {
            (0..u64::BITS)
                .zip(&is_up)
                .filter(move |it| *it.1 == Some(state))
        };
        *seen_up = in_state(true).fold(*seen_up, |bits, (link, _)| bits | 1 << link);
        let needs_all = *seen_up != 0 && fabric.is_some_and(uses_every_link);
        let down = in_state(false).map(|(link, _)| link);
        let mut failed = Vec::from_iter(down.filter(|link| needs_all || *seen_up >> link & 1 == 1));
        if !failed.is_empty() && is_split(gpu) {
            failed.clear();
        }
        // A link that gives no count keeps its last, or the sum would go backwards.
        let mut sum = |counter| {
            let counts = errors.entry(counter).or_default();
            for (place, link) in links.iter().enumerate() {
                let count = link.error_counter(counter).optional().ok()?;
                counts.extend(count.filter(possible::count).map(|it| (place, it)));
            }
            counts.values().copied().reduce(u64::saturating_add)
        };
        Ok(Self {
            is_up,
            failed,
            replay_errors: sum(ErrorCounter::Replay),
            recovery_errors: sum(ErrorCounter::Recovery),
            crc_flit_errors: sum(ErrorCounter::CrcFlit),
            crc_data_errors: sum(ErrorCounter::CrcData),
        })
    }
}

fn uses_every_link(fabric: &FabricInfo) -> bool {
    let capacity = fabric.health.as_ref().map(|it| it.access_capacity);
    fabric.state == FabricState::Completed && capacity != Some(AccessCapacity::LinksDisabled)
}

impl NvLinkTraffic {
    /// `earlier` is the previous reading, with its age.
    pub(super) fn read(gpu: &Device, earlier: Option<(Duration, Self)>) -> Result<Self> {
        let bytes = |id: FieldId| {
            let count = Some(gpu.field_count(id.all_links())?).filter(possible::count);
            let bytes = count.and_then(|it| it.checked_mul(1024));
            bytes.ok_or(Error::NotAvailable { function: FUNCTION })
        };
        let sent = bytes(FieldId::NVLINK_THROUGHPUT_DATA_TX)?;
        let received = bytes(FieldId::NVLINK_THROUGHPUT_DATA_RX)?;
        let rate = |now: u64, then: fn(Self) -> u64| {
            let (age, earlier) = earlier?;
            Some((now.checked_sub(then(earlier))? as f64 / age.as_secs_f64()) as u64)
        };
        Ok(Self {
            sent,
            received,
            sent_rate: rate(sent, |it| it.sent),
            received_rate: rate(received, |it| it.received),
        })
    }
}
