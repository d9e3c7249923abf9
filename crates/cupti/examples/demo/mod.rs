//! The CUDA work that the examples look at: a kernel that doubles 256 MiB of numbers in place.

#![allow(dead_code, reason = "each example uses a part")]

use std::sync::Arc;

use cudarc::driver::{
    CudaContext, CudaFunction, CudaSlice, CudaStream, LaunchConfig, PushKernelArg,
};
use cupti::{Cupti, LiveContext};

pub(crate) type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const COUNT: u32 = 64 << 20;

const PTX: &str = "
.version 7.0
.target sm_70
.address_size 64
.visible .entry twice(.param .u64 numbers) {
    .reg .u32 %block, %thread, %x;
    .reg .u64 %at;
    mov.u32 %block, %ctaid.x;
    mov.u32 %thread, %tid.x;
    mad.lo.u32 %thread, %block, 1024, %thread;
    ld.param.u64 %at, [numbers];
    mad.wide.u32 %at, %thread, 4, %at;
    ld.u32 %x, [%at];
    add.u32 %x, %x, %x;
    st.u32 [%at], %x;
    ret;
}";

pub(crate) struct Demo {
    stream: Arc<CudaStream>,
    kernel: CudaFunction,
    numbers: CudaSlice<u32>,
}

impl Demo {
    pub(crate) fn new() -> Result<(Self, LiveContext)> {
        let (cupti, cuda) = (Cupti::load()?, CudaContext::new(0)?);
        let stream = cuda.default_stream();
        let kernel = cuda.load_module(PTX.into())?.load_function("twice")?;
        let numbers = stream.clone_htod(&vec![1; COUNT as usize])?;
        // SAFETY: the context lives as long as `cuda` does.
        let context = unsafe { LiveContext::from_raw(&cupti, cuda.cu_ctx().cast(), cuda) }?;
        Ok((
            Self {
                stream,
                kernel,
                numbers,
            },
            context,
        ))
    }

    pub(crate) fn launch(&mut self) {
        let mut launch = self.stream.launch_builder(&self.kernel);
        launch.arg(&mut self.numbers);
        // SAFETY: the kernel has one thread for each number.
        unsafe { launch.launch(LaunchConfig::for_num_elems(COUNT)) }.expect("the launch is valid");
    }

    pub(crate) fn first_number(&self) -> Result<u32> {
        Ok(self.stream.clone_dtoh(&self.numbers.slice(..1))?[0])
    }
}

/// Runs an example, and prints its error in words.
pub(crate) fn run(example: fn() -> Result) {
    if let Err(error) = example() {
        eprintln!("{error}");
        std::process::exit(1);
    }
}
