//! Which of CUDA's functions are worth a record.
//!
//! They are chosen by the names that the loaded CUPTI gives, so a newer release's are included.

use cupti::activity::{Kind, Session};
use cupti::{CallbackId, Cupti, Domain, Subscriber};
use nvkit_core::trace_names::{is_of_node, starts_work};
use rustc_hash::FxHashMap;

use crate::protocol::{Calls, Frame, Message};

pub(super) const KINDS: [Kind; 2] = [Kind::RuntimeCall, Kind::DriverCall];

/// These call the driver's launches, which need callbacks anyway, since libraries use them too.
/// With callbacks for both, a launch would cost more than it does with a record.
const RUNTIME_LAUNCH: &str = "cudaLaunchKernel";

#[rustfmt::skip]
const ALSO_KEY: &[&str] = &[
    "Synchronize", "StreamWait", "Malloc", "MemAlloc", "HostAlloc", "Free", "HostRegister",
    "HostUnregister", "MemCreate", "MemRelease", "MemMap", "MemUnmap", "MemPrefetch",
    "BeginCapture", "EndCapture", "GraphInstantiate", "GraphUpload", "ModuleLoad", "LibraryLoad",
];

/// The functions to record.
pub(super) struct Functions {
    chosen: FxHashMap<CallbackId, Function>,
    /// By their numbers, which are the first that the recorder is given.
    pub(super) names: Vec<String>,
}

pub(super) struct Function {
    pub(super) name: u32,
    pub(super) starts_work: bool,
    is_key: bool,
}

impl Functions {
    pub(super) fn new(cupti: &Cupti, calls: Calls) -> Self {
        let of_domain = |domain| {
            // The numbers start at 1, and the first one refused is the end.
            let ids = (1..u32::from(u16::MAX)).map(move |number| CallbackId::new(domain, number));
            ids.map_while(|id| Some((id, cupti.callback_name(id).ok()?)))
        };
        let all = [Domain::RuntimeApi, Domain::DriverApi]
            .into_iter()
            .flat_map(of_domain);
        let (mut chosen, mut names) = (FxHashMap::default(), Vec::new());
        for (id, name) in all {
            if let Some((shown, starts_work)) = choose(&name, calls) {
                let (is_key, name) = (choose(&name, Calls::Key).is_some(), names.len() as u32);
                chosen.insert(
                    id,
                    Function {
                        name,
                        starts_work,
                        is_key,
                    },
                );
                names.push(shown.into());
            }
        }
        Self { chosen, names }
    }

    pub(super) fn name_messages(&self) -> Frame {
        Frame::of(&Vec::from_iter(
            self.names.iter().map(|it| Message::Name(it)),
        ))
    }

    pub(super) fn enable_callbacks(&self, subscriber: &Subscriber) {
        for (&id, function) in &self.chosen {
            if !self.names[function.name as usize].starts_with(RUNTIME_LAUNCH) {
                // A release refuses the numbers that no function has.
                let _ = subscriber.enable_callback(id);
            }
        }
    }

    /// The runtime's functions call these, under the same correlation ids.
    pub(super) fn enable_key_driver_callbacks(&self, subscriber: &Subscriber) {
        for (&id, function) in &self.chosen {
            if function.is_key && id.domain() == Domain::DriverApi {
                let _ = subscriber.enable_callback(id);
            }
        }
    }

    pub(super) fn get(&self, id: CallbackId) -> Option<&Function> {
        self.chosen.get(&id)
    }

    pub(super) fn enable_records(&self, session: &Session) -> cupti::Result<()> {
        // A release refuses the numbers that are newer than it, or that no function has.
        let enabled = self
            .chosen
            .keys()
            .filter(|&&id| session.enable_call(id).is_ok());
        if enabled.count() > 0 {
            return Ok(());
        }
        // Before 12.5 it is all or none, and the encoder leaves out the rest.
        KINDS.into_iter().try_for_each(|kind| session.enable(kind))
    }
}

/// The name to show, and whether the function starts work, if it is one of `calls`.
fn choose(name: &str, calls: Calls) -> Option<(&str, bool)> {
    // The suffixes are of versions and of per-thread streams, and are not in a program's text.
    let name = name.trim_start_matches('_');
    let is_suffix =
        |&(at, _): &(usize, _)| ["_v", "_pt"].iter().any(|it| name[at..].starts_with(it));
    let name = &name[..name
        .match_indices('_')
        .find(is_suffix)
        .map_or(name.len(), |it| it.0)];
    let starts_work = starts_work(name);
    let is_also_key = || ALSO_KEY.iter().any(|it| name.contains(it)) && !is_of_node(name);
    let is_chosen = match calls {
        Calls::None => false,
        Calls::Key => starts_work || is_also_key(),
        Calls::All => true,
    };
    is_chosen.then_some((name, starts_work))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_functions_go_by_the_names_that_programs_use() {
        let key = |name| choose(name, Calls::Key);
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
            assert_eq!(key(name), Some((shown, starts_work)));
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
