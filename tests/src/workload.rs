//! CUDA work for the GPU tests, made through cudarc as a user's would be.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use anyhow::Result;
use cudarc::driver::{
    CudaContext, CudaFunction, CudaSlice, CudaStream, LaunchConfig, PushKernelArg,
};
use cudarc::nvrtc::Ptx;

/// The number of kernels. Kernel `n` is named `tick_n`.
pub const KERNELS: usize = 8;

/// A context on the first GPU, with kernels that count their own runs.
#[derive(Debug)]
pub struct Workload {
    /// The context.
    pub context: Arc<CudaContext>,
    kernels: Vec<CudaFunction>,
}

impl Workload {
    /// Starts CUDA, and loads the kernels.
    pub fn new() -> Result<Self> {
        // PTX, which the driver compiles, so that the host needs no toolkit.
        let mut ptx = ".version 7.0\n.target sm_70\n.address_size 64\n".to_owned();
        for n in 0..KERNELS {
            ptx += &format!(
                ".visible .entry tick_{n}(.param .u64 counter) {{
                    .reg .u64 %p;
                    ld.param.u64 %p, [counter];
                    red.add.u32 [%p], 1;
                    ret;
                }}\n"
            );
        }
        let context = CudaContext::new(0)?;
        let module = context.load_module(Ptx::from_src(ptx))?;
        let kernels = (0..KERNELS).map(|n| module.load_function(&format!("tick_{n}")));
        Ok(Self {
            kernels: kernels.collect::<Result<_, _>>()?,
            context,
        })
    }

    /// Launches a kernel `launches` times on a new stream, and returns how often the GPU ran it.
    pub fn launch(&self, kernel: usize, launches: u32) -> Result<u32> {
        let stream = self.context.new_stream()?;
        let mut counter = stream.alloc_zeros::<u32>(1)?;
        for _ in 0..launches {
            self.tick(&stream, kernel, &mut counter, 1)?;
        }
        Ok(stream.clone_dtoh(&counter)?[0])
    }

    /// Keeps kernels running, and data flowing to the GPU but not from it, during `run`.
    pub fn busy<T>(&self, run: impl FnOnce() -> T) -> Result<T> {
        struct Stop<'a>(&'a AtomicBool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(true, Relaxed);
            }
        }

        const BYTES: usize = 256 << 20;
        let (compute, copy) = (self.context.new_stream()?, self.context.new_stream()?);
        let (mut counter, mut target) = (compute.alloc_zeros(1)?, copy.alloc_zeros::<u8>(BYTES)?);
        // SAFETY: only the GPU reads it, and any bytes will do.
        let source = unsafe { self.context.alloc_pinned::<u8>(BYTES) }?;
        let stopped = AtomicBool::new(false);
        thread::scope(|scope| {
            let repeat = |stream: &CudaStream, step: &mut dyn FnMut() -> Result<()>| {
                while !stopped.load(Relaxed) {
                    (0..8).try_for_each(|_| step())?;
                    stream.synchronize()?;
                }
                anyhow::Ok(())
            };
            let workers = [
                scope.spawn(move || {
                    repeat(&compute, &mut || {
                        self.tick(&compute, 0, &mut counter, 1 << 20)
                    })
                }),
                scope.spawn(move || {
                    repeat(&copy, &mut || Ok(copy.memcpy_htod(&source, &mut target)?))
                }),
            ];
            // Also when `run` panics, or the scope would wait for ever.
            let stop = Stop(&stopped);
            let result = run();
            drop(stop);
            workers
                .into_iter()
                .try_for_each(|worker| worker.join().unwrap())?;
            Ok(result)
        })
    }

    fn tick(
        &self,
        stream: &CudaStream,
        kernel: usize,
        counter: &mut CudaSlice<u32>,
        blocks: u32,
    ) -> Result<()> {
        let config = LaunchConfig {
            grid_dim: (blocks, 1, 1),
            block_dim: (1, 1, 1),
            shared_mem_bytes: 0,
        };
        // SAFETY: the kernel's one parameter is a pointer to a `u32`.
        unsafe {
            stream
                .launch_builder(&self.kernels[kernel])
                .arg(counter)
                .launch(config)
        }?;
        Ok(())
    }
}
