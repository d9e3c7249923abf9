//! Memory errors, and what the driver does about them.

use nvml::events::EventTypes;
use nvml::raw::sys::*;
use nvml::{MemoryError, RecoveryAction};
use serde_json::{Value, json};

use crate::nvml::SimGpu;
use crate::nvml::places::{field, field_count, field_query, newer_remapped_rows, place};

/// How the latest replacement of a memory row has gone, for [`SimGpu::set_remapped_rows`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RowRemapping {
    /// The spare is in use.
    Done,
    /// It waits for a reset.
    Pending,
    /// There was no spare.
    Failed,
}

/// For the volatile and the aggregate counter: the fields of the total, and of device memory. Those
/// of uncorrected errors are the next.
const ECC_FIELDS: [[u32; 2]; 2] = [
    [NVML_FI_DEV_ECC_SBE_VOL_TOTAL, NVML_FI_DEV_ECC_SBE_VOL_DEV],
    [NVML_FI_DEV_ECC_SBE_AGG_TOTAL, NVML_FI_DEV_ECC_SBE_AGG_DEV],
];

impl SimGpu<'_> {
    /// Counts more errors in the GPU's memory, since the driver loaded and for the GPU's life, and
    /// raises their event.
    pub fn add_ecc_errors(&self, error: MemoryError, count: u64) {
        let (kind, event) = match error {
            MemoryError::Corrected => (0, EventTypes::SINGLE_BIT_ECC_ERROR),
            _ => (1, EventTypes::DOUBLE_BIT_ECC_ERROR),
        };
        let add = |it: &mut Value| *it = it.as_u64().unwrap_or(0).saturating_add(count).into();
        self.with_answers("has scripted memory errors", |answers| {
            for (counter, [total, in_memory]) in ECC_FIELDS.into_iter().enumerate() {
                let query = format!("nvmlDeviceGetTotalEccErrors({kind}, {counter})");
                let earlier = answers.number(&query);
                let earlier = earlier.unwrap_or_else(|| field_count(answers, total + kind, 0));
                let now = earlier.saturating_add(count);
                answers.extend([(query, now.into()), field(total + kind, 0, now)]);

                let dram = NVML_MEMORY_LOCATION_DRAM.0;
                let query = format!("nvmlDeviceGetMemoryErrorCounter({kind}, {counter}, {dram})");
                answers.edit(&query, add);
                let query = format!("nvmlDeviceGetDetailedEccErrors({kind}, {counter})");
                answers.edit(&query, |it| add(&mut it["deviceMemory"]));
                let query = field_query(in_memory + kind, 0);
                answers.edit(&query, |it| add(&mut it["value"]));
            }
        });
        self.raise(event, 0);
    }

    /// Sets how many rows of memory have been replaced, for each kind of error.
    pub fn set_remapped_rows(&self, correctable: u32, uncorrectable: u32, latest: RowRemapping) {
        let [pending, failed] =
            [RowRemapping::Pending, RowRemapping::Failed].map(|it| u32::from(it == latest));
        let older = json!([correctable, uncorrectable, pending, failed]);
        let newer = newer_remapped_rows(&older);
        self.with_answers("has scripted memory errors", |answers| {
            answers.assign([
                place("RemappedRows", older),
                place("RemappedRows_v2", newer),
            ]);
            answers.extend([
                field(NVML_FI_DEV_REMAPPED_COR, 0, correctable),
                field(NVML_FI_DEV_REMAPPED_UNC, 0, uncorrectable),
                field(NVML_FI_DEV_REMAPPED_PENDING, 0, pending),
                field(NVML_FI_DEV_REMAPPED_FAILURE, 0, failed),
            ]);
        });
    }

    /// Has the driver ask for this action, and raises its event.
    pub fn set_recovery_action(&self, action: RecoveryAction) {
        let flag = |id, own| field(id, 0, u32::from(action == own));
        self.with_answers("has a scripted recovery action", |answers| {
            answers.assign([
                field(NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, 0, u32::from(action)),
                flag(NVML_FI_DEV_RESET_STATUS, RecoveryAction::GpuReset),
                flag(
                    NVML_FI_DEV_DRAIN_AND_RESET_STATUS,
                    RecoveryAction::DrainAndReset,
                ),
            ]);
        });
        self.raise(EventTypes::RECOVERY_ACTION, u32::from(action).into());
    }
}
