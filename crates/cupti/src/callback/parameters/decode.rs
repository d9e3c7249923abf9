//! From each function's parameter struct to the shape that its family shares.

use std::ffi::c_void;

use cupti_sys::*;

use super::Direction::{self, *};
use super::MemoryKind::{self, Device, Managed, Pinned};
use super::{Allocate, Free, GraphLaunch, Launch, Memcpy, Memset, Parameters};
use crate::{CallbackId, Dim3, DriverCallback, GraphExec, RuntimeCallback, Stream};

/// A row is the functions, their struct, and what to make of it. The variants for per-thread
/// default streams have the same parameters as the plain ones.
macro_rules! rows {
    (
        $id:ident: $ty:ident, $p:ident = $data:ident;
        $($($name:ident)|+: $raw:ty => $body:expr,)+
    ) => {
        match $id {
            $($($ty::$name)|+ => {
                let $p = $data.cast::<$raw>().as_ref()?;
                Some($body)
            })+
            _ => None,
        }
    };
}

macro_rules! driver_launch {
    ($function:expr, $shape:expr) => {{
        let it = $shape;
        let grid = Dim3::new(it.gridDimX, it.gridDimY, it.gridDimZ);
        let block = Dim3::new(it.blockDimX, it.blockDimY, it.blockDimZ);
        launch(
            $function.cast_const(),
            grid,
            block,
            it.sharedMemBytes as usize,
            it.hStream,
        )
    }};
}

/// The caller sets only the address that each end's type selects, so no other is read.
macro_rules! shaped_copy {
    ($shape:expr, [$($side:ident),+], $stream:expr) => {{
        let it = Some($shape).filter(|it| !it.is_null())?;
        let end = |kind, host: *const *const c_void, device: *const u64| match kind {
            CU_MEMORYTYPE_HOST => (*host).address(),
            CU_MEMORYTYPE_DEVICE | CU_MEMORYTYPE_UNIFIED => *device,
            _ => 0,
        };
        let (from, to) = ((*it).srcMemoryType, (*it).dstMemoryType);
        copy(
            end(to, (&raw const (*it).dstHost).cast(), &raw const (*it).dstDevice),
            end(from, &raw const (*it).srcHost, &raw const (*it).srcDevice),
            [$((*it).$side),+],
            direction_between(from, to),
            $stream,
        )
    }};
}

/// # Safety
///
/// `data` must be null, or the parameters of a running call of `id`. If that `has_succeeded`, it
/// must have written its results.
pub(crate) unsafe fn decode(
    id: CallbackId,
    data: *const c_void,
    has_succeeded: bool,
) -> Option<Parameters> {
    // An address is 64 bits, as an integer or as a pointer.
    let out = |to: *mut u64| match has_succeeded {
        // SAFETY: the caller's promise.
        true => unsafe { to.as_ref() }.copied(),
        false => None,
    };
    // SAFETY: the caller's promise.
    unsafe {
        match id {
            CallbackId::DriverApi(id) => of_driver(id, data, out),
            CallbackId::RuntimeApi(id) => of_runtime(id, data, out),
            _ => None,
        }
    }
}

/// # Safety
///
/// As for [`decode`].
unsafe fn of_driver(
    id: DriverCallback,
    data: *const c_void,
    out: impl Fn(*mut u64) -> Option<u64>,
) -> Option<Parameters> {
    // SAFETY: each row names the struct that the header gives for its functions. What one points
    // to is an argument that CUDA itself is about to read, unless it is null.
    unsafe {
        rows! {
            id: DriverCallback, p = data;
            cuLaunchKernel | cuLaunchKernel_ptsz: cuLaunchKernel_params => driver_launch!(p.f, p),
            cuLaunchCooperativeKernel | cuLaunchCooperativeKernel_ptsz:
                cuLaunchCooperativeKernel_params => driver_launch!(p.f, p),
            cuLaunchKernelEx | cuLaunchKernelEx_ptsz: cuLaunchKernelEx_params
                => driver_launch!(p.f, p.config.as_ref()?),
            cuGraphLaunch | cuGraphLaunch_ptsz: cuGraphLaunch_params => graph(p.hGraph, p.hStream),
            cuMemcpy | cuMemcpy_ptds: cuMemcpy_params
                => copy(p.dst, p.src, [p.ByteCount], None, None),
            cuMemcpyPeer | cuMemcpyPeer_ptds: cuMemcpyPeer_params
                => copy(p.dstDevice, p.srcDevice, [p.ByteCount], Some(PeerToPeer), None),
            cuMemcpyHtoD_v2 | cuMemcpyHtoD_v2_ptds: cuMemcpyHtoD_v2_params
                => copy(p.dstDevice, p.srcHost, [p.ByteCount], Some(HostToDevice), None),
            cuMemcpyDtoH_v2 | cuMemcpyDtoH_v2_ptds: cuMemcpyDtoH_v2_params
                => copy(p.dstHost, p.srcDevice, [p.ByteCount], Some(DeviceToHost), None),
            cuMemcpyDtoD_v2 | cuMemcpyDtoD_v2_ptds: cuMemcpyDtoD_v2_params
                => copy(p.dstDevice, p.srcDevice, [p.ByteCount], Some(DeviceToDevice), None),
            cuMemcpy2D_v2 | cuMemcpy2D_v2_ptds: cuMemcpy2D_v2_params
                => shaped_copy!(p.pCopy, [WidthInBytes, Height], None),
            cuMemcpy2DUnaligned_v2 | cuMemcpy2DUnaligned_v2_ptds: cuMemcpy2DUnaligned_v2_params
                => shaped_copy!(p.pCopy, [WidthInBytes, Height], None),
            cuMemcpy3D_v2 | cuMemcpy3D_v2_ptds: cuMemcpy3D_v2_params
                => shaped_copy!(p.pCopy, [WidthInBytes, Height, Depth], None),
            cuMemcpyAsync | cuMemcpyAsync_ptsz: cuMemcpyAsync_params
                => copy(p.dst, p.src, [p.ByteCount], None, Some(p.hStream)),
            cuMemcpyPeerAsync | cuMemcpyPeerAsync_ptsz: cuMemcpyPeerAsync_params
                => copy(p.dstDevice, p.srcDevice, [p.ByteCount], Some(PeerToPeer), Some(p.hStream)),
            cuMemcpyHtoDAsync_v2 | cuMemcpyHtoDAsync_v2_ptsz: cuMemcpyHtoDAsync_v2_params
                => copy(p.dstDevice, p.srcHost, [p.ByteCount], Some(HostToDevice), Some(p.hStream)),
            cuMemcpyDtoHAsync_v2 | cuMemcpyDtoHAsync_v2_ptsz: cuMemcpyDtoHAsync_v2_params
                => copy(p.dstHost, p.srcDevice, [p.ByteCount], Some(DeviceToHost), Some(p.hStream)),
            cuMemcpyDtoDAsync_v2 | cuMemcpyDtoDAsync_v2_ptsz: cuMemcpyDtoDAsync_v2_params
                => copy(p.dstDevice, p.srcDevice, [p.ByteCount], Some(DeviceToDevice),
                    Some(p.hStream)),
            cuMemcpy2DAsync_v2 | cuMemcpy2DAsync_v2_ptsz: cuMemcpy2DAsync_v2_params
                => shaped_copy!(p.pCopy, [WidthInBytes, Height], Some(p.hStream)),
            cuMemcpy3DAsync_v2 | cuMemcpy3DAsync_v2_ptsz: cuMemcpy3DAsync_v2_params
                => shaped_copy!(p.pCopy, [WidthInBytes, Height, Depth], Some(p.hStream)),
            cuMemsetD8_v2 | cuMemsetD8_v2_ptds: cuMemsetD8_v2_params
                => set(p.dstDevice, p.uc, [p.N], None),
            cuMemsetD2D8_v2 | cuMemsetD2D8_v2_ptds: cuMemsetD2D8_v2_params
                => set(p.dstDevice, p.uc, [p.Width, p.Height], None),
            cuMemsetD16_v2 | cuMemsetD16_v2_ptds: cuMemsetD16_v2_params
                => set(p.dstDevice, p.us, [p.N], None),
            cuMemsetD2D16_v2 | cuMemsetD2D16_v2_ptds: cuMemsetD2D16_v2_params
                => set(p.dstDevice, p.us, [p.Width, p.Height], None),
            cuMemsetD32_v2 | cuMemsetD32_v2_ptds: cuMemsetD32_v2_params
                => set(p.dstDevice, p.ui, [p.N], None),
            cuMemsetD2D32_v2 | cuMemsetD2D32_v2_ptds: cuMemsetD2D32_v2_params
                => set(p.dstDevice, p.ui, [p.Width, p.Height], None),
            cuMemsetD8Async | cuMemsetD8Async_ptsz: cuMemsetD8Async_params
                => set(p.dstDevice, p.uc, [p.N], Some(p.hStream)),
            cuMemsetD2D8Async | cuMemsetD2D8Async_ptsz: cuMemsetD2D8Async_params
                => set(p.dstDevice, p.uc, [p.Width, p.Height], Some(p.hStream)),
            cuMemsetD16Async | cuMemsetD16Async_ptsz: cuMemsetD16Async_params
                => set(p.dstDevice, p.us, [p.N], Some(p.hStream)),
            cuMemsetD2D16Async | cuMemsetD2D16Async_ptsz: cuMemsetD2D16Async_params
                => set(p.dstDevice, p.us, [p.Width, p.Height], Some(p.hStream)),
            cuMemsetD32Async | cuMemsetD32Async_ptsz: cuMemsetD32Async_params
                => set(p.dstDevice, p.ui, [p.N], Some(p.hStream)),
            cuMemsetD2D32Async | cuMemsetD2D32Async_ptsz: cuMemsetD2D32Async_params
                => set(p.dstDevice, p.ui, [p.Width, p.Height], Some(p.hStream)),
            cuMemAlloc_v2: cuMemAlloc_v2_params
                => allocate(out(p.dptr), [p.bytesize], Device, None),
            cuMemAllocPitch_v2: cuMemAllocPitch_v2_params
                => allocate(out(p.dptr), [p.WidthInBytes, p.Height], Device, None),
            cuMemAllocManaged: cuMemAllocManaged_params
                => allocate(out(p.dptr), [p.bytesize], Managed, None),
            cuMemAllocHost_v2: cuMemAllocHost_v2_params
                => allocate(out(p.pp.cast()), [p.bytesize], Pinned, None),
            cuMemHostAlloc: cuMemHostAlloc_params
                => allocate(out(p.pp.cast()), [p.bytesize], Pinned, None),
            cuMemAllocAsync | cuMemAllocAsync_ptsz: cuMemAllocAsync_params
                => allocate(out(p.dptr), [p.bytesize], Device, Some(p.hStream)),
            cuMemAllocFromPoolAsync | cuMemAllocFromPoolAsync_ptsz: cuMemAllocFromPoolAsync_params
                => allocate(out(p.dptr), [p.bytesize], Device, Some(p.hStream)),
            cuMemFree_v2: cuMemFree_v2_params => free(p.dptr, Device, None),
            cuMemFreeHost: cuMemFreeHost_params => free(p.p, Pinned, None),
            cuMemFreeAsync | cuMemFreeAsync_ptsz: cuMemFreeAsync_params
                => free(p.dptr, Device, Some(p.hStream)),
        }
    }
}

/// # Safety
///
/// As for [`decode`].
unsafe fn of_runtime(
    id: RuntimeCallback,
    data: *const c_void,
    out: impl Fn(*mut u64) -> Option<u64>,
) -> Option<Parameters> {
    // SAFETY: each row names the struct that the header gives for its functions. What one points
    // to is an argument that CUDA itself is about to read, unless it is null.
    unsafe {
        rows! {
            id: RuntimeCallback, p = data;
            cudaLaunchKernel_v7000 | cudaLaunchKernel_ptsz_v7000: cudaLaunchKernel_v7000_params
                => launch(p.func, dim(p.gridDim), dim(p.blockDim), p.sharedMem, p.stream),
            cudaLaunchCooperativeKernel_v9000 | cudaLaunchCooperativeKernel_ptsz_v9000:
                cudaLaunchCooperativeKernel_v9000_params
                => launch(p.func, dim(p.gridDim), dim(p.blockDim), p.sharedMem, p.stream),
            cudaLaunchKernelExC_v11060 | cudaLaunchKernelExC_ptsz_v11060:
                cudaLaunchKernelExC_v11060_params => {
                let c = p.config.as_ref()?;
                launch(p.func, dim(c.gridDim), dim(c.blockDim), c.dynamicSmemBytes, c.stream)
            },
            cudaGraphLaunch_v10000 | cudaGraphLaunch_ptsz_v10000: cudaGraphLaunch_v10000_params
                => graph(p.graphExec, p.stream),
            cudaMemcpy_v3020 | cudaMemcpy_ptds_v7000: cudaMemcpy_v3020_params
                => copy(p.dst, p.src, [p.count], direction_of(p.kind), None),
            cudaMemcpy2D_v3020 | cudaMemcpy2D_ptds_v7000: cudaMemcpy2D_v3020_params
                => copy(p.dst, p.src, [p.width, p.height], direction_of(p.kind), None),
            cudaMemcpyPeer_v4000: cudaMemcpyPeer_v4000_params
                => copy(p.dst, p.src, [p.count], Some(PeerToPeer), None),
            cudaMemcpyToSymbol_v3020 | cudaMemcpyToSymbol_ptds_v7000:
                cudaMemcpyToSymbol_v3020_params =>
                    copy(0, p.src, [p.count], direction_of(p.kind), None),
            cudaMemcpyFromSymbol_v3020 | cudaMemcpyFromSymbol_ptds_v7000:
                cudaMemcpyFromSymbol_v3020_params =>
                    copy(p.dst, 0, [p.count], direction_of(p.kind), None),
            cudaMemset_v3020 | cudaMemset_ptds_v7000: cudaMemset_v3020_params
                => set(p.devPtr, p.value as u8, [p.count], None),
            cudaMemset2D_v3020 | cudaMemset2D_ptds_v7000: cudaMemset2D_v3020_params
                => set(p.devPtr, p.value as u8, [p.width, p.height], None),
            cudaMemcpyAsync_v3020 | cudaMemcpyAsync_ptsz_v7000: cudaMemcpyAsync_v3020_params
                => copy(p.dst, p.src, [p.count], direction_of(p.kind), Some(p.stream)),
            cudaMemcpy2DAsync_v3020 | cudaMemcpy2DAsync_ptsz_v7000: cudaMemcpy2DAsync_v3020_params
                => copy(p.dst, p.src, [p.width, p.height], direction_of(p.kind), Some(p.stream)),
            cudaMemcpyPeerAsync_v4000: cudaMemcpyPeerAsync_v4000_params
                => copy(p.dst, p.src, [p.count], Some(PeerToPeer), Some(p.stream)),
            cudaMemcpyToSymbolAsync_v3020 | cudaMemcpyToSymbolAsync_ptsz_v7000:
                cudaMemcpyToSymbolAsync_v3020_params
                => copy(0, p.src, [p.count], direction_of(p.kind), Some(p.stream)),
            cudaMemcpyFromSymbolAsync_v3020 | cudaMemcpyFromSymbolAsync_ptsz_v7000:
                cudaMemcpyFromSymbolAsync_v3020_params
                => copy(p.dst, 0, [p.count], direction_of(p.kind), Some(p.stream)),
            cudaMemsetAsync_v3020 | cudaMemsetAsync_ptsz_v7000: cudaMemsetAsync_v3020_params
                => set(p.devPtr, p.value as u8, [p.count], Some(p.stream)),
            cudaMemset2DAsync_v3020 | cudaMemset2DAsync_ptsz_v7000: cudaMemset2DAsync_v3020_params
                => set(p.devPtr, p.value as u8, [p.width, p.height], Some(p.stream)),
            cudaMalloc_v3020: cudaMalloc_v3020_params
                => allocate(out(p.devPtr.cast()), [p.size], Device, None),
            cudaMallocPitch_v3020: cudaMallocPitch_v3020_params
                => allocate(out(p.devPtr.cast()), [p.width, p.height], Device, None),
            cudaMallocManaged_v6000: cudaMallocManaged_v6000_params
                => allocate(out(p.devPtr.cast()), [p.size], Managed, None),
            cudaMallocHost_v3020: cudaMallocHost_v3020_params
                => allocate(out(p.ptr.cast()), [p.size], Pinned, None),
            cudaHostAlloc_v3020: cudaHostAlloc_v3020_params
                => allocate(out(p.pHost.cast()), [p.size], Pinned, None),
            cudaMallocAsync_v11020 | cudaMallocAsync_ptsz_v11020: cudaMallocAsync_v11020_params
                => allocate(out(p.devPtr.cast()), [p.size], Device, Some(p.hStream)),
            cudaMallocFromPoolAsync_v11020 | cudaMallocFromPoolAsync_ptsz_v11020:
                cudaMallocFromPoolAsync_v11020_params
                => allocate(out(p.ptr.cast()), [p.size], Device, Some(p.stream)),
            cudaFree_v3020: cudaFree_v3020_params => free(p.devPtr, Device, None),
            cudaFreeHost_v3020: cudaFreeHost_v3020_params => free(p.ptr, Pinned, None),
            cudaFreeAsync_v11020 | cudaFreeAsync_ptsz_v11020: cudaFreeAsync_v11020_params
                => free(p.devPtr, Device, Some(p.hStream)),
        }
    }
}

trait Address {
    fn address(self) -> u64;
}

impl Address for u64 {
    fn address(self) -> u64 {
        self
    }
}

impl<T> Address for *const T {
    fn address(self) -> u64 {
        self.expose_provenance() as u64
    }
}

impl<T> Address for *mut T {
    fn address(self) -> u64 {
        self.cast_const().address()
    }
}

fn product<const N: usize>(sides: [usize; N]) -> u64 {
    sides
        .iter()
        .fold(1, |product, &side| product.saturating_mul(side as u64))
}

fn dim(dim3 { x, y, z }: dim3) -> Dim3 {
    Dim3::new(x, y, z)
}

fn launch(
    function: impl Address,
    grid: Dim3,
    block: Dim3,
    shared: usize,
    on: CUstream,
) -> Parameters {
    let (function, shared_memory, stream) = (function.address(), shared as u64, Stream::new(on));
    Parameters::Launch(Launch {
        function,
        grid,
        block,
        shared_memory,
        stream,
    })
}

fn graph(graph: CUgraphExec, stream: CUstream) -> Parameters {
    let (graph, stream) = (GraphExec::new(graph), Stream::new(stream));
    Parameters::GraphLaunch(GraphLaunch { graph, stream })
}

fn copy<const N: usize>(
    destination: impl Address,
    source: impl Address,
    sides: [usize; N],
    direction: Option<Direction>,
    stream: Option<CUstream>,
) -> Parameters {
    Parameters::Memcpy(Memcpy {
        destination: Some(destination.address()).filter(|address| *address != 0),
        source: Some(source.address()).filter(|address| *address != 0),
        bytes: product(sides),
        direction,
        is_async: stream.is_some(),
        stream: stream.and_then(Stream::new),
    })
}

fn set<T: Into<u32>, const N: usize>(
    address: impl Address,
    value: T,
    sides: [usize; N],
    stream: Option<CUstream>,
) -> Parameters {
    let element_size = size_of::<T>() as u64;
    Parameters::Memset(Memset {
        address: address.address(),
        value: value.into(),
        element_size,
        bytes: product(sides).saturating_mul(element_size),
        is_async: stream.is_some(),
        stream: stream.and_then(Stream::new),
    })
}

fn allocate<const N: usize>(
    address: Option<u64>,
    sides: [usize; N],
    memory_kind: MemoryKind,
    stream: Option<CUstream>,
) -> Parameters {
    Parameters::Allocate(Allocate {
        bytes: product(sides),
        memory_kind,
        address,
        is_async: stream.is_some(),
        stream: stream.and_then(Stream::new),
    })
}

fn free(address: impl Address, kind: MemoryKind, stream: Option<CUstream>) -> Parameters {
    Parameters::Free(Free {
        address: address.address(),
        is_pinned: kind == Pinned,
        is_async: stream.is_some(),
        stream: stream.and_then(Stream::new),
    })
}

#[allow(non_upper_case_globals)]
fn direction_of(kind: cudaMemcpyKind) -> Option<Direction> {
    Some(match kind {
        cudaMemcpyHostToHost => HostToHost,
        cudaMemcpyHostToDevice => HostToDevice,
        cudaMemcpyDeviceToHost => DeviceToHost,
        cudaMemcpyDeviceToDevice => DeviceToDevice,
        _ => return None,
    })
}

fn direction_between(from: CUmemorytype, to: CUmemorytype) -> Option<Direction> {
    let kinds = [
        CU_MEMORYTYPE_HOST,
        CU_MEMORYTYPE_DEVICE,
        CU_MEMORYTYPE_ARRAY,
    ];
    let ways = [
        [HostToHost, HostToDevice, HostToArray],
        [DeviceToHost, DeviceToDevice, DeviceToArray],
        [ArrayToHost, ArrayToDevice, ArrayToArray],
    ];
    let index = |kind| kinds.iter().position(|other| *other == kind);
    Some(ways[index(from)?][index(to)?])
}
