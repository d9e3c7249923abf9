//! Fans, NVLinks and vGPUs, each scripted whole.

use std::time::Duration;

use nvkit_sim::{NvmlSim, Preset};
use nvml::nvlink::{ErrorCounter, NvLinkCapability, NvLinkVersion, RemoteDeviceType};
use nvml::snapshot::{Metrics, Sampler};
use nvml::{Device, FanControlPolicy, FieldId, Percent, Rpm, Status};

use crate::{field, machine, reloaded};

const GIB: u64 = 1 << 30;

fn device(sim: &NvmlSim, index: u32) -> Device {
    sim.init().unwrap().device_by_index(index).unwrap()
}

#[test]
fn fans_agree_in_every_call_and_follow_scripts_and_setters() {
    let sim = NvmlSim::new().unwrap();
    let script = sim.gpu(0).unwrap();
    script.set_fans(&[30, 40, 50].map(Percent));
    script.set_fan_speed(1, Percent(45)).unwrap();
    let gpu = device(&reloaded(&sim), 0);
    gpu.control().set_fan_speed(2, Percent(90)).unwrap();
    assert_eq!(gpu.num_fans(), Ok(3));
    for (fan, speed) in (0..).zip([30, 45, 90]) {
        let speeds = [gpu.fan_speed(fan), gpu.target_fan_speed(fan)];
        assert_eq!(speeds, [Ok(Percent(speed)), Ok(Percent(speed))]);
        assert_eq!(gpu.fan_speed_rpm(fan), Ok(Rpm(speed * 30)));
        let is_manual = gpu.fan_control_policy(fan) == Ok(FanControlPolicy::Manual);
        assert_eq!((is_manual, gpu.cooler_info(fan).is_ok()), (fan == 2, true));
    }
    let beyond = gpu.fan_speed(3).unwrap_err();
    assert_eq!(beyond.status(), Some(Status::InvalidArgument));

    sim.remove_symbol("nvmlDeviceGetFanSpeed_v2").unwrap();
    let old = device(&sim, 0);
    assert_eq!(old.fan_speed(0), Ok(Percent(30)));
    script.set_fans(&[]);
    assert_eq!((old.num_fans(), old.fan_speed_rpm(1).ok()), (Ok(0), None));
    assert!(old.fan_speed(0).unwrap_err().is_unsupported());
    assert!(script.set_fan_speed(0, Percent(1)).is_err());
}

#[test]
fn a_link_has_two_ends_that_agree() {
    for (sim, version) in [
        (NvmlSim::with_gpus(2), NvLinkVersion::V4_0),
        (NvmlSim::preset(Preset::OldDriver), NvLinkVersion::V3_0),
    ] {
        let sim = sim.unwrap();
        let [near, far] = [0, 1].map(|index| sim.gpu(index).unwrap());
        near.link_to_switch(2).unwrap();
        near.link_to(far, 12).unwrap();
        near.nvlink(3).unwrap().go_down();
        near.nvlink(2).unwrap().add_traffic(4096, 1024);
        near.nvlink(0).unwrap().add_traffic(1024, 0);
        near.nvlink(1).unwrap().go_down();

        let sim = reloaded(&sim);
        let [near, far] = [0, 1].map(|index| device(&sim, index));
        let down = |gpu: &Device| {
            let links = gpu.nvlinks().unwrap();
            for link in &links {
                let state = field(gpu, FieldId::NVLINK_GET_STATE.scoped(link.index()));
                assert_eq!(link.is_active(), Ok(state == 1));
                assert_eq!(link.version(), Ok(version));
                assert_eq!(link.has_capability(NvLinkCapability::P2p), Ok(true));
            }
            let down = links.iter().filter(|link| link.is_active() == Ok(false));
            (links.len(), Vec::from_iter(down.map(|link| link.index())))
        };
        assert_eq!([down(&near), down(&far)], [(14, vec![1, 3]), (12, vec![1])]);
        assert_eq!(near.nvlink(13).remote_device(), Ok(Some(far.clone())));
        assert_eq!(far.nvlink(0).remote_device(), Ok(Some(near.clone())));
        assert_eq!(
            field(&far, FieldId::NVLINK_REMOTE_NVLINK_ID.scoped(0u32)),
            2
        );
        let kind = near.nvlink(0).remote_device_type();
        assert_eq!(kind, Ok(RemoteDeviceType::Switch));
        assert_eq!(field(&near, FieldId::NVSWITCH_CONNECTED_LINK_COUNT), 1);

        let (sent, received) = (
            FieldId::NVLINK_THROUGHPUT_DATA_TX,
            FieldId::NVLINK_THROUGHPUT_DATA_RX,
        );
        let totals = |gpu| [sent, received].map(|id| field(gpu, id.all_links()));
        assert_eq!([totals(&near), totals(&far)], [[5, 1], [1, 4]]);
        assert_eq!(field(&near, sent.scoped(2u32)), 4);
    }
}

#[test]
fn a_links_errors_are_in_its_fields_and_the_totals_until_they_are_reset() {
    let (sim, gpu) = machine();
    let script = sim.gpu(0).unwrap();
    script.link_to_switch(18).unwrap();
    for (link, count) in [(1, 1), (7, 2), (7, 2), (17, 8)] {
        let link = script.nvlink(link).unwrap();
        link.add_errors(ErrorCounter::Replay, count);
    }
    let counts = || {
        let fields = [
            FieldId::NVLINK_REPLAY_ERROR_COUNT_L1.into(),
            FieldId::NVLINK_REPLAY_ERROR_COUNT_L7.into(),
            FieldId::NVLINK_ERROR_DL_REPLAY.scoped(7u32),
            FieldId::NVLINK_REPLAY_ERROR_COUNT_TOTAL.into(),
            FieldId::NVLINK_RECOVERY_ERROR_COUNT_TOTAL.into(),
        ];
        let own = gpu.nvlink(7).error_counter(ErrorCounter::Replay).unwrap();
        (own, fields.map(|id| field(&gpu, id)))
    };
    assert_eq!(counts(), (4, [1, 4, 4, 13, 0]));
    gpu.nvlink(7).control().reset_error_counters().unwrap();
    assert_eq!(counts(), (0, [1, 0, 0, 9, 0]));
}

#[test]
fn a_sampler_sees_a_link_fail_and_come_back() {
    let (sim, gpu) = machine();
    sim.gpu(0).unwrap().link_to_switch(4).unwrap();
    let builder = Sampler::builder(Metrics::NVLINKS).interval(Metrics::NVLINKS, Duration::ZERO);
    let mut sampler = builder.deadline(None).gpus(gpu.nvml(), [0]);
    let mut failed = || sampler.poll().remove(0).nvlinks.unwrap().failed;
    let link = sim.gpu(0).unwrap().nvlink(2).unwrap();
    assert_eq!(failed(), [0; 0]);
    link.go_down();
    assert_eq!(failed(), [2]);
    link.come_up();
    assert_eq!(failed(), [0; 0]);
}

#[test]
fn a_link_that_cannot_be_is_refused_and_changes_nothing() {
    let [sim, other] = [(); 2].map(|()| NvmlSim::with_gpus(2).unwrap());
    let [first, second] = [0, 1].map(|index| sim.gpu(index).unwrap());
    second.link_to_switch(30).unwrap();
    for (result, problem) in [
        (first.link_to(second, 7), "gpu1 has room for 6"),
        (first.link_to_switch(u32::MAX), "gpu0 has room for 36"),
        (first.link_to(first, 1), "other GPUs"),
        (first.link_to(other.gpu(1).unwrap(), 1), "other GPUs"),
        (first.nvlink(0).map(drop), "no such link"),
    ] {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(problem), "{message}");
    }
    assert_eq!(device(&sim, 0).nvlinks(), Ok(vec![]));
}

#[test]
fn vgpus_take_their_hosts_memory_until_they_stop() {
    let (sim, gpu) = machine();
    let (script, before) = (sim.gpu(0).unwrap(), gpu.memory_info().unwrap());
    let ids = [(); 3].map(|()| script.add_vgpu("H100-20C", 20 * GIB));
    let running = gpu.active_vgpus().unwrap();
    assert_eq!(Vec::from_iter(running.iter().map(|vgpu| vgpu.id())), ids);
    assert_ne!(running[0].uuid(), running[1].uuid());
    let [only] = &gpu.supported_vgpus().unwrap()[..] else {
        panic!()
    };
    assert_eq!(running[1].vgpu_type().unwrap().id(), only.id());
    assert_eq!(only.name().unwrap(), "H100-20C");
    assert_eq!(gpu.max_vgpu_instances(only), Ok(3));
    assert_eq!(gpu.memory_info().unwrap().used, before.used + 60 * GIB);
    assert!(gpu.creatable_vgpus().unwrap().is_empty());

    script.vgpu(ids[0]).unwrap().stop();
    let second = script.vgpu(ids[1]).unwrap();
    second.set_memory_used(GIB);
    second.set_utilization(Percent(70), Percent(20));
    second.set_licensed(false);
    assert!(script.vgpu(ids[0]).is_err());
    assert_eq!(sim.scripted(), ["gpu0 hosts scripted vGPUs"]);

    let old = reloaded(&sim);
    (old.remove_symbol("nvmlDeviceGetVgpuInstancesUtilizationInfo")).unwrap();
    for gpu in [gpu, device(&old, 0)] {
        let [first, second, third] = ids.map(|id| gpu.nvml().vgpu_instance_by_id(id));
        assert_eq!(first.uuid().unwrap_err().status(), Some(Status::NotFound));
        assert_eq!(second.framebuffer_usage(), Ok(GIB));
        let licences = [second, third].map(|it| it.license_info().unwrap().is_licensed);
        assert_eq!(licences, [false, true]);
        let busy = gpu.vgpu_utilization(None).unwrap();
        let mut busy = Vec::from_iter(busy.iter().map(|it| (it.vgpu_instance, it.engines.sm.0)));
        busy.sort();
        assert_eq!(busy, [(ids[1], 70), (ids[2], 0)]);
        assert_eq!(gpu.memory_info().unwrap().used, before.used + 40 * GIB);
        assert_eq!(gpu.creatable_vgpus().unwrap().len(), 1);
    }
    assert!(!ids.contains(&script.add_vgpu("H100-10C", 10 * GIB)));
}

#[test]
fn a_copy_of_a_gpu_has_none_of_its_vgpus_or_peers() {
    let sim = NvmlSim::with_gpus(2).unwrap();
    let (first, before) = (sim.gpu(0).unwrap(), device(&sim, 0).memory_info());
    first.link_to_switch(1).unwrap();
    first.link_to(sim.gpu(1).unwrap(), 1).unwrap();
    first.add_vgpu("H100-40C", 40 * GIB);
    let copy = sim.add_gpu().unwrap();

    let gpu = device(&sim, 2);
    assert_eq!(
        [0, 1].map(|it| gpu.nvlink(it).is_active().unwrap()),
        [true, false]
    );
    assert!(gpu.active_vgpus().unwrap().is_empty());
    assert_eq!(gpu.memory_info(), before);
    assert_eq!(device(&sim, 0).active_vgpus().unwrap().len(), 1);
    copy.nvlink(1).unwrap().go_down();
    assert_eq!(device(&sim, 1).nvlink(0).is_active(), Ok(true));
}
