//! GPU machine code, and the source lines that it came from.

use std::fmt;
use std::path::PathBuf;

use cupti_sys::*;
use nvkit_core::text;
use parking_lot::ReentrantMutex;

use crate::ffi::fork;
use crate::ffi::heap;
use crate::ffi::shape::request;
use crate::{Cupti, Result};

/// A module's machine code, from [`Module::to_cubin`](crate::Module::to_cubin).
#[derive(Clone)]
pub struct Cubin {
    cupti: Cupti,
    bytes: Vec<u8>,
}

/// A line of source code.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct SourceLine {
    /// The file, where the compiler found it.
    pub file: PathBuf,
    /// The line, counted from 1.
    pub line: u32,
}

impl Cubin {
    /// A cubin that was saved earlier.
    ///
    /// # Safety
    ///
    /// `bytes` must be a well-formed cubin. CUPTI makes no promise about a damaged one.
    pub unsafe fn from_bytes(cupti: &Cupti, bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            cupti: cupti.clone(),
            bytes: bytes.into(),
        }
    }

    /// Its bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The checksum by which samples name it.
    #[doc(alias = "cuptiGetCubinCrc")]
    pub fn crc(&self) -> Result<u64> {
        // SAFETY: the function reads that many bytes.
        let answer = unsafe {
            request!(self, cuptiGetCubinCrc, CUpti_GetCubinCrcParams[size..=cubinCrc] {
                cubin: self.bytes.as_ptr().cast(),
                cubinSize: self.bytes.len(),
            })
        }?;
        Ok(answer.cubinCrc)
    }

    /// The line behind the instruction at `offset` in `function`, which is a mangled name.
    ///
    /// It fails unless the code was compiled with `-lineinfo`.
    #[doc(alias = "cuptiGetSassToSourceCorrelation")]
    pub fn source_line(&self, function: &str, offset: u64) -> Result<SourceLine> {
        let function = text::to_c("function name", function)?;
        // SAFETY: the cubin is well formed, and the two strings in the answer are ours to free.
        unsafe {
            let answer = request!(
                self, cuptiGetSassToSourceCorrelation,
                CUpti_GetSassToSourceCorrelationParams[size..=dirName] {
                    cubin: self.bytes.as_ptr().cast(),
                    cubinSize: self.bytes.len(),
                    functionName: function.as_ptr(),
                    pcOffset: offset,
                }
            )?;
            let folder = PathBuf::from(heap::take_string(answer.dirName));
            let file = folder.join(heap::take_string(answer.fileName));
            Ok(SourceLine {
                file,
                line: answer.lineNumber,
            })
        }
    }

    /// Not the counters' turn: a handler may wait for this one while CUDA holds its locks, and a
    /// profiler waits for those during its turn.
    fn with_turn<T>(&self, call: impl FnOnce(&Api) -> Result<T>) -> Result<T> {
        static TURN: ReentrantMutex<()> = ReentrantMutex::new(());
        fork::check()?;
        let _turn = TURN.lock();
        call(self.cupti.api())
    }
}

impl fmt::Debug for Cubin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cubin")
            .field("size", &self.bytes.len())
            .finish_non_exhaustive()
    }
}
