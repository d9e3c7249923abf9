//! Each shape of a call's parameters.

use std::ptr::{null, null_mut, without_provenance_mut as at};

use cupti::parameters::Parameters;
use cupti::raw::sys::*;
use cupti::{CallbackId, Domain, DriverCallback as Driver, Event, RuntimeCallback as Runtime};
use nvkit_sim::{Call, CuptiSim};
use nvkit_tests::callbacks::watch;

/// What a handler finds on enter, and on exit.
fn decoded<T>(function: impl Into<CallbackId>, status: u32, parameters: T) -> Vec<Option<String>> {
    let sim = CuptiSim::new().unwrap();
    // SAFETY: each caller passes its function's struct, with valid or null pointers.
    let call = unsafe {
        Call::new(function)
            .status(status)
            .parameters(&raw const parameters)
    };
    let describe = |event: Event<'_>| {
        let Event::Api(call) = event else {
            panic!("{event:?}")
        };
        assert!(!cupti::raw::parameters(&call).is_null());
        Some(call.parameters().map(text))
    };
    watch(
        &sim.load(),
        &[Domain::DriverApi, Domain::RuntimeApi],
        describe,
        || sim.call(&call),
    )
}

fn text(parameters: Parameters) -> String {
    let on = |is_async, stream: Option<cupti::Stream>| match (is_async, stream) {
        (false, _) => "now".to_owned(),
        (true, stream) => format!("on {}", stream.map_or(0, |it| it.as_ptr().addr())),
    };
    match parameters {
        Parameters::Launch(it) => format!(
            "{} {} {} {} {}",
            it.function,
            it.grid,
            it.block,
            it.shared_memory,
            on(true, it.stream)
        ),
        Parameters::Memcpy(it) => format!(
            "{:?} to {:?}, {} {:?} {}",
            it.source,
            it.destination,
            it.bytes,
            it.direction,
            on(it.is_async, it.stream)
        ),
        Parameters::Memset(it) => format!(
            "{} at {}, {} by {} {}",
            it.value,
            it.address,
            it.bytes,
            it.element_size,
            on(it.is_async, it.stream)
        ),
        Parameters::Allocate(it) => format!(
            "{} {} at {:?} {}",
            it.bytes,
            it.memory_kind,
            it.address,
            on(it.is_async, it.stream)
        ),
        Parameters::Free(it) => format!(
            "{} {} {}",
            it.address,
            it.is_pinned,
            on(it.is_async, it.stream)
        ),
        _ => panic!("{parameters:?}"),
    }
}

#[track_caller]
fn check<T>(function: impl Into<CallbackId>, parameters: T, expected: Option<&str>) {
    assert_eq!(
        decoded(function, 0, parameters),
        vec![expected.map(String::from); 2]
    );
}

#[test]
fn launches_are_read_through_their_configurations_unless_those_are_null() {
    let config = cudaLaunchConfig_t {
        gridDim: dim3 { x: 1, y: 2, z: 3 },
        blockDim: dim3 { x: 4, y: 5, z: 6 },
        dynamicSmemBytes: 7,
        stream: at(8),
        ..Default::default()
    };
    for (config, expected) in [
        (&raw const config, Some("9 1x2x3 4x5x6 7 on 8")),
        (null(), None),
    ] {
        let parameters = cudaLaunchKernelExC_v11060_params {
            config,
            func: at(9),
            args: null_mut(),
        };
        check(
            Runtime::cudaLaunchKernelExC_ptsz_v11060,
            parameters,
            expected,
        );
    }
    check(
        Driver::cuLaunchKernelEx,
        cuLaunchKernelEx_params::default(),
        None,
    );
    check(Driver::cuInit, 0_u32, None);
}

#[test]
fn copies_and_sets_count_their_bytes_and_have_no_address_for_an_array_or_a_symbol() {
    let shape = CUDA_MEMCPY3D {
        srcMemoryType: CU_MEMORYTYPE_HOST,
        srcHost: at(16),
        srcDevice: 99,
        dstMemoryType: CU_MEMORYTYPE_ARRAY,
        dstDevice: 99,
        WidthInBytes: 2,
        Height: 3,
        Depth: 5,
        ..Default::default()
    };
    let copy = cuMemcpy3DAsync_v2_params {
        pCopy: &shape,
        hStream: null_mut(),
    };
    check(
        Driver::cuMemcpy3DAsync_v2,
        copy,
        Some("Some(16) to None, 30 Some(HostToArray) on 0"),
    );
    let copy = cudaMemcpyFromSymbol_v3020_params {
        dst: at(1),
        symbol: at(2),
        count: 3,
        offset: 4,
        kind: cudaMemcpyDefault,
    };
    check(
        Runtime::cudaMemcpyFromSymbol_v3020,
        copy,
        Some("None to Some(1), 3 None now"),
    );

    let set = cuMemsetD2D16_v2_params {
        dstDevice: 8,
        dstPitch: 512,
        us: 300,
        Width: 10,
        Height: 3,
    };
    check(
        Driver::cuMemsetD2D16_v2_ptds,
        set,
        Some("300 at 8, 60 by 2 now"),
    );
    let set = cuMemsetD32Async_params {
        dstDevice: 8,
        ui: 1,
        N: usize::MAX,
        hStream: at(5),
    };
    check(
        Driver::cuMemsetD32Async,
        set,
        Some("1 at 8, 18446744073709551615 by 4 on 5"),
    );
    let set = cudaMemset_v3020_params {
        devPtr: at(8),
        value: -1,
        count: 6,
    };
    check(Runtime::cudaMemset_v3020, set, Some("255 at 8, 6 by 1 now"));
}

#[test]
fn an_allocations_address_is_read_only_once_it_has_been_written() {
    let mut address = 4096;
    let parameters = cuMemAllocManaged_params {
        dptr: &mut address,
        bytesize: 64,
        flags: 0,
    };
    let seen = decoded(Driver::cuMemAllocManaged, 0, parameters);
    assert_eq!(
        seen,
        ["64 managed at None now", "64 managed at Some(4096) now"].map(|it| Some(it.to_owned()))
    );
    let wild = cudaMallocHost_v3020_params {
        ptr: at(16),
        size: 64,
    };
    assert_eq!(
        decoded(Runtime::cudaMallocHost_v3020, 2, wild),
        vec![Some("64 pinned at None now".into()); 2]
    );
    check(
        Driver::cuMemFreeHost,
        cuMemFreeHost_params { p: at(32) },
        Some("32 true now"),
    );
}
