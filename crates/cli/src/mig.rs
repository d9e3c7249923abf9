//! The MIG devices of a GPU.

use nvml::Device;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Part {
    pub(crate) device: Device,
    pub(crate) gpu_instance: u32,
    pub(crate) compute_instance: u32,
    pub(crate) uuid: String,
    /// Such as `3g.40gb`, or `1c.3g.40gb` for a share of a GPU instance.
    pub(crate) profile: String,
}

impl Part {
    /// In the order of their ids. Any user may ask for these, unlike the instances themselves.
    pub(crate) fn all(gpu: &Device) -> nvml::Result<Vec<Self>> {
        let parts = gpu.mig_devices()?.into_iter().map(Self::of);
        let mut parts = parts.collect::<nvml::Result<Vec<_>>>()?;
        parts.sort_by_key(|part| (part.gpu_instance, part.compute_instance));
        Ok(parts)
    }

    fn of(device: Device) -> nvml::Result<Self> {
        let name = device.name()?;
        let profile = name.rsplit_once("MIG ").map_or(&*name, |(_, end)| end);
        Ok(Self {
            gpu_instance: device.gpu_instance_id()?,
            compute_instance: device.compute_instance_id()?,
            uuid: device.uuid()?,
            profile: profile.into(),
            device,
        })
    }

    /// The profile of its GPU instance.
    pub(crate) fn instance_profile(&self) -> &str {
        let share = self.profile.split_once("c.");
        share.map_or(&self.profile, |(_, whole)| whole)
    }
}
