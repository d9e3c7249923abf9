//! The codes of the driver's error reports.

use std::fmt;

use crate::HealthAction;

/// The code of an error report, as in the kernel log's "NVRM: Xid". 999 is one with no code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Xid(pub u64);

impl Xid {
    /// What to do about it, by the immediate action in NVIDIA's catalogue of Xid errors.
    ///
    /// Where that depends on the text in the kernel log, which NVML does not give, it is the usual
    /// outcome. For a code that is not in use, or is newer than this crate, it is `Service`.
    #[rustfmt::skip]
    pub fn action(self) -> HealthAction {
        match self.0 {
            14 | 37 | 38 | 43 | 44 | 63 | 66 | 67 | 92 | 93 | 106..=108 | 121 | 137 | 141 | 147
            | 148 | 152 | 153 | 157 | 160..=165 | 174 | 176 => HealthAction::None,
            // These come with another Xid or with a recovery action, which says what to do.
            45 | 154 => HealthAction::None,
            8 | 11 | 13 | 25 | 31 | 32 | 39..=41 | 60 | 68..=72 | 75..=77 | 80 | 82..=86 | 88 | 89
            | 94 | 96..=105 | 126..=135 | 139 | 183 => HealthAction::RestartProgram,
            // After the worse of these NVLink errors, the driver asks for a reset itself.
            144..=146 | 149 => HealthAction::RestartProgram,
            46 | 48 | 62 | 64 | 74 | 95 | 109 | 110 | 119 | 120 | 136 | 140 | 143 | 150 | 155 | 156
            | 158 | 159 | 166 | 167 | 169 | 171 | 172 | 175 | 179..=182
            | 184 => HealthAction::Reset,
            79 | 151 | 168 | 173 => HealthAction::Reboot,
            _ => HealthAction::Service,
        }
    }

    /// What happened, for the codes that operators meet most.
    pub fn description(self) -> Option<&'static str> {
        Some(match self.0 {
            13 => "a kernel or shader faulted",
            31 => "a program touched GPU memory that is not mapped",
            32 => "a stream of commands was corrupt",
            43 => "the GPU stopped a program that had faulted",
            45 => "the driver cleaned up after a program that was ended",
            46 => "the GPU stopped working through its commands",
            48 => "ECC found a double-bit error",
            54 => "a power cable is not connected",
            62 => "one of the GPU's microcontrollers halted",
            63 => "a page or row of memory is to be set aside",
            64 => "a page or row of memory could not be set aside",
            74 => "an NVLink failed",
            79 => "the GPU has left the bus",
            92 => "ECC is correcting errors at a high rate",
            94 => "a memory error was contained to one program",
            95 => "a memory error was not contained",
            109 => "the GPU took too long to switch between programs",
            119 => "the GSP did not answer in time",
            120 => "the GSP failed",
            140 => "an ECC error could not be recovered from",
            143 => "the GPU failed to start",
            144..=150 => "an NVLink had an error",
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
