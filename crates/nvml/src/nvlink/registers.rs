//! The registers of the links' ports, which NVIDIA calls PRM. Blackwell and later.

use crate::prelude::*;

/// A counter in a port's registers. The constants are the header's, less `NVML_PRM_COUNTER_ID_`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct PrmCounter(
    #[cfg_attr(feature = "serde", serde(deserialize_with = "PrmCounter::read"))] pub u32,
);

impl Device {
    /// Reads counters of one port, each with a result of its own.
    ///
    /// Calls `nvmlDeviceReadPRMCounters_v1`.
    #[doc(alias = "nvmlDeviceReadPRMCounters_v1")]
    pub fn prm_counters(&self, port: u32, counters: &[PrmCounter]) -> Result<Vec<Result<Value>>> {
        let request = |counter: &PrmCounter| nvmlPRMCounter_v1_t {
            counterId: counter.0,
            inData: nvmlPRMCounterInput_v1_t { localPort: port },
            ..Default::default()
        };
        let mut requests: Vec<_> = counters.iter().map(request).collect();
        for batch in requests.chunks_mut(u32::MAX as usize) {
            let mut list = nvmlPRMCounterList_v1_t {
                numCounters: batch.len() as u32,
                counters: batch.as_mut_ptr(),
            };
            let handle = self.handle();
            // SAFETY: the function fills in as many structs as it is told of.
            unsafe { call!(self.api(), nvmlDeviceReadPRMCounters_v1(handle, &mut list)) }?;
        }
        let answer = |raw: nvmlPRMCounterValue_v1_t| {
            check("nvmlDeviceReadPRMCounters_v1", raw.status)?;
            Ok(Value::from_raw((raw.outputType, raw.outputValue)))
        };
        Ok(requests.iter().map(|r| answer(r.counterValue)).collect())
    }
}

methods! {
    // SAFETY: the function reads one struct and fills it in.
    unsafe impl Control<'_, Device> {
        /// Reads or writes a register. `request` is up to 496 bytes of type-length-value items, in
        /// network byte order.
        fn access_prm_register(&self, request: &[u8]) -> PrmReply
            = get nvmlDeviceReadWritePRM_v1(self.0)
            with nvmlPRMTLV_v1_t {
                dataSize: request.len() as u32,
                __bindgen_anon_1: nvmlPRMTLV_v1_t__bindgen_ty_1 {
                    inData: to_array("PRM request", request)?,
                },
            };
    }
}

records! {
    /// The answer to a register access.
    pub struct PrmReply from raw: nvmlPRMTLV_v1_t {
        /// The firmware's own status.
        status: u32 = raw.status,
        /// The items, in the form of the request.
        // SAFETY: both members of the union are the same array of bytes.
        data: Vec<u8> = first(unsafe { &raw.__bindgen_anon_1.outData }, raw.dataSize),
    }
}
