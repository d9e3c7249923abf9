//! Events and GPM, whose handles are allocated and freed.

use std::time::Duration;

use nvml::events::*;
use nvml::gpm::GpmMetric;
use serde_json::json;

use super::{Context, Failure};

const WAIT: Duration = Duration::from_millis(20);

fn plain(c: &Context) -> Result<Option<Option<Xid>>, Failure> {
    let mut set = c.nvml.create_event_set()?;
    set.register(&c.gpu()?, EventTypes::CRITICAL_XID_ERROR)?;
    c.sim
        .iter()
        .for_each(|sim| sim.gpu(0).unwrap().raise_xid(48));
    Ok(set.wait(WAIT)?.map(|event| event.xid))
}

fn operational(c: &Context) -> Result<Option<Vec<EventContext>>, Failure> {
    let mut set = c.nvml.create_event_set()?;
    set.register_operational(&c.gpu()?, LogLevel::Error, Severity::All)?;
    if let Some(sim) = &c.sim {
        sim.gpu(0)
            .unwrap()
            .raise_operational(json!({}), Some(48))
            .unwrap();
    }
    let details = set.wait(WAIT)?.and_then(|event| event.operational);
    Ok(details.map(|details| details.contexts).transpose()?)
}

fn system(c: &Context) -> Result<Option<SystemEvent>, Failure> {
    let mut set = c.nvml.create_system_event_set()?;
    set.register(SystemEventTypes::DRIVER_BIND)?;
    c.sim
        .iter()
        .for_each(|sim| sim.raise(SystemEventTypes::DRIVER_BIND, 0x600));
    Ok(set.wait(WAIT)?)
}

fn received(c: &Context) -> Result<f64, Failure> {
    let metric = GpmMetric::PCIE_RX_PER_SEC;
    Ok(c.gpu()?
        .gpm_sampler(&[metric])?
        .sample()?
        .get(metric)
        .unwrap()?)
}

super::rows! {
    Python |c|
    nvmlDeviceGetSupportedEventTypes: c.gpu()?.supported_event_types()? => "d";
    nvmlEventSetCreate: plain(c)? => "= xid(d)";
    nvmlDeviceRegisterEvents: plain(c)? => "= xid(d)";
    nvmlEventSetWait_v2: plain(c)? => "= xid(d)";
    nvmlEventSetFree: plain(c)? => "= xid(d)";
    nvmlEventSetRegisterGpuOperationalEvents_v1: operational(c)? => "-";
    nvmlEventSetWait_v3: operational(c)? => "-";
    nvmlEventSetGetContextCount_v1: operational(c)? => "-";
    nvmlEventSetGetContextInfo_v1: operational(c)? => "-";
    nvmlEventSetGetContextData_v1: operational(c)? => "-";
    nvmlEventSetGetGpuOperationalEventContextLegacyXid_v1: operational(c)? => "-";
    nvmlSystemEventSetCreate: system(c)? => "= bound()";
    nvmlSystemRegisterEvents: system(c)? => "= bound()";
    nvmlSystemEventSetWait: system(c)? => "= bound()";
    nvmlSystemEventSetFree: system(c)? => "= bound()";
    nvmlSystemGetCPER_v1: c.nvml.error_records(None)?.read()?
        => "= fill(f, c_nvmlGetCPER_v1_t, cursor=c_nvmlCPERCursor_v1_t(1), bufferSize=65536, \
            buffer=(c_ubyte * 65536)()) | buffer[:bufferSize] or None";

    nvmlGpmQueryDeviceSupport: c.gpu()?.gpm_support()? => "d";
    nvmlGpmQueryIfStreamingEnabled: c.gpu()?.gpm_streaming_enabled()? => "d";
    nvmlGpmSampleAlloc: received(c)? => "~= gpm(d, 21)";
    nvmlGpmSampleGet: received(c)? => "~= gpm(d, 21)";
    nvmlGpmMetricsGet: received(c)? => "~= gpm(d, 21)";
    nvmlGpmSampleFree: c.gpu()?.gpm_sampler(&[]).map(drop)? => "= f(nvmlGpmSampleAlloc())";
    nvmlGpmMigSampleGet: c.gpu()?.gpm_sampler_for_instance(c.gi()?.id(), &[]).map(drop)? => "-";
}
