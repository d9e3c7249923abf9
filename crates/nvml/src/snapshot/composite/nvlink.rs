//! A GPU's NVLinks, taken together.

use crate::device::fields::FUNCTION;
use crate::nvlink::ErrorCounter;
use crate::prelude::*;
use crate::{FieldId, OptionalExt};

records! {
    /// The state of a GPU's NVLinks. Each count is the sum over all of them, before Blackwell.
    pub struct NvLinkHealth {
        /// Whether each is up, where that can be told. Most consumer cards have no link.
        is_up: Vec<Option<bool>>,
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

impl NvLinkHealth {
    pub(in crate::snapshot) fn read(gpu: &Device) -> Result<Self> {
        let links = gpu.nvlinks()?;
        // A sum that lacked a link now and then would go backwards.
        let sum = |counter| {
            let counts = links
                .iter()
                .map(|link| link.error_counter(counter).optional());
            let counts = counts.collect::<Result<Vec<_>>>().ok()?;
            counts.into_iter().flatten().reduce(u64::saturating_add)
        };
        Ok(Self {
            is_up: links.iter().map(|link| link.is_active().ok()).collect(),
            replay_errors: sum(ErrorCounter::Replay),
            recovery_errors: sum(ErrorCounter::Recovery),
            crc_flit_errors: sum(ErrorCounter::CrcFlit),
            crc_data_errors: sum(ErrorCounter::CrcData),
        })
    }
}

impl NvLinkTraffic {
    /// `earlier` is the previous reading, with its age.
    pub(super) fn read(gpu: &Device, earlier: Option<(Duration, Self)>) -> Result<Self> {
        let bytes = |id: FieldId| {
            let bytes = gpu.field_count(id.all_links())?.checked_mul(1024);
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
