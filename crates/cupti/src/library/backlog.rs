//! Asking the driver whether the work that was launched so far has ended, with no help from CUPTI.
//!
//! Each way has a catch. A wait for a whole context holds no launch up, but it fails any stream
//! capture that is open. The lock that checkpoints take spares a capture, but it holds every call
//! up, needs driver 570, and is gone once CUPTI has been attached.

use std::ffi::{c_int, c_uint, c_void};
use std::process;
use std::ptr::null_mut;
use std::thread::JoinHandle;
use std::time::Duration;

use super::driver::{Driver, cuda};
use super::graphs::may_be_capturing;
use crate::ffi::thread::spawn;
use crate::{Error, Result};

type Handle = *mut c_void;

const NOT_READY: u32 = 600;
const ILLEGAL_STATE: u32 = 401;
const RELAXED_CAPTURE: c_int = 2;

/// The work that the primary contexts had when this was made.
pub(crate) struct Backlog {
    ends: Vec<(PrimaryContext, End)>,
    _relaxed: RelaxedThread,
}

/// What ends when a context's work has.
enum End {
    Event(Handle),
    /// Drivers before 555 have no event for a whole context.
    Thread(JoinHandle<()>),
}

impl Backlog {
    /// `None` if the program may be capturing a stream, or has no primary context.
    pub(crate) fn mark(driver: &'static Driver) -> Option<Self> {
        let mut backlog = Self {
            ends: Vec::new(),
            _relaxed: RelaxedThread::new(driver).ok()?,
        };
        for context in PrimaryContext::all(driver).ok()? {
            let mark = || match may_be_capturing(driver) {
                true => Ok(None),
                false => context.mark_end().map(Some),
            };
            // SAFETY: it is retained.
            let end = unsafe { driver.with_context(context.handle.cast(), mark) }.ok()??;
            backlog.ends.push((context, end));
        }
        (!backlog.ends.is_empty()).then_some(backlog)
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.ends.iter().all(|(context, end)| match end {
            End::Thread(thread) => thread.is_finished(),
            End::Event(_) if context.was_reset() => true,
            End::Event(event) => {
                // SAFETY: the event lives as long as its context.
                let state =
                    unsafe { cuda!(context.driver.library, cuEventQuery(*event => Handle)) };
                !has_status(&state, NOT_READY)
            }
        })
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        for (context, end) in self.ends.drain(..) {
            if let (End::Event(event), false) = (end, context.was_reset()) {
                // SAFETY: the event is ours, and its context is the same.
                let _ =
                    unsafe { cuda!(context.driver.library, cuEventDestroy_v2(event => Handle)) };
            }
        }
    }
}

/// Holds every call of CUDA up until the GPU is idle, or for `timeout`, and returns whether it was.
/// `None` if the driver cannot.
pub(crate) fn drain_under_lock(driver: &Driver, timeout: Duration) -> Option<bool> {
    const RUNNING: c_int = 0;
    let (library, pid, mut state) = (&driver.library, process::id().cast_signed(), -1);
    // Each struct has 64 bytes. The lock's begins with its timeout, in which zero is none.
    let mut arguments = [0_u64; 8];
    arguments[0] = timeout.as_millis().clamp(1, u32::MAX.into()) as u64;
    // SAFETY: they take a process's id, and write one integer or read one struct.
    unsafe {
        let unlock = || cuda!(library, cuCheckpointProcessUnlock(pid => c_int, &mut [0; 8] => *mut [u64; 8]));
        cuda!(library, cuCheckpointProcessGetState(pid => c_int, &mut state => *mut c_int)).ok()?;
        // Beside a profiler the driver refuses to unlock, and the program would never go on.
        if state != RUNNING || !has_status(&unlock(), ILLEGAL_STATE) {
            return None;
        }
        match cuda!(library, cuCheckpointProcessLock(pid => c_int, &mut arguments => *mut [u64; 8]))
        {
            Ok(()) => unlock().ok().map(|()| true),
            late => has_status(&late, NOT_READY).then_some(false),
        }
    }
}

fn has_status(result: &Result<()>, expected: u32) -> bool {
    matches!(result, Err(Error::Cuda { status, .. }) if *status == expected)
}

/// It is retained for as long as this lives.
struct PrimaryContext {
    driver: &'static Driver,
    device: c_int,
    handle: Handle,
    /// A reset keeps the handle, and changes this.
    id: u64,
}

impl PrimaryContext {
    /// Those that the program is using.
    fn all(driver: &'static Driver) -> Result<Vec<Self>> {
        let (library, mut count, mut all) = (&driver.library, 0, Vec::new());
        // SAFETY: each writes the values that it is given.
        unsafe {
            cuda!(library, cuDeviceGetCount(&mut count => *mut c_int))?;
            for ordinal in 0..count {
                let (mut device, mut is_active, mut handle) = (0, 0, null_mut());
                cuda!(library, cuDeviceGet(&mut device => *mut c_int, ordinal => c_int))?;
                cuda!(library, cuDevicePrimaryCtxGetState(
                    device => c_int, &mut 0 => *mut c_uint, &mut is_active => *mut c_int
                ))?;
                if is_active != 0 {
                    cuda!(library, cuDevicePrimaryCtxRetain(
                        &mut handle => *mut Handle, device => c_int
                    ))?;
                    let mut context = Self {
                        driver,
                        device,
                        handle,
                        id: 0,
                    };
                    context.id = context.current_id()?;
                    all.push(context);
                }
            }
        }
        Ok(all)
    }

    fn current_id(&self) -> Result<u64> {
        let mut id = 0;
        // SAFETY: the context is retained, and it writes one integer.
        unsafe {
            cuda!(self.driver.library, cuCtxGetId(self.handle => Handle, &mut id => *mut u64))
        }?;
        Ok(id)
    }

    fn was_reset(&self) -> bool {
        self.current_id() != Ok(self.id)
    }

    /// The context must be current, and have no open capture.
    fn mark_end(&self) -> Result<End> {
        const NO_TIMING: c_uint = 2;
        let (library, mut event) = (&self.driver.library, null_mut());
        if library.symbol(c"cuCtxRecordEvent").is_null() {
            return self.synchronize_on_thread().map(End::Thread);
        }
        // SAFETY: the context is retained, and the event is ours.
        unsafe {
            cuda!(library, cuEventCreate(&mut event => *mut Handle, NO_TIMING => c_uint))?;
            cuda!(library, cuCtxRecordEvent(self.handle => Handle, event => Handle))
                .inspect_err(|_| _ = cuda!(library, cuEventDestroy_v2(event => Handle)))?;
        }
        Ok(End::Event(event))
    }

    fn synchronize_on_thread(&self) -> Result<JoinHandle<()>> {
        let (driver, device) = (self.driver, self.device);
        let synchronize = move || {
            let all = Self::all(driver).unwrap_or_default();
            for context in all.iter().filter(|context| context.device == device) {
                // SAFETY: it is retained.
                let _ =
                    unsafe { driver.with_context(context.handle.cast(), || driver.synchronize()) };
            }
        };
        spawn("cupti-wait", synchronize)
    }
}

impl Drop for PrimaryContext {
    fn drop(&mut self) {
        // SAFETY: it was retained.
        let _ = unsafe {
            cuda!(self.driver.library, cuDevicePrimaryCtxRelease_v2(self.device => c_int))
        };
    }
}

/// While this lives, the thread's calls do not fail a capture that another thread begins.
struct RelaxedThread(&'static Driver, c_int);

impl RelaxedThread {
    fn new(driver: &'static Driver) -> Result<Self> {
        let mut mode = RELAXED_CAPTURE;
        Self::exchange(driver, &mut mode).map(|()| Self(driver, mode))
    }

    fn exchange(driver: &Driver, mode: &mut c_int) -> Result<()> {
        // SAFETY: it reads and writes one integer.
        unsafe { cuda!(driver.library, cuThreadExchangeStreamCaptureMode(mode => *mut c_int)) }
    }
}

impl Drop for RelaxedThread {
    fn drop(&mut self) {
        let _ = Self::exchange(self.0, &mut self.1);
    }
}
