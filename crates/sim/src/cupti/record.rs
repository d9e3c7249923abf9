//! Recording what a real CUPTI knows.

use cupti::{CallbackId, Cupti, Domain, Status};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::format::Format;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Recording {
    pub(super) api_version: u32,
    pub(super) domains: Vec<DomainRecording>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct DomainRecording {
    pub(super) number: u32,
    /// Callbacks are numbered from zero to one below this.
    pub(super) callbacks: u32,
    /// By number; empty where the library has no names for the domain.
    pub(super) names: Vec<String>,
}

impl Format for Recording {
    const NAME: &'static str = "nvkit-cupti-recording";
    const VERSION: u32 = 1;
    const FLAT_FROM: usize = usize::MAX;
}

/// Records the library's version, domains and callback names, as JSON. It subscribes briefly.
pub fn record_cupti(cupti: &Cupti) -> Result<String> {
    let subscriber = cupti.subscribe(|_| {})?;
    let mut domains = Vec::new();
    for domain in cupti.supported_domains()? {
        let (mut callbacks, mut names) = (0, Vec::new());
        for id in (0..u32::from(u16::MAX)).map(|number| CallbackId::new(domain, number)) {
            match subscriber.is_callback_enabled(id) {
                Err(end) if end.status() == Some(Status::InvalidParameter) => break,
                state => state?,
            };
            callbacks += 1;
            if matches!(domain, Domain::DriverApi | Domain::RuntimeApi) {
                names.push(cupti.callback_name(id)?);
            }
        }
        let number = domain.into();
        domains.push(DomainRecording {
            number,
            callbacks,
            names,
        });
    }
    subscriber.unsubscribe()?;
    let api_version = cupti.api_version()?;
    Recording {
        api_version,
        domains,
    }
    .to_json()
}
