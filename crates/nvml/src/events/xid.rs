//! The codes of the driver's error reports.

use std::fmt;

/// The code of an error report, as in the kernel log's "NVRM: Xid". 999 is one with no code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Xid(pub u64);

impl Xid {
    /// What happened, for the codes that operators meet most.
    pub fn description(self) -> Option<&'static str> {
        Some(match self.0 {
            13 => "a kernel or shader faulted",
            31 => "a program touched GPU memory that is not mapped",
            32 => "a stream of commands was corrupt",
            43 => "the GPU stopped a program that had faulted",
            45 => "the driver cleaned up after a program that was ended",
            48 => "ECC found a double-bit error",
            62 => "one of the GPU's microcontrollers halted",
            63 => "a page or row of memory is to be set aside",
            64 => "a page or row of memory could not be set aside",
            74 => "an NVLink failed",
            79 => "the GPU has left the bus",
            92 => "ECC is correcting errors at a high rate",
            94 => "a memory error was contained to one program",
            95 => "a memory error was not contained",
            119 => "the GSP did not answer in time",
            120 => "the GSP failed",
            154 => "the GPU needs a recovery action",
            _ => return None,
        })
    }
}

impl fmt::Display for Xid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.description() {
            Some(description) => f.pad(&format!("Xid {}: {description}", self.0)),
            None => f.pad(&format!("Xid {}", self.0)),
        }
    }
}
