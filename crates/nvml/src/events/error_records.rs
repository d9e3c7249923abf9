//! Hardware errors in UEFI's Common Platform Error Record format (CPER).

use crate::prelude::*;

/// A position in the driver's log of error records, from [`Nvml::error_records`].
#[derive(Debug, Clone)]
pub struct ErrorRecords {
    nvml: Nvml,
    cursor: nvmlCPERCursor_v1_t,
}

impl Nvml {
    /// The start of the log of hardware errors, for one GPU or for all. Reading it needs root.
    pub fn error_records(&self, device: Option<&Device>) -> Result<ErrorRecords> {
        let uuid = device.map(Device::uuid).transpose()?.unwrap_or_default();
        Ok(ErrorRecords {
            nvml: self.clone(),
            cursor: nvmlCPERCursor_v1_t {
                cperTypeMask: NVML_CPER_ACCESS_TYPE_GPU.0,
                uuid: to_text_array("UUID", &uuid)?,
                handle: NVML_CPER_CURSOR_HANDLE_INIT,
            },
        })
    }
}

impl ErrorRecords {
    /// The bytes of the next records, in UEFI's CPER format, or `None` if there are no more yet.
    ///
    /// Calls `nvmlSystemGetCPER_v1`.
    #[doc(alias = "nvmlSystemGetCPER_v1")]
    pub fn read(&mut self) -> Result<Option<Vec<u8>>> {
        let mut next = self.cursor;
        let bytes = shape::list("nvmlSystemGetCPER_v1", 16 << 10, |size, to| {
            // A retry with a larger buffer starts from the same place.
            let mut query = nvmlGetCPER_v1_t {
                cursor: self.cursor,
                buffer: to,
                bufferSize: *size,
            };
            // SAFETY: the function fills in the struct, and up to its size in bytes.
            let result = unsafe { call!(self.nvml.api(), nvmlSystemGetCPER_v1(&mut query)) };
            (next, *size) = (query.cursor, query.bufferSize);
            result
        })?;
        self.cursor = next;
        Ok((!bytes.is_empty()).then_some(bytes))
    }
}
