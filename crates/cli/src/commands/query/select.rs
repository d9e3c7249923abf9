//! Which GPUs `-i` names.

use std::time::Duration;

use nvml::snapshot::{Metrics, Sampler, Snapshot};
use nvml::{Nvml, PciAddress};

use crate::machine::explain;

enum Id<'a> {
    Index(u32),
    Uuid(&'a str),
    Address(PciAddress),
    Serial(&'a str),
}

impl<'a> Id<'a> {
    fn parse(text: &'a str, gpu_count: u32) -> Self {
        match (text.parse(), text.parse()) {
            (Ok(index), _) if index < gpu_count => Self::Index(index),
            (_, Ok(address)) => Self::Address(address),
            _ if text.starts_with("GPU-") => Self::Uuid(text),
            _ => Self::Serial(text),
        }
    }

    fn metrics(&self) -> Metrics {
        match self {
            Self::Index(_) => Metrics::empty(),
            Self::Uuid(_) => Metrics::UUID,
            Self::Address(_) => Metrics::PCI_INFO,
            Self::Serial(_) => Metrics::SERIAL,
        }
    }

    fn is(&self, gpu: &Snapshot) -> bool {
        match *self {
            Self::Index(index) => gpu.index == index,
            Self::Uuid(uuid) => gpu.uuid.as_deref() == Ok(uuid),
            Self::Address(address) => gpu
                .pci_info
                .as_ref()
                .is_ok_and(|it| it.address() == address),
            Self::Serial(serial) => gpu.serial.as_deref() == Ok(serial),
        }
    }
}

/// The indices in order, and a message for each id that names no GPU.
///
/// It compares each GPU's own id, since the driver's searches would wait for a hung one.
pub(super) fn resolve(
    nvml: &Nvml,
    ids: &[String],
    deadline: Duration,
) -> nvml::Result<(Vec<u32>, Vec<String>)> {
    let gpu_count = nvml.device_count()?;
    let parsed = Vec::from_iter(ids.iter().map(|id| (id, Id::parse(id, gpu_count))));
    let metrics = Metrics::from_iter(parsed.iter().map(|(_, id)| id.metrics()));
    let gpus = match metrics.is_empty() {
        true => Vec::new(),
        false => Sampler::builder(metrics)
            .deadline(deadline)
            .all_gpus(nvml)?
            .poll(),
    };

    let (mut indices, mut problems) = (Vec::new(), Vec::new());
    for (text, id) in parsed {
        let before = indices.len();
        match id {
            Id::Index(index) => indices.push(index),
            // The GPUs of one board share its serial number.
            _ => indices.extend(gpus.iter().filter(|gpu| id.is(gpu)).map(|gpu| gpu.index)),
        }
        if indices.len() == before {
            problems.push(format!(
                "no GPU has the index, UUID, bus id or serial {text:?}"
            ));
        }
    }
    if !problems.is_empty() {
        let silent = gpus
            .iter()
            .filter_map(|gpu| Some((gpu.index, gpu.status.err()?)));
        problems.extend(silent.map(|(index, why)| explain(index, why)));
    }
    indices.sort_unstable();
    indices.dedup();
    Ok((indices, problems))
}
