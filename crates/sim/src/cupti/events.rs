//! The scripted CUDA program: what it does, and the callbacks that follow.
//!
//! Every pointer that CUPTI's headers do not promise to be valid is a wild one here, so that a
//! decoder that follows it crashes in a test and not in production.

use std::ffi::{CStr, CString, c_void};
use std::ptr;

use cupti::raw::sys::*;
use cupti::{
    CallbackId, NvtxCallback, ResourceCallback, StateCallback, Status, SynchronizeCallback,
};

use super::CuptiSim;
use super::library::Target;

/// A call into the CUDA driver or runtime, for [`CuptiSim::call`].
#[derive(Debug, Clone)]
#[must_use]
pub struct Call {
    pub(super) id: CallbackId,
    symbol: Option<CString>,
    pub(super) status: u32,
    /// An exposed address, or zero.
    parameters: usize,
}

/// What a call's enter and exit share.
pub(super) struct Point {
    correlation: u32,
    /// Each subscriber that hears of the call, with its slot for data.
    listeners: Vec<(usize, Target, u64)>,
}

impl Call {
    /// A successful call of a driver or runtime function.
    pub fn new(function: impl Into<CallbackId>) -> Self {
        Self {
            id: function.into(),
            symbol: None,
            status: 0,
            parameters: 0,
        }
    }

    /// The kernel that it launches.
    pub fn symbol(mut self, symbol: &CStr) -> Self {
        self.symbol = Some(symbol.into());
        self
    }

    /// The `CUresult` or `cudaError_t` that it returns.
    pub fn status(mut self, status: u32) -> Self {
        self.status = status;
        self
    }

    /// Its arguments. Without this it has none.
    ///
    /// # Safety
    ///
    /// `parameters` must point to the function's `_params` struct, which with all that it points
    /// to must be valid whenever this call is made.
    pub unsafe fn parameters<T>(mut self, parameters: *const T) -> Self {
        self.parameters = parameters.expose_provenance();
        self
    }
}

impl CuptiSim {
    /// The address that stands for the program's one context.
    pub const CONTEXT: usize = 0xc000;
    /// The address that stands for the stream of [`resource`](Self::resource) and
    /// [`synchronize`](Self::synchronize).
    pub const STREAM: usize = 0x5000;
    /// The address that stands for each graph and node in [`resource`](Self::resource).
    pub const GRAPH: usize = 0x6000;

    /// Makes a driver or runtime call: an enter callback, an exit callback, and a record.
    ///
    /// A callback of any other domain is [announced](Self::announce).
    pub fn call(&self, call: &Call) {
        if !matches!(
            call.id,
            CallbackId::DriverApi(_) | CallbackId::RuntimeApi(_)
        ) {
            return self.announce(call.id);
        }
        self.make_call(call, |_| {});
    }

    /// Returns the call's correlation id, which `body` gets between the two callbacks.
    pub(super) fn make_call(&self, call: &Call, body: impl FnOnce(u32)) -> u32 {
        let (correlation, start) = {
            let mut library = self.state.lock();
            // CUPTI numbers only the calls that somebody may hear of.
            let is_heard = !library.tracers.is_empty() || !library.listeners(call.id).is_empty();
            library.next_correlation = library.next_correlation.wrapping_add(is_heard.into());
            (library.next_correlation, library.now())
        };
        let mut point = self.begin(call, correlation);
        body(correlation);
        self.reach(call, CUPTI_API_EXIT, &mut point);
        self.emit_call(call, correlation, start);
        correlation
    }

    /// Issues the entry callbacks of a call.
    pub(super) fn begin(&self, call: &Call, correlation: u32) -> Point {
        let listeners = self.state.lock().listeners(call.id).into_iter();
        let mut point = Point {
            correlation,
            listeners: listeners
                .map(|(index, target)| (index, target, 0))
                .collect(),
        };
        self.reach(call, CUPTI_API_ENTER, &mut point);
        point
    }

    /// Issues the callbacks of one end of a call.
    pub(super) fn reach(&self, call: &Call, site: CUpti_ApiCallbackSite, point: &mut Point) {
        let (name, mut status) = (c_name(call.id), call.status);
        let is_launch = call.id.name().is_some_and(|name| {
            name.contains("Launch") && !name.contains("Graph") && !name.contains("HostFunc")
        });
        for (index, target, slot) in &mut point.listeners {
            // Whoever has left since the call was entered hears nothing of its exit.
            if !self.state.lock().subscribers.contains_key(index) {
                continue;
            }
            let data = CUpti_CallbackData {
                callbackSite: site,
                functionName: name.as_ptr(),
                functionParams: ptr::with_exposed_provenance(call.parameters),
                functionReturnValue: match site {
                    CUPTI_API_EXIT => (&raw mut status).cast(),
                    _ => wild(),
                },
                symbolName: match &call.symbol {
                    _ if !is_launch => wild(),
                    Some(symbol) => symbol.as_ptr(),
                    None => ptr::null(),
                },
                context: context(),
                contextUid: 1,
                correlationData: slot,
                correlationId: point.correlation,
            };
            // SAFETY: this is the payload of the two API domains.
            unsafe { target.deliver(call.id, &raw const data) };
        }
    }

    /// Calls an NVTX function. `message` is its parameter, if that is one narrow string.
    pub fn nvtx(&self, function: NvtxCallback, message: &CStr) {
        let (name, parameters) = (c_name(function.into()), message.as_ptr());
        let data = CUpti_NvtxData {
            functionName: name.as_ptr(),
            functionParams: match function {
                NvtxCallback::nvtxMarkA
                | NvtxCallback::nvtxRangeStartA
                | NvtxCallback::nvtxRangePushA => (&raw const parameters).cast(),
                _ => wild(),
            },
            functionReturnValue: wild(),
        };
        // SAFETY: this is the payload of the NVTX domain.
        unsafe { self.broadcast(function.into(), &raw const data) };
    }

    /// Reports a change to the context, the stream, a module of four bytes, or a graph whose every
    /// handle is [`GRAPH`](Self::GRAPH). A stream's attribute changes to a priority of -1.
    pub fn resource(&self, change: ResourceCallback) {
        // The payload must go by the number, which can be changed inside an `Unrecognized`.
        let change = ResourceCallback::from(u32::from(change));
        let mut module = CUpti_ModuleResourceData {
            moduleId: 1,
            cubinSize: 4,
            pCubin: c"\x7fELF".as_ptr(),
        };
        let handle = ptr::without_provenance_mut::<c_void>(Self::GRAPH);
        let mut graph = CUpti_GraphData {
            graph: handle.cast(),
            originalGraph: handle.cast(),
            node: handle.cast(),
            originalNode: handle.cast(),
            nodeType: CU_GRAPH_NODE_TYPE_KERNEL,
            dependency: handle.cast(),
            graphExec: handle.cast(),
        };
        let value = CUstreamAttrValue { priority: -1 };
        let mut attribute = CUpti_StreamAttrData {
            stream: stream(),
            attr: CU_LAUNCH_ATTRIBUTE_PRIORITY,
            value: &value,
        };
        let data = CUpti_ResourceData {
            context: context(),
            resourceHandle: CUpti_ResourceData__bindgen_ty_1 { stream: stream() },
            resourceDescriptor: match change.c_name().unwrap_or_default() {
                name if name.contains("MODULE") => (&raw mut module).cast(),
                name if name.contains("GRAPH") => (&raw mut graph).cast(),
                name if name.contains("ATTRIBUTE") => (&raw mut attribute).cast(),
                _ => wild(),
            },
        };
        let data = match change {
            ResourceCallback::CuInitFinished => ptr::null(),
            _ => &raw const data,
        };
        // SAFETY: this is the payload of the resource domain.
        unsafe { self.broadcast(change.into(), data) };
    }

    pub(super) fn change_graph(&self, change: ResourceCallback, mut graph: CUpti_GraphData) {
        let data = CUpti_ResourceData {
            context: context(),
            resourceDescriptor: (&raw mut graph).cast(),
            ..Default::default()
        };
        // SAFETY: this is the payload of the resource domain, for a graph.
        unsafe { self.broadcast(change.into(), &raw const data) };
    }

    /// Ends a wait for the context or the stream.
    pub fn synchronize(&self, wait: SynchronizeCallback) {
        let data = CUpti_SynchronizeData {
            context: context(),
            stream: stream(),
        };
        // SAFETY: this is the payload of the synchronize domain.
        unsafe { self.broadcast(wait.into(), &raw const data) };
    }

    /// Reports a problem of CUPTI's own. After a fatal one, every subscription is gone.
    pub fn problem(&self, severity: StateCallback, status: Status, message: Option<&CStr>) {
        let mut data = CUpti_StateData::default();
        data.__bindgen_anon_1.notification.result = CUptiResult(status.into());
        data.__bindgen_anon_1.notification.message = message.map_or(ptr::null(), CStr::as_ptr);
        // SAFETY: this is the payload of the state domain.
        unsafe { self.broadcast(severity.into(), &raw const data) };
        if by_number(severity.into()) == StateCallback::FatalError.into() {
            self.state.lock().finalize();
        }
    }

    /// Issues any callback to every subscriber, enabled or not, as a future CUPTI might. It comes
    /// with no data if the `cupti` crate knows it, and otherwise with data that cannot be read.
    pub fn announce(&self, id: CallbackId) {
        let id = by_number(id);
        let has_known_payload = id.name().is_some()
            || matches!(
                id,
                CallbackId::DriverApi(_) | CallbackId::RuntimeApi(_) | CallbackId::Nvtx(_)
            );
        let data: *const c_void = if has_known_payload {
            ptr::null()
        } else {
            wild()
        };
        let targets: Vec<_> = self
            .state
            .lock()
            .subscribers
            .values()
            .map(|s| s.target)
            .collect();
        for target in targets {
            // SAFETY: nothing is promised of a null payload, or of an unknown callback's.
            unsafe { target.deliver(id, data) };
        }
    }

    /// # Safety
    ///
    /// `data` must be the payload of `id`.
    unsafe fn broadcast<T>(&self, id: CallbackId, data: *const T) {
        // The lock is not held during a callback, which may call back in.
        let listeners = self.state.lock().listeners(id);
        for (_, target) in listeners {
            // SAFETY: the caller's promise.
            unsafe { target.deliver(id, data) };
        }
    }
}

impl Target {
    /// # Safety
    ///
    /// `data` must be the payload of `id`.
    unsafe fn deliver<T>(self, id: CallbackId, data: *const T) {
        let domain = CUpti_CallbackDomain(id.domain().into());
        if let Some(callback) = self.callback {
            // SAFETY: the caller's promise, and the subscriber's.
            unsafe { callback(self.userdata, domain, id.number(), data.cast()) };
        }
    }
}

/// The name in a callback's data, which lacks the release that ends a runtime id's name.
fn c_name(id: CallbackId) -> CString {
    let name = id.to_string();
    let name = match (id, name.rsplit_once("_v")) {
        (CallbackId::RuntimeApi(_), Some((name, _))) => name,
        _ => &name,
    };
    CString::new(name).unwrap_or_default()
}

/// The id as its subscriber will read it. The numbers in an `Unrecognized` can be changed.
fn by_number(id: CallbackId) -> CallbackId {
    CallbackId::new(u32::from(id.domain()).into(), id.number())
}

fn wild<T>() -> *mut T {
    ptr::without_provenance_mut(0x10)
}

fn context() -> CUcontext {
    ptr::without_provenance_mut(CuptiSim::CONTEXT)
}

fn stream() -> CUstream {
    ptr::without_provenance_mut(CuptiSim::STREAM)
}
