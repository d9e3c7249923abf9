//! NVLinks. No GPU with one has been recorded, so their answers are only plausible.

use nvml::PciAddress;
use nvml::nvlink::ErrorCounter;
use nvml::raw::sys::*;
use serde_json::{Value, json};

use crate::Result;
use crate::nvml::SimGpu;
use crate::nvml::answers::Answers;
use crate::nvml::machine::Machine;
use crate::nvml::places::{self, field, field_count, link_field, place};
use crate::nvml::special::address;

const NOTE: &str = "has scripted NVLinks";

/// The fields of the kibibytes sent, without and with overhead, and of those received.
const TRAFFIC: [[u32; 2]; 2] = [
    [
        NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX,
        NVML_FI_DEV_NVLINK_THROUGHPUT_RAW_TX,
    ],
    [
        NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX,
        NVML_FI_DEV_NVLINK_THROUGHPUT_RAW_RX,
    ],
];

/// One NVLink of a [`SimGpu`].
///
/// ```
/// let sim = nvkit_sim::NvmlSim::with_gpus(2)?;
/// sim.gpu(0)?.link_to(sim.gpu(1)?, 4)?;
/// sim.gpu(0)?.nvlink(2)?.go_down();
///
/// let links = sim.init()?.device_by_index(1)?.nvlinks()?;
/// assert_eq!((links.len(), links[1].is_active()?, links[2].is_active()?), (4, true, false));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Copy)]
pub struct SimLink<'a> {
    gpu: SimGpu<'a>,
    index: u32,
}

impl<'a> SimGpu<'a> {
    /// Joins this GPU and another by `count` more NVLinks, which are up. A GPU can have 36.
    pub fn link_to(&self, other: SimGpu<'_>, count: u32) -> Result<()> {
        if other.sim.slot != self.sim.slot || other.object == self.object {
            return Err(self.refuse("NVLinks", "can have them only to its machine's other GPUs"));
        }
        self.check_room(count)?;
        other.check_room(count)?;
        self.with(NOTE, |machine| {
            machine.note(other.object, NOTE);
            let [near, far] = [self.object, other.object].map(|object| {
                let answers = &machine.objects[object].answers;
                let pci = answers.value("nvmlDeviceGetPciInfo_v3").cloned();
                (object, link_count(answers), pci.unwrap_or(json!({})))
            });
            for ((object, ..), (_, first, pci)) in [(&near, &far), (&far, &near)] {
                let answers = &mut machine.objects[*object].answers;
                for link in *first..first + count {
                    add(answers, NVML_NVLINK_DEVICE_TYPE_GPU, pci.clone(), link);
                }
            }
        });
        Ok(())
    }

    /// Gives the GPU `count` more NVLinks, which are up and lead to a switch. A GPU can have 36.
    pub fn link_to_switch(&self, count: u32) -> Result<()> {
        self.check_room(count)?;
        let at = PciAddress {
            domain: 0xffff,
            bus: 0xff,
            device: 0,
        };
        let pci = json!({ "domain": at.domain, "bus": at.bus, "busId": at.to_string() });
        self.with_answers(NOTE, |answers| {
            for _ in 0..count {
                let port = link_count(answers);
                add(answers, NVML_NVLINK_DEVICE_TYPE_SWITCH, pci.clone(), port);
            }
        });
        Ok(())
    }

    /// The NVLink at `index`, to script it.
    pub fn nvlink(&self, index: u32) -> Result<SimLink<'a>> {
        if index >= self.link_count() {
            let problem = "has no such link; use `link_to` or `link_to_switch`";
            return Err(self.refuse(format_args!("NVLink {index}"), problem));
        }
        Ok(SimLink { gpu: *self, index })
    }

    fn link_count(&self) -> u32 {
        link_count(&self.sim.state.lock().objects[self.object].answers)
    }

    fn check_room(&self, count: u32) -> Result<()> {
        match NVML_NVLINK_MAX_LINKS - self.link_count() {
            room if count > room => Err(self.refuse("NVLinks", &format!("has room for {room}"))),
            _ => Ok(()),
        }
    }
}

impl SimLink<'_> {
    /// Takes the link down, at both ends.
    pub fn go_down(&self) {
        self.at_both_ends(|answers, link, _| set_state(answers, link, false));
    }

    /// Brings the link up again, at both ends.
    pub fn come_up(&self) {
        self.at_both_ends(|answers, link, _| set_state(answers, link, true));
    }

    /// Counts more errors at this end.
    pub fn add_errors(&self, counter: ErrorCounter, count: u64) {
        let (link, kind) = (self.index, counter.into());
        self.gpu.with_answers(NOTE, |answers| {
            let earlier = places::link_errors(answers, link, kind).unwrap_or(0);
            places::set_link_errors(answers, link, kind, earlier.saturating_add(count));
        });
    }

    /// Counts more bytes as sent and received, in whole KiB. The far end counts them the other way
    /// round.
    pub fn add_traffic(&self, sent: u64, received: u64) {
        self.at_both_ends(|answers, link, is_far| match is_far {
            false => add_traffic(answers, link, [sent, received]),
            true => add_traffic(answers, link, [received, sent]),
        });
    }

    /// `change` is given a GPU's answers, its number for the link, and whether it is the far end.
    fn at_both_ends(&self, change: impl Fn(&mut Answers, u32, bool)) {
        let near = (self.gpu.object, self.index);
        self.gpu.with(NOTE, |machine| {
            change(&mut machine.objects[near.0].answers, near.1, false);
            // A copy of a GPU has links to GPUs that know nothing of them.
            let far = far_end(machine, near).filter(|&far| far_end(machine, far) == Some(near));
            if let Some((object, link)) = far {
                change(&mut machine.objects[object].answers, link, true);
            }
        });
    }
}

fn link_count(answers: &Answers) -> u32 {
    let count = field_count(answers, NVML_FI_DEV_NVLINK_LINK_COUNT, 0) as u32;
    count.min(NVML_NVLINK_MAX_LINKS)
}

fn leads_to(answers: &Answers, link: u32, kind: nvmlIntNvLinkDeviceType_t) -> bool {
    let query = format!("nvmlDeviceGetNvLinkRemoteDeviceType({link})");
    answers.number(&query) == Some(kind.0.into())
}

/// The GPU that a GPU's link leads to, and that one's number for it.
fn far_end(machine: &Machine, (gpu, link): (usize, u32)) -> Option<(usize, u32)> {
    let answers = &machine.objects[gpu].answers;
    let pci = answers.value(&format!("nvmlDeviceGetNvLinkRemotePciInfo_v2({link})"))?;
    let at = pci["busId"].as_str()?.parse().ok()?;
    let (far, _) = (machine.live()).find(|(_, it)| address(&it.answers) == Some(at))?;
    let link = field_count(answers, NVML_FI_DEV_NVLINK_REMOTE_NVLINK_ID, link);
    Some((far, link as u32))
}

/// Adds a link that is up, to link `far_link` of the device at `pci`.
fn add(answers: &mut Answers, kind: nvmlIntNvLinkDeviceType_t, pci: Value, far_link: u32) {
    let link = link_count(answers);
    let capability = answers.value("nvmlDeviceGetCudaComputeCapability");
    let (version, megabytes): (_, u32) = match capability.and_then(|it| it[0].as_u64()) {
        Some(10..) => (NVML_NVLINK_VERSION_5_0, 50_000),
        Some(9) => (NVML_NVLINK_VERSION_4_0, 25_000),
        _ => (NVML_NVLINK_VERSION_3_0, 25_000),
    };
    answers.extend([
        place(&format!("NvLinkVersion({link})"), version.0),
        place(&format!("NvLinkRemoteDeviceType({link})"), kind.0),
        place(&format!("NvLinkRemotePciInfo_v2({link})"), pci),
        field(NVML_FI_DEV_NVLINK_LINK_COUNT, 0, link + 1),
        field(NVML_FI_DEV_NVLINK_REMOTE_NVLINK_ID, link, far_link),
        field(NVML_FI_DEV_NVLINK_GET_VERSION, link, version.0),
        field(NVML_FI_DEV_NVLINK_GET_SPEED, link, megabytes),
        field(NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON, 0, megabytes),
    ]);
    let speeds = [
        NVML_FI_DEV_NVLINK_SPEED_MBPS_L0,
        NVML_FI_DEV_NVLINK_SPEED_MBPS_L6,
    ];
    answers.extend(link_field(speeds, link).map(|id| field(id, 0, megabytes)));
    for capability in 0..NVML_NVLINK_CAP_COUNT.0 {
        let has_it = u32::from(capability != NVML_NVLINK_CAP_SLI_BRIDGE.0);
        let query = format!("NvLinkCapability({link}, {capability})");
        answers.extend([place(&query, has_it)]);
    }
    (0..NVML_NVLINK_ERROR_COUNT.0).for_each(|it| places::set_link_errors(answers, link, it, 0));
    add_traffic(answers, link, [0, 0]);
    set_state(answers, link, true);
}

fn set_state(answers: &mut Answers, link: u32, is_up: bool) {
    let state = |link| format!("nvmlDeviceGetNvLinkState({link})");
    answers.put(state(link), u32::from(is_up));
    let to_switch = (0..link_count(answers)).filter(|&link| {
        answers.number(&state(link)) == Some(1)
            && leads_to(answers, link, NVML_NVLINK_DEVICE_TYPE_SWITCH)
    });
    let to_switch = to_switch.count() as u32;
    answers.extend([
        field(NVML_FI_DEV_NVLINK_GET_STATE, link, u32::from(is_up)),
        field(NVML_FI_DEV_NVSWITCH_CONNECTED_LINK_COUNT, 0, to_switch),
    ]);
}

fn add_traffic(answers: &mut Answers, link: u32, bytes: [u64; 2]) {
    for (ids, bytes) in TRAFFIC.into_iter().zip(bytes) {
        // The last scope is the sum over all links.
        for (id, scope) in ids.into_iter().flat_map(|id| [(id, link), (id, u32::MAX)]) {
            let total = field_count(answers, id, scope).wrapping_add(bytes / 1024);
            answers.extend([field(id, scope, total)]);
        }
    }
}

/// Takes down this end of each link to another GPU.
pub(super) fn unplug_from_gpus(answers: &mut Answers) {
    for link in 0..link_count(answers) {
        if leads_to(answers, link, NVML_NVLINK_DEVICE_TYPE_GPU) {
            set_state(answers, link, false);
        }
    }
}
