// A whole CUDA C++ program, for `nvkit trace`. The first argument picks what it does.
#include <nvtx3/nvToolsExtCudaRt.h>
#include <nvtx3/nvtx3.hpp>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <chrono>
#include <string>
#include <thread>

__global__ void tick(int *count) { atomicAdd(count, 1); }

namespace demo {
template <int TAG> __global__ void spin(long nanoseconds) {
    long start, now;
    asm volatile("mov.u64 %0, %globaltimer;" : "=l"(start));
    do {
        asm volatile("mov.u64 %0, %globaltimer;" : "=l"(now));
    } while (now - start < nanoseconds);
}
} // namespace demo

// Empty kernels back to back, one by one or in graphs of a thousand. Prints how many ran.
static void storm(int launches, bool in_graphs) {
    int *count, ran;
    cudaMalloc(&count, sizeof ran);
    cudaMemset(count, 0, sizeof ran);
    if (in_graphs) {
        cudaGraph_t graph;
        cudaGraphExec_t ready;
        cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal);
        for (int i = 0; i < 1000; i++) tick<<<1, 1, 0, cudaStreamPerThread>>>(count);
        cudaStreamEndCapture(cudaStreamPerThread, &graph);
        cudaGraphInstantiate(&ready, graph);
        for (int i = 0; i < launches; i += 1000) cudaGraphLaunch(ready, 0);
    } else {
        for (int i = 0; i < launches; i++) tick<<<1, 1>>>(count);
    }
    cudaMemcpy(&ran, count, sizeof ran, cudaMemcpyDeviceToHost);
    printf("%d\n", ran);
}

// Ranges, streams, copies, and a graph with two branches.
static void known() {
    NVTX3_FUNC_RANGE(); // These two come before CUDA starts.
    nvtxRangePushA("setup");
    const size_t bytes = 8 << 20;
    void *host, *device;
    cudaStream_t first, second;
    cudaMallocHost(&host, bytes);
    cudaMalloc(&device, bytes);
    cudaStreamCreate(&first);
    cudaStreamCreate(&second);
    nvtxNameCudaStreamA(first, "first");
    nvtxRangePop();
    for (int step = 0; step < 5; step++) {
        nvtx3::scoped_range range{"step"};
        cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, second);
        cudaMemsetAsync(device, 0, 4096, first);
        demo::spin<0><<<dim3(2, 3), 64, 1024, first>>>(1000000);
        cudaDeviceSynchronize();
    }

    cudaEvent_t event;
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    cudaEventCreate(&event);
    cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
    cudaEventRecord(event, first);
    cudaStreamWaitEvent(second, event);
    for (cudaStream_t stream : {first, second}) demo::spin<1><<<1, 1, 0, stream>>>(2000000);
    cudaEventRecord(event, second);
    cudaStreamWaitEvent(first, event);
    cudaStreamEndCapture(first, &graph);
    cudaGraphInstantiate(&ready, graph);
    nvtxRangeId_t graphs = nvtxRangeStartA("graphs");
    for (int i = 0; i < 3; i++) cudaGraphLaunch(ready, first);
    cudaDeviceSynchronize();
    std::thread([=] { nvtxRangeEnd(graphs); }).join();
    cudaFree(device);
}

// Keeps the GPU busy with kernels of 10 ms, and then prints how many it launched and dies.
static void busy(int milliseconds, const std::string &end) {
    using namespace std::chrono;
    nvtx3::scoped_range range{"busy"};
    cudaEvent_t events[4];
    for (cudaEvent_t &event : events) cudaEventCreate(&event);
    int launched = 0;
    for (auto start = steady_clock::now(); steady_clock::now() - start < 1ms * milliseconds;) {
        cudaEvent_t event = events[launched++ % 4];
        cudaEventSynchronize(event);
        demo::spin<2><<<1, 1>>>(10000000);
        cudaEventRecord(event);
    }
    printf("%d\n", launched);
    fflush(stdout);
    if (end == "_exit") _exit(7);
    if (end == "exit") exit(7);
    raise(stoi(end));
}

int main(int, char **arguments) {
    const std::string part = arguments[1];
    if (part == "storm" || part == "graphs") storm(atoi(arguments[2]), part == "graphs");
    if (part == "known") known();
    if (part == "busy") busy(atoi(arguments[2]), arguments[3]);
    return cudaGetLastError();
}
