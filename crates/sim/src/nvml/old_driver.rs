//! Acting as an older driver does.

use nvml::Status;
use nvml::raw::sys::nvmlReturn_enum;

use super::NvmlSim;

const LABEL: &str = "newer struct versions are refused";

impl NvmlSim {
    /// Makes each function that takes several versions of a struct know only the oldest, and return
    /// `status` for the others. `Success` ends the fault.
    ///
    /// Drivers up to R535 refuse with [`Status::InvalidArgument`], and most newer functions with
    /// [`Status::ArgumentVersionMismatch`]. A refusal is no [breach](Self::breaches), since a
    /// caller can learn which versions a driver has only by trying them.
    pub fn refuse_newer_structs(&self, status: Status) {
        let machine = &mut *self.state.lock();
        if status == Status::Success {
            machine.newer_struct_refusal = None;
            machine.scripted.remove(LABEL);
        } else {
            machine.newer_struct_refusal = Some(nvmlReturn_enum(status.into()));
            machine.scripted.insert(LABEL.into());
        }
    }
}
