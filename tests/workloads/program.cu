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

__global__ void wait_for_flag(volatile int *flag, long nanoseconds) {
    long start, now;
    asm volatile("mov.u64 %0, %globaltimer;" : "=l"(start));
    do {
        asm volatile("mov.u64 %0, %globaltimer;" : "=l"(now));
    } while (!flag[0] && now - start < nanoseconds);
    flag[1] = flag[0];
}

// A kernel waits for one that is launched much later, as NCCL's do. Prints whether that came.
static void waiter(int milliseconds) {
    using namespace std::chrono;
    auto start = steady_clock::now();
    int *memory, seen;
    cudaStream_t first, second;
    cudaMalloc(&memory, 3 * sizeof seen);
    cudaMemset(memory, 0, 3 * sizeof seen);
    cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking);
    cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
    tick<<<1, 1, 0, second>>>(memory + 2); // Loading it later would wait for the other.
    cudaDeviceSynchronize();
    wait_for_flag<<<1, 1, 0, first>>>(memory, 2000000L * milliseconds);
    while (steady_clock::now() - start < 1ms * milliseconds) {
        tick<<<1, 1, 0, second>>>(memory + 2);
        std::this_thread::sleep_for(10ms);
    }
    tick<<<1, 1, 0, second>>>(memory);
    cudaDeviceSynchronize();
    cudaMemcpy(&seen, memory + 1, sizeof seen, cudaMemcpyDeviceToHost);
    printf("%d\n", seen);
}

// One, two and four kernels: inside both ranges, inside the outer one, and outside.
static void null_domain() {
    auto work = [](int kernels) {
        while (kernels--) demo::spin<0><<<1, 1>>>(1000000);
    };
    nvtxEventAttributes_t inner = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    inner.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    inner.message.registered = nvtxDomainRegisterStringA(nullptr, "inner");
    nvtxRangePushA("outer");
    nvtxDomainRangePushEx(nullptr, &inner);
    work(1);
    nvtxRangePop();
    work(2);
    nvtxDomainRangePop(nullptr);
    work(4);
    cudaDeviceSynchronize();
}

// Exits while a thread launches, with a handler from before CUDA started that tries to as well.
static void exit_under_load() {
    atexit([] {
        nvtx3::scoped_range range{"late"};
        demo::spin<1><<<1, 1>>>(1000);
        printf("%d\n", cudaDeviceSynchronize() == cudaSuccess);
    });
    nvtxMarkA("early");
    demo::spin<1><<<1, 1>>>(1000);
    cudaDeviceSynchronize();
    std::thread([] {
        do demo::spin<0><<<1, 1>>>(1000);
        while (cudaGetLastError() == cudaSuccess);
    }).detach();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    exit(0);
}

int main(int, char **arguments) {
    const std::string part = arguments[1];
    if (part == "storm" || part == "graphs") storm(atoi(arguments[2]), part == "graphs");
    if (part == "waiter") waiter(atoi(arguments[2]));
    if (part == "null_domain") null_domain();
    if (part == "exit_under_load") exit_under_load();
    if (part == "known") known();
    if (part == "busy") busy(atoi(arguments[2]), arguments[3]);
    return cudaGetLastError();
}
