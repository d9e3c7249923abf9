//! What a handler is told, decoded from CUPTI's untyped payloads.

use std::borrow::Cow;
use std::ffi::{c_char, c_void};
use std::fmt;

use cupti_sys::*;
use nvkit_core::text;

use crate::{
    ApiCall, CallbackId, Context, Cupti, NvtxCallback, Resource, ResourceCallback, StateCallback,
    Status, Stream, SynchronizeCallback,
};

/// One callback. It borrows from CUPTI, so copy out whatever you want to keep.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A driver or runtime function is being entered or left.
    Api(ApiCall<'a>),
    /// An NVTX function was called.
    Nvtx(NvtxCall<'a>),
    /// A CUDA object was made, was changed, or is about to go.
    Resource(Resource<'a>),
    /// A wait for a stream or a context has ended.
    Synchronize(Synchronize),
    /// CUPTI reports a problem of its own.
    State(State<'a>),
    /// A callback that is newer than this crate, or that came without its data.
    Unrecognized(CallbackId),
}

impl<'a> Event<'a> {
    /// Which callback this is.
    #[inline]
    pub fn id(&self) -> CallbackId {
        match self {
            Self::Api(call) => call.id(),
            Self::Nvtx(call) => call.id().into(),
            Self::Resource(resource) => resource.id().into(),
            Self::Synchronize(wait) => wait.id().into(),
            Self::State(state) => state.id().into(),
            Self::Unrecognized(id) => *id,
        }
    }

    /// Decodes a callback, and hands it to `handler`.
    ///
    /// # Safety
    ///
    /// `data` must be what CUPTI passed for this callback, which must still be running.
    #[inline]
    pub(crate) unsafe fn deliver(
        cupti: &'a Cupti,
        domain: CUpti_CallbackDomain,
        number: u32,
        data: *const c_void,
        handler: &impl Fn(Event<'_>),
    ) {
        // API calls far outnumber the rest. A call of their own lets them be built in place.
        let is_api = matches!(
            domain,
            CUPTI_CB_DOMAIN_DRIVER_API | CUPTI_CB_DOMAIN_RUNTIME_API
        );
        // SAFETY: the caller's promise. The handler takes any lifetime, so it cannot keep this.
        unsafe {
            if is_api && !data.is_null() {
                handler(Self::Api(ApiCall::new(domain, number, &*data.cast())));
            } else {
                handler(Self::decode_other(cupti, domain, number, data));
            }
        }
    }

    /// # Safety
    ///
    /// As for [`deliver`](Self::deliver), and `'a` must end within the callback.
    unsafe fn decode_other(
        cupti: &'a Cupti,
        domain: CUpti_CallbackDomain,
        number: u32,
        data: *const c_void,
    ) -> Self {
        let id = CallbackId::new(domain.0.into(), number);
        // SAFETY: each type is the one that cupti_callbacks.h gives for that callback.
        let event = unsafe {
            match id {
                CallbackId::DriverApi(_) | CallbackId::RuntimeApi(_) => None,
                CallbackId::Nvtx(id) => {
                    let data = data.cast::<CUpti_NvtxData>().as_ref();
                    data.map(|data| Self::Nvtx(NvtxCall { id, data }))
                }
                // In these domains a new callback may bring a new payload.
                CallbackId::Resource(ResourceCallback::Unrecognized(_))
                | CallbackId::Synchronize(SynchronizeCallback::Unrecognized(_))
                | CallbackId::State(StateCallback::Unrecognized(_))
                | CallbackId::Unrecognized { .. } => None,
                CallbackId::Resource(id) => Some(Self::Resource(Resource::new(cupti, id, data))),
                CallbackId::Synchronize(id) => {
                    data.cast::<CUpti_SynchronizeData>().as_ref().map(|data| {
                        let of_stream = id == SynchronizeCallback::StreamSynchronized;
                        Self::Synchronize(Synchronize {
                            id,
                            context: Context::new(data.context),
                            stream: of_stream.then(|| Stream::new(data.stream)).flatten(),
                        })
                    })
                }
                CallbackId::State(id) => {
                    let data = data.cast::<CUpti_StateData>().as_ref();
                    data.map(|data| Self::State(State { id, data }))
                }
            }
        };
        event.unwrap_or(Self::Unrecognized(id))
    }
}

/// An NVTX function was called, on this thread.
#[derive(Clone, Copy)]
pub struct NvtxCall<'a> {
    id: NvtxCallback,
    data: &'a CUpti_NvtxData,
}

impl<'a> NvtxCall<'a> {
    /// Which function this is.
    pub fn id(&self) -> NvtxCallback {
        self.id
    }

    /// The function's name, such as "nvtxRangePushA".
    pub fn function_name(&self) -> Cow<'a, str> {
        // SAFETY: valid during the callback.
        unsafe { text::from_ptr(self.data.functionName) }.unwrap_or_default()
    }

    /// The text passed to `nvtxMarkA`, `nvtxRangeStartA` or `nvtxRangePushA`.
    pub fn message(&self) -> Option<Cow<'a, str>> {
        match self.id {
            NvtxCallback::nvtxMarkA
            | NvtxCallback::nvtxRangeStartA
            | NvtxCallback::nvtxRangePushA => {
                let parameters = self.data.functionParams.cast::<*const c_char>();
                // SAFETY: the one parameter of each is a C string, valid during the callback.
                unsafe { text::from_ptr(*parameters.as_ref()?) }
            }
            _ => None,
        }
    }
}

impl fmt::Debug for NvtxCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NvtxCall")
            .field("id", &self.id)
            .field("message", &self.message())
            .finish_non_exhaustive()
    }
}

/// A wait for a stream or a context has ended.
#[derive(Debug, Clone, Copy)]
pub struct Synchronize {
    id: SynchronizeCallback,
    context: Option<Context>,
    stream: Option<Stream>,
}

impl Synchronize {
    /// What was waited for.
    pub fn id(&self) -> SynchronizeCallback {
        self.id
    }

    /// The context itself, or the one that the stream belongs to.
    pub fn context(&self) -> Option<Context> {
        self.context
    }

    /// The stream, if the wait was for one.
    pub fn stream(&self) -> Option<Stream> {
        self.stream
    }
}

/// CUPTI reports a problem of its own, possibly on its own thread.
#[derive(Clone, Copy)]
pub struct State<'a> {
    id: StateCallback,
    data: &'a CUpti_StateData,
}

impl<'a> State<'a> {
    /// How serious it is.
    pub fn id(&self) -> StateCallback {
        self.id
    }

    /// What kind of problem it is.
    pub fn status(&self) -> Status {
        // SAFETY: every known state callback sets that member.
        unsafe { self.data.__bindgen_anon_1.notification.result }
            .0
            .into()
    }

    /// CUPTI's explanation, if it gave one.
    pub fn message(&self) -> Option<Cow<'a, str>> {
        // SAFETY: as for `status`; the text is null or valid during the callback.
        unsafe { text::from_ptr(self.data.__bindgen_anon_1.notification.message) }
    }
}

impl fmt::Debug for State<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("State")
            .field("id", &self.id)
            .field("status", &self.status())
            .field("message", &self.message())
            .finish()
    }
}
