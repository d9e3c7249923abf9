//! Agreeing on a version.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::frame::Frame;

/// The versions of the protocol that this release speaks.
pub const VERSIONS: RangeInclusive<u32> = 2..=2;

const MAGIC: [u8; 5] = *b"nvkit";

/// All of each side's first frame. Every release must be able to read every other's, so a field can
/// be added only at its end.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Greeting {
    magic: [u8; 5],
    /// The versions that its sender speaks.
    pub versions: RangeInclusive<u32>,
    /// The version of its sender's `nvkit-agent` crate.
    pub release: String,
}

/// An agent and a recorder have no version in common.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "its agent ({}) speaks protocol {:?}, and this nvkit ({}) speaks {:?}; {}",
    agent.release, agent.versions, recorder.release, recorder.versions,
    match agent.versions.end() > recorder.versions.end() {
        true => "upgrade nvkit",
        false => "upgrade the agent, by starting the program again under this nvkit",
    }
)]
pub struct Mismatch {
    agent: Greeting,
    recorder: Greeting,
}

impl Greeting {
    /// This release's.
    pub fn own() -> Self {
        Self {
            magic: MAGIC,
            versions: VERSIONS,
            release: env!("CARGO_PKG_VERSION").into(),
        }
    }

    /// `None` if the frame is no greeting.
    pub fn decode(mut frame: &[u8]) -> Option<Self> {
        (Frame::take(&mut frame).ok()).filter(|it: &Self| it.magic == MAGIC)
    }

    /// The newest version that both speak.
    pub fn agree(agent: &Self, recorder: &Self) -> Result<u32, Mismatch> {
        let newest = *agent.versions.end().min(recorder.versions.end());
        match [agent, recorder]
            .iter()
            .all(|it| it.versions.contains(&newest))
        {
            true => Ok(newest),
            false => Err(Mismatch {
                agent: agent.clone(),
                recorder: recorder.clone(),
            }),
        }
    }
}
