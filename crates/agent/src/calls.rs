//! Which of CUDA's functions are worth a record.
//!
//! They are chosen by the names that the loaded CUPTI gives, so a newer release's are included.

use cupti::activity::{Kind, Session};
use cupti::{CallbackId, Cupti, Domain};
use rustc_hash::FxHashMap;

use crate::protocol::Calls;

pub(crate) const KINDS: [Kind; 2] = [Kind::RuntimeCall, Kind::DriverCall];

const STARTS_WORK: &[&str] = &["Launch", "Memcpy", "Memset"];

#[rustfmt::skip]
const ALSO_KEY: &[&str] = &[
    "Synchronize", "StreamWait", "Malloc", "MemAlloc", "HostAlloc", "Free", "HostRegister",
    "HostUnregister", "MemCreate", "MemRelease", "MemMap", "MemUnmap", "MemPrefetch",
    "BeginCapture", "EndCapture", "GraphInstantiate", "GraphUpload", "ModuleLoad", "LibraryLoad",
];

/// The functions to record.
pub(crate) struct Functions(FxHashMap<CallbackId, Function>);

pub(crate) struct Function {
    pub(crate) name: String,
    pub(crate) starts_work: bool,
}

impl Functions {
    pub(crate) fn new(cupti: &Cupti, calls: Calls) -> Self {
        let of_domain = |domain| {
            // The numbers start at 1, and the first one refused is the end.
            let ids = (1..u32::from(u16::MAX)).map(move |number| CallbackId::new(domain, number));
            ids.map_while(|id| Some((id, cupti.callback_name(id).ok()?)))
        };
        let all = [Domain::RuntimeApi, Domain::DriverApi]
            .into_iter()
            .flat_map(of_domain);
        let chosen = all.filter_map(|(id, name)| Some((id, Function::new(&name, calls)?)));
        Self(chosen.collect())
    }

    pub(crate) fn get(&self, id: CallbackId) -> Option<&Function> {
        self.0.get(&id)
    }

    pub(crate) fn enable(&self, session: &Session) -> cupti::Result<()> {
        // A release refuses the numbers that are newer than it, or that no function has.
        let enabled = self.0.keys().filter(|&&id| session.enable_call(id).is_ok());
        if enabled.count() > 0 {
            return Ok(());
        }
        // Before 12.5 it is all or none, and the encoder leaves out the rest.
        KINDS.into_iter().try_for_each(|kind| session.enable(kind))
    }
}

impl Function {
    fn new(name: &str, calls: Calls) -> Option<Self> {
        // The suffixes are of versions and of per-thread streams, and are not in a program's text.
        let name = name.trim_start_matches('_');
        let is_suffix =
            |&(at, _): &(usize, _)| ["_v", "_pt"].iter().any(|it| name[at..].starts_with(it));
        let name = &name[..name
            .match_indices('_')
            .find(is_suffix)
            .map_or(name.len(), |it| it.0)];
        // Those of a graph's nodes only describe work.
        let has =
            |words: &[&str]| words.iter().any(|it| name.contains(it)) && !name.contains("Node");
        let starts_work = has(STARTS_WORK);
        let is_chosen = match calls {
            Calls::None => false,
            Calls::Key => starts_work || has(ALSO_KEY),
            Calls::All => true,
        };
        is_chosen.then(|| Self {
            name: name.into(),
            starts_work,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_functions_go_by_the_names_that_programs_use() {
        let key = |name| Function::new(name, Calls::Key).map(|it| (it.name, it.starts_work));
        for (name, shown, starts_work) in [
            ("cudaLaunchKernel_ptsz_v7000", "cudaLaunchKernel", true),
            ("__cudaLaunchKernel_v13000", "cudaLaunchKernel", true),
            ("cuMemcpyHtoD_v2_ptds", "cuMemcpyHtoD", true),
            ("cuGraphLaunch", "cuGraphLaunch", true),
            ("cuMemAlloc_v2", "cuMemAlloc", false),
            (
                "cudaStreamSynchronize_v3020",
                "cudaStreamSynchronize",
                false,
            ),
        ] {
            assert_eq!(key(name), Some((shown.into(), starts_work)));
        }
        for name in [
            "cudaGetDevice_v3020",
            "cuGraphAddMemcpyNode",
            "cudaEventQuery_v3020",
        ] {
            assert_eq!(key(name), None);
        }
    }
}
