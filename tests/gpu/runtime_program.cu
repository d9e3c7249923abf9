// A program that uses the CUDA runtime and NVTX, which cudarc's driver API cannot stand in for.
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>
#include <stdlib.h>

__global__ void tock() {}

extern "C" void run(const char *libcupti) {
    setenv("NVTX_INJECTION64_PATH", libcupti, 1);
    nvtxRangePushA("step");
    tock<<<1, 1>>>();
    cudaLaunchConfig_t config = {dim3(1), dim3(1)};
    cudaLaunchKernelEx(&config, tock);
    cudaGetErrorString(cudaSetDevice(-1));
    cudaDeviceSynchronize();
    nvtxRangePop();
}
