//! A GPU's place in a fabric of NVSwitches, and in a rack.

use nvml::nvlink::{Clique, FabricHealth, FabricInfo, FabricState};
use nvml::{Architecture, Device};

use crate::commands::query::field::Fields;
use crate::commands::query::value::*;

fn joined(gpu: &Device) -> Result<FabricInfo, Absent> {
    Some(gpu.fabric_info()?)
        .filter(|it| it.state == FabricState::Completed)
        .ok_or(Absent::Bare)
}

fn health(gpu: &Device) -> Result<FabricHealth, Absent> {
    joined(gpu)?.health.ok_or(Absent::Bare)
}

fn truth(is_true: Option<bool>) -> Cell {
    either(is_true.ok_or(Absent::Bare)?, ["False", "True"])
}

fn clique(clique: &Clique) -> Result<String, Absent> {
    let kinds = "Unicast Pointer|Multicast Pointer|Unicast LE|Multicast LE";
    Ok(format!("{}:{}", named(clique.kind, kinds)?.text, clique.id))
}

#[rustfmt::skip]
pub(super) fn membership(f: &mut Fields) {
    f.gpu("fabric.state", "How far the GPU has come in joining its fabric.", |gpu| {
        named(gpu.fabric_info()?.state, "N/A|Not Started|In Progress|Completed")
    });
    f.gpu("fabric.status", "How joining ended.", |gpu| {
        text(gpu.nvml().error_string(joined(gpu)?.status.ok_or(Absent::Bare)?)?)
    });
    f.gpu("fabric.cliqueId", "Its first clique, a group of GPUs that it can reach.", |gpu| {
        number(joined(gpu)?.cliques.first().ok_or(Absent::Bare)?.id)
    });
    f.gpu("fabric.clusterUuid", "The cluster that it has joined.", |gpu| {
        let digits = format!("{:032x}", u128::from_be_bytes(joined(gpu)?.cluster_uuid));
        text([0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-"))
    });
    f.gpu("fabric.health.summary", "The health of its place there, in a word.", |gpu| {
        let summary = joined(gpu)?.health_summary.ok_or(Absent::Bare)?;
        named(summary, "N/A|Healthy|Unhealthy|Limited Capacity")
    });
    f.gpu("fabric.health.bandwidth", "Whether it has all the bandwidth that it should.", |gpu| {
        let is_degraded = health(gpu)?.is_bandwidth_degraded.ok_or(Absent::Bare)?;
        named(is_degraded, "Full|Degraded")
    });
    f.gpu("fabric.health.route_recovery_in_progress", "Whether routes are under repair.", |gpu| {
        truth(health(gpu)?.is_recovering_routes)
    });
    f.gpu("fabric.health.route_unhealthy", "Whether routes are broken.", |gpu| {
        truth(health(gpu)?.is_route_unhealthy)
    });
    f.gpu("fabric.health.access_timeout_recovery", "Whether it is getting over a timeout.", |gpu| {
        truth(health(gpu)?.is_recovering_from_timeout)
    });
    f.gpu("fabric.health.incorrect_configuration", "What is set up wrongly.", |gpu| {
        named(
            health(gpu)?.misconfiguration,
            "N/A|None|Incorrect SystemGUID|Incorrect Chassis Serial Number|No Partition|\
             Insufficient NVLink Resources|Incompatible Gpu Firmware|Invalid Location|\
             GPU State Invalid|Fabric Out of Sync",
        )
    });
    f.gpu("fabric.health.partition_assigned", "Whether it belongs to a partition.", |gpu| {
        truth(health(gpu)?.has_partition)
    });
    f.gpu("fabric.health.gfm_state", "Whether the fabric's manager is in touch.", |gpu| {
        let is_connected = health(gpu)?.is_manager_connected.ok_or(Absent::Bare)?;
        named(is_connected, "Disconnected|Connected")
    });
    f.gpu("fabric.cliques.count", "How many cliques it is in.", |gpu| {
        number(joined(gpu)?.cliques.len())
    });
    f.gpu("fabric.cliques.entries", "The kind and the id of each.", |gpu| {
        let entries: Result<Vec<_>, _> = joined(gpu)?.cliques.iter().map(clique).collect();
        text(Some(entries?).filter(|it| !it.is_empty()).ok_or(Absent::Bare)?.join(" | "))
    });
}

#[rustfmt::skip]
pub(super) fn platform(f: &mut Fields) {
    fn place(number_or_none: u8) -> Cell {
        number(Some(number_or_none).filter(|&it| it != u8::MAX).ok_or(Absent::UNSUPPORTED)?)
    }
    f.gpu("platform.chassis_serial_number", "Which chassis the GPU is in.", |gpu| {
        match gpu.platform_info()?.chassis_serial_number {
            [u8::MAX, ..] => Err(Absent::UNSUPPORTED),
            bytes => {
                firmware_text(String::from_utf8_lossy(&bytes).split('\0').next().unwrap_or(""))
            }
        }
    });
    f.gpu("platform.slot_number", "Its slot there, counting those of switches.", |gpu| {
        place(gpu.platform_info()?.slot_number)
    });
    f.gpu("platform.tray_index", "Its tray there, counting only those of GPUs.", |gpu| {
        place(gpu.platform_info()?.tray_index)
    });
    f.gpu("platform.host_id", "Its host in that tray.", |gpu| place(gpu.platform_info()?.host_id));
    f.gpu("platform.peer_type", "Whether its NVLinks lead to GPUs or to switches.", |gpu| {
        named(gpu.platform_info()?.peer_type != 0, "Direct Connected|Switch Connected")
    });
    f.gpu("platform.module_id", "Its socket in that host.", |gpu| {
        match u32::from(gpu.architecture()?) < Architecture::Blackwell.into() {
            true => count(gpu.module_id()?),
            false => place(gpu.platform_info()?.module_id),
        }
    });
    f.gpu("platform.gpu_fabric_guid", "The number by which the fabric knows it.", |gpu| {
        // A string in JSON too, where many readers would round so large a number.
        text(format_args!("{:#018x}", u128::from_le_bytes(gpu.platform_info()?.ib_guid) as u64))
    });
    f.gpu("hostname", "The name of its host, as the GPU was told.", |gpu| {
        firmware_text(gpu.hostname()?)
    });
}
