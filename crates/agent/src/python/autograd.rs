//! Which backward pass one of PyTorch's autograd threads is in.

use std::ffi::{CStr, c_int, c_void};
use std::mem::transmute;
use std::sync::OnceLock;

use nvkit_core::library::Search;

/// `torch::autograd::get_current_graph_task_id()`, which reads a variable of its thread.
const CURRENT_PASS: &CStr = c"_ZN5torch8autograd25get_current_graph_task_idEv";

type CurrentPass = Option<extern "C" fn() -> c_int>;

/// It is looked for when it is needed, since PyTorch may be imported after CUDA has started.
#[derive(Default)]
pub(super) struct Autograd(OnceLock<CurrentPass>);

impl Autograd {
    /// A number that changes with this thread's pass, if PyTorch tells.
    #[inline]
    pub(super) fn pass(&self) -> Option<c_int> {
        self.0.get_or_init(find).map(|pass| pass())
    }
}

fn find() -> CurrentPass {
    let mut search = Search::new("PyTorch", CURRENT_PASS, &[]);
    (search.prefer_loaded, search.loaded) = (true, vec!["libtorch_cpu.so".into()]);
    let function = search.open(None).ok()?.symbol(CURRENT_PASS);
    // SAFETY: its name has its parameters, and it has always returned an `int`.
    unsafe { transmute::<*const c_void, CurrentPass>(function) }
}
