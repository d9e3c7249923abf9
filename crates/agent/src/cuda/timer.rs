//! Timing calls in our own callback.
//!
//! Once CUDA has started, CUPTI before 13.5 slows every call to record a few. A callback costs as
//! much as a record, and only the functions that have it enabled pay.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use cupti::parameters::Parameters;
use cupti::{ApiCall, CallbackId, Site};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::functions::Functions;
use crate::protocol::{Call, StackId};
use crate::timeline::Timeline;

/// The most allocations whose sizes are kept for their frees.
const MOST_ALLOCATIONS: usize = 1 << 18;

/// The outermost call that a thread is in. The driver's calls inside the runtime's are left out.
#[derive(Clone, Copy)]
struct Entered {
    /// A call that outlasts its capture is never seen to end.
    capture: u32,
    function: CallbackId,
    time: u64,
    stack: Option<StackId>,
}

thread_local!(static ENTERED: Cell<Option<Entered>> = const { Cell::new(None) });

pub(super) struct CallTimer {
    capture: u32,
    functions: Arc<Functions>,
    /// By address.
    sizes: Mutex<FxHashMap<u64, u64>>,
}

impl CallTimer {
    pub(super) fn new(functions: Arc<Functions>) -> Self {
        static CAPTURES: AtomicU32 = AtomicU32::new(0);
        Self {
            capture: CAPTURES.fetch_add(1, Relaxed),
            functions,
            sizes: Mutex::default(),
        }
    }

    #[inline]
    pub(super) fn handle(&self, call: ApiCall<'_>, stack: Option<StackId>) {
        let entered = ENTERED.get().filter(|it| it.capture == self.capture);
        match (call.site(), entered) {
            (Site::Enter, None) => self.enter(call.id(), stack),
            (Site::Exit, Some(it)) if it.function == call.id() => self.exit(call, it),
            _ => {}
        }
    }

    #[inline(never)]
    fn enter(&self, function: CallbackId, stack: Option<StackId>) {
        ENTERED.set(Some(Entered {
            capture: self.capture,
            function,
            time: Timeline::get().now(),
            stack,
        }));
    }

    #[inline(never)]
    fn exit(&self, call: ApiCall<'_>, entered: Entered) {
        ENTERED.set(None);
        let timeline = Timeline::get();
        let times = Some((entered.time, timeline.now()));
        let Some(function) = self.functions.get(call.id()) else {
            return;
        };
        let bytes = (!function.starts_work).then(|| self.bytes(&call)).flatten();
        timeline.call(|thread| Call {
            times,
            name: function.name,
            thread,
            correlation: call.correlation_id(),
            status: call.return_status().unwrap_or(0),
            bytes,
            starts_work: function.starts_work,
            stack: entered.stack,
        });
    }

    fn bytes(&self, call: &ApiCall<'_>) -> Option<u64> {
        match call.parameters()? {
            Parameters::Allocate(it) => {
                let (address, mut sizes) = (it.address?, self.sizes.lock());
                if sizes.len() < MOST_ALLOCATIONS {
                    sizes.insert(address, it.bytes);
                }
                Some(it.bytes)
            }
            Parameters::Free(it) => self.sizes.lock().remove(&it.address),
            _ => None,
        }
    }
}
