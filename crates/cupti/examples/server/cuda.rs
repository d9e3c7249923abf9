//! A model on cudarc, whose layer takes as long as it is told to.

use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::{
    CudaContext, CudaFunction, CudaSlice, CudaStream, LaunchConfig, PushKernelArg,
};

use crate::serve::{self, Result};

/// `layer(unsigned int* value, unsigned long long nanoseconds)`.
const PTX: &str = "
.version 7.0
.target sm_70
.address_size 64
.visible .entry _Z5layerPjy(.param .u64 value, .param .u64 nanoseconds) {
    .reg .u64 %at, %end, %now;
    .reg .pred %is_early;
    ld.param.u64 %at, [value];
    ld.param.u64 %end, [nanoseconds];
    mov.u64 %now, %globaltimer;
    add.u64 %end, %end, %now;
WAIT:
    mov.u64 %now, %globaltimer;
    setp.lt.u64 %is_early, %now, %end;
    @%is_early bra WAIT;
    red.add.u32 [%at], 1;
    ret;
}";

pub(crate) struct Model {
    context: Arc<CudaContext>,
    layer: CudaFunction,
}

impl Model {
    pub(crate) fn load() -> Result<Self> {
        let context = CudaContext::new(0)?;
        let layer = context
            .load_module(PTX.into())?
            .load_function("_Z5layerPjy")?;
        Ok(Self { context, layer })
    }
}

impl serve::Model for Model {
    type Job = (Arc<CudaStream>, CudaSlice<u32>);

    fn begin(&self) -> Result<Self::Job> {
        let stream = self.context.new_stream()?;
        let value = stream.clone_htod(&[0])?;
        Ok((stream, value))
    }

    fn layer(&self, (stream, value): &mut Self::Job, time: Duration) -> Result {
        let (mut launch, nanoseconds) =
            (stream.launch_builder(&self.layer), time.as_nanos() as u64);
        let config = LaunchConfig {
            grid_dim: (1, 1, 1),
            block_dim: (1, 1, 1),
            shared_mem_bytes: 0,
        };
        // SAFETY: those are the kernel's two parameters.
        unsafe { launch.arg(value).arg(&nanoseconds).launch(config) }?;
        Ok(())
    }

    fn finish(&self, (stream, value): Self::Job) -> Result<u32> {
        let answer = stream.clone_dtoh(&value)?;
        stream.synchronize()?;
        Ok(answer[0])
    }
}
