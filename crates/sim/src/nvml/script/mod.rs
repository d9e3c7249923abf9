//! Scripting by meaning: one call changes every function and field that tells of a thing.

mod errors;
mod failures;
mod fans;
mod links;
mod memory;
mod processes;
mod readings;
mod vgpus;

pub use self::errors::RowRemapping;
pub use self::failures::Reading;
pub use self::links::SimLink;
pub use self::processes::Process;
pub use self::vgpus::SimVgpu;
use super::SimGpu;

/// Takes from a copy of a GPU what only the original can have.
pub(super) fn detach_copy(copy: &SimGpu<'_>) {
    let machine = &mut *copy.sim.state.lock();
    links::unplug_from_gpus(&mut machine.objects[copy.object].answers);
    vgpus::release_all(machine, copy.object);
}
