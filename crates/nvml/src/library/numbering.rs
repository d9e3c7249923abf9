//! Fields that drivers have numbered differently.

use crate::{Error, Result};

/// How a driver numbers the fields that have moved, according to the headers that came with it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Numbering {
    Current,
    /// CUDA 12.5 and 12.6 have 199 and 200 the other way round.
    Swapped,
    /// No header was published for R565, so those two could be either way.
    Unpublished,
    /// CUDA 12.9 and the first 13.0 put 269 to 273 before 251 to 268.
    Rotated,
}

impl Numbering {
    pub(crate) fn of(driver: &str) -> Result<Self> {
        let parts: Vec<Option<u32>> = driver.split('.').map(|part| part.parse().ok()).collect();
        match parts[..] {
            [Some(555..565), ..] => Ok(Self::Swapped),
            [Some(565..570), ..] => Ok(Self::Unpublished),
            [Some(575..580), ..] | [Some(580), Some(..82), ..] => Ok(Self::Rotated),
            // Windows has versions of two parts, and ships that first 13.0 as 580.88.
            [Some(580), _] if cfg!(windows) => Ok(Self::Rotated),
            [Some(_), Some(_), ..] => Ok(Self::Current),
            _ => Err(Error::BadAnswer {
                function: "nvmlSystemGetDriverVersion",
                problem: "gave no version number, so the ids of some fields cannot be known",
            }),
        }
    }

    pub(crate) fn translate(self, id: u32) -> u32 {
        match (self, id) {
            (Self::Swapped, 199) => 200,
            (Self::Swapped, 200) => 199,
            // No field has id zero, so the driver refuses it: better than another field's value.
            (Self::Unpublished, 199 | 200) => 0,
            (Self::Rotated, 251..=268) => id + 5,
            (Self::Rotated, 269..=273) => id - 18,
            _ => id,
        }
    }
}
