//! Whose a process is, by the names that Slurm and container runtimes give their cgroups.

use crate::HostFiles;
use crate::prelude::*;

records! {
    /// The job, the pod and the container that a process belongs to. It may have none.
    #[derive(Default, Eq, Hash)]
    pub struct ProcessOwner {
        /// The id of its Slurm job. From Slurm 26.05, that is by default the job's SLUID.
        slurm_job: Option<String>,
        /// The UID of its Kubernetes pod. A static pod has the hash of its manifest instead.
        pod_uid: Option<String>,
        /// The 64 digits of its container's id, under containerd, CRI-O, Docker or Podman.
        container_id: Option<String>,
    }
}

/// # Whose a process is
///
/// This never fails: what cannot be read is `None`.
///
/// ```
/// # let gpu = nvkit_sim::NvmlSim::new()?.init()?.device_by_index(0)?;
/// for process in gpu.running_compute_processes()? {
///     let owner = gpu.nvml().host_files().process_owner(process.pid);
///     println!("{}: job {:?}, pod {:?}", process.pid, owner.slurm_job, owner.pod_uid);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl HostFiles {
    /// Whose the process is, from its cgroups of version 1 or 2. A process that has ended, or is in
    /// another PID namespace, is nobody's.
    pub fn process_owner(&self, pid: u32) -> ProcessOwner {
        let text = self.files().read(&format!("/proc/{pid}/cgroup"));
        parse(&text.unwrap_or_default())
    }
}

/// Version 1 has a line for each controller, and only some may be the job's or the pod's.
fn parse(text: &str) -> ProcessOwner {
    let paths = text.lines().filter_map(|line| line.splitn(3, ':').nth(2));
    paths.map(of_path).fold(Default::default(), |known, new| {
        let has_more = (new.pod_uid.is_some(), new.container_id.is_some())
            > (known.pod_uid.is_some(), known.container_id.is_some());
        let (best, other) = if has_more { (new, known) } else { (known, new) };
        ProcessOwner {
            slurm_job: best.slurm_job.or(other.slurm_job),
            ..best
        }
    })
}

/// It goes by single parts, since a path that is seen from a cgroup namespace lacks its start. The
/// innermost counts, since a node may itself be a container.
fn of_path(path: &str) -> ProcessOwner {
    let (parts, mut owner) = (
        Vec::from_iter(path.split(['/', ':'])),
        ProcessOwner::default(),
    );
    for (position, part) in parts.iter().enumerate() {
        let is_slurms = || {
            parts[..position].iter().any(|it| it.contains("slurm"))
                || (parts.get(position + 1)).is_some_and(|it| it.starts_with("step_"))
        };
        if let Some(job) = slurm_job(part).filter(|_| is_slurms()) {
            owner.slurm_job = Some(job.into());
        } else if let Some(uid) = pod_uid(part) {
            (owner.pod_uid, owner.container_id) = (Some(uid), None);
        } else if let Some(id) = container_id(part) {
            owner.container_id = Some(id.into());
        }
    }
    owner
}

/// `job_1234`, or a SLUID such as `s8FXM671P7DM00`.
fn slurm_job(part: &str) -> Option<&str> {
    let is_base_32 = |c: char| c.is_ascii_digit() || c.is_ascii_uppercase();
    match (part.strip_prefix("job_"), part.strip_prefix('s')) {
        (Some(id), _) => id.parse::<u64>().is_ok().then_some(id),
        (_, Some(id)) => (id.len() == 13 && id.chars().all(is_base_32)).then_some(part),
        _ => None,
    }
}

/// `podUID`, or systemd's `kubepods-burstable-podUID.slice`, where a dash in the UID is `_`.
fn pod_uid(part: &str) -> Option<String> {
    let (start, uid) = part.trim_end_matches(".slice").rsplit_once("pod")?;
    let uid = uid.replace('_', "-");
    let is_pod = start.is_empty() || start.ends_with('-');
    (is_pod && is_hex(&uid.replace('-', ""), 32)).then_some(uid)
}

/// The id alone, or as in `crio-ID` and `cri-containerd-ID.scope`.
fn container_id(part: &str) -> Option<&str> {
    let id = part.trim_end_matches(".scope").rsplit('-').next()?;
    is_hex(id, 64).then_some(id)
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.chars().all(|c| c.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    const UID: &str = "0f6e3c1a-59c0-4ce8-9ecf-391c8b5a60ad";

    fn owner(text: &str) -> [Option<String>; 3] {
        let text = text.replace("U_ID", &UID.replace('-', "_"));
        let text = text.replace("UID", UID).replace("NODE", &"b".repeat(64));
        let owner = parse(&text.replace("ID", &"a".repeat(64)));
        [owner.slurm_job, owner.pod_uid, owner.container_id]
    }

    #[test]
    fn a_slurm_job_is_found_in_each_layout() {
        for (text, job) in [
            (
                "9:memory:/system.slice/slurmd.service\n3:freezer:/slurm/uid_7/job_42/step_0",
                "42",
            ),
            ("4:cpu,cpuacct:/slurm_node1/uid_7/job_42", "42"),
            (
                "0::/system.slice/slurmstepd.scope/job_42/step_batch/user/task_0",
                "42",
            ),
            (
                "0::/system.slice/node-1_slurmstepd.scope/job_42/step_extern",
                "42",
            ),
            ("0::/../../job_42/step_0/user/task_0", "42"),
            (
                "0::/system.slice/slurmstepd.scope/s8FXM671P7DM00/step_0",
                "s8FXM671P7DM00",
            ),
        ] {
            assert_eq!(owner(text), [Some(job.into()), None, None], "{text}");
        }
    }

    #[test]
    fn a_pod_and_its_container_are_found_under_each_runtime() {
        for text in [
            "0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podU_ID.slice/\
             cri-containerd-ID.scope",
            "0::/kubepods.slice/kubepods-podU_ID.slice/crio-ID.scope/container",
            "0::/../../kubepods-besteffort-podU_ID.slice/docker-ID.scope",
            "11:devices:/kubepods/besteffort/podUID/ID\n1:name=systemd:/\n0::/",
            "5:pids:/kubepods/podUID/crio-ID",
            "0::/../../../burstable/podUID/ID",
            "0::/system.slice/containerd.service/kubepods-podU_ID.slice:cri-containerd:ID",
            "0::/docker/NODE/system.slice/containerd.service\n1:cpuset:/docker/NODE/podUID/ID",
        ] {
            let expected = [None, Some(UID.into()), Some("a".repeat(64))];
            assert_eq!(owner(text), expected, "{text}");
        }
        let hash = "c".repeat(32);
        assert_eq!(owner(&format!("0::/kubepods/pod{hash}"))[1], Some(hash));
    }

    #[test]
    fn a_container_needs_no_pod_and_may_be_a_jobs() {
        for text in [
            "3:cpu:/docker/ID",
            "0::/system.slice/docker-ID.scope/system.slice/nginx.service",
            "0::/user.slice/user-1000.slice/user@1000.service/user.slice/libpod-ID.scope",
        ] {
            assert_eq!(owner(text), [None, None, Some("a".repeat(64))], "{text}");
        }
        let both = owner("2:cpu:/docker/ID\n1:freezer:/slurm/uid_7/job_42");
        assert_eq!(both, [Some("42".into()), None, Some("a".repeat(64))]);
    }

    #[test]
    fn other_cgroups_are_nobodys() {
        for text in [
            "",
            "no colons",
            "0::/",
            "0::/user.slice/user-1000.slice/session-2.scope",
            "0::/system.slice/slurmstepd.scope/system",
            "0::/ci/job_42/build",
            "0::/slurm/job_\"x/tripodUID/pod/ü-.scope",
        ] {
            assert_eq!(owner(text), [None, None, None], "{text}");
        }
    }
}
