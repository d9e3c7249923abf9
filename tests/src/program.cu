// CUDA work whose every count is known. Each step takes two integers and returns one.
#include <cuda.h>
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define STEP(name) extern "C" uint64_t name(uint64_t a, uint64_t b)
#define OK(call) check((int)(call), #call)

static void check(int status, const char *call) {
    if (status != 0) {
        fprintf(stderr, "%s failed with %d\n", call, status);
        abort();
    }
}

__global__ void tock() {}

extern "C" __global__ void nothing() {}

extern "C" __global__ void spin(uint64_t nanoseconds) {
    uint64_t start, now;
    asm volatile("mov.u64 %0, %globaltimer;" : "=l"(start));
    do {
        asm volatile("mov.u64 %0, %globaltimer;" : "=l"(now));
    } while (now - start < nanoseconds);
}

extern "C" __global__ void scale(float *to, const float *from) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    to[i] = 2 * from[i];
}

extern "C" __global__ void hot(float *to, int rounds) {
    float x = threadIdx.x;
    for (int i = 0; i < rounds; i++) x = x * 0.999f + 1; // the hot line
    to[threadIdx.x] = x;
}

extern "C" __global__ void cold(float *to, int rounds) {
    float x = threadIdx.x;
    for (int i = 0; i < rounds; i++) x = x * 0.998f + 2;
    to[threadIdx.x] = x;
}

extern "C" __global__ void increment(int *counter) { atomicAdd(counter, 1); }

static const size_t FLOATS = 1 << 29;
static float *from, *to;
static int *counter;
static char *pinned;

// Allocates, and loads every kernel, so that later steps do only what they say.
STEP(prepare) {
    if (!counter) {
        OK(cudaMalloc(&from, 4 * FLOATS));
        OK(cudaMalloc(&to, 4 * FLOATS));
        OK(cudaMalloc(&counter, 4));
        OK(cudaMallocHost(&pinned, 1 << 22));
    }
    cudaFuncAttributes attributes;
    void *kernels[] = {(void *)nothing, (void *)spin, (void *)scale,
                       (void *)hot,     (void *)cold, (void *)increment};
    for (void *kernel : kernels) OK(cudaFuncGetAttributes(&attributes, kernel));
    OK(cudaMemset(counter, 0, 4));
    OK(cudaDeviceSynchronize());
    return 0;
}

STEP(use_nvtx) { return setenv("NVTX_INJECTION64_PATH", (const char *)a, 1); }

STEP(synchronize) { return cudaDeviceSynchronize(); }

STEP(new_stream) {
    cudaStream_t stream;
    OK(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, -(int)a));
    return (uint64_t)stream;
}

STEP(runtime_calls) {
    nvtxRangePushA("step");
    tock<<<1, 1>>>();
    cudaLaunchConfig_t config = {dim3(1), dim3(1)};
    cudaLaunchKernelEx(&config, tock);
    cudaGetErrorString(cudaSetDevice(-1));
    cudaDeviceSynchronize();
    nvtxRangePop();
    return cudaGetLastError() != cudaErrorInvalidDevice;
}

// The work of thread b on stream a. No two threads share a number.
STEP(lane) {
    cudaStream_t stream = (cudaStream_t)a;
    for (uint64_t i = 0; i < 5000 + b; i++)
        nothing<<<dim3(b + 1, 2, 3), dim3(32, b + 1), 16 * b, stream>>>();
    OK(cudaMemcpyAsync(to, pinned, 1000 + b, cudaMemcpyHostToDevice, stream));
    OK(cudaMemcpyAsync(pinned, from, 2000 + b, cudaMemcpyDeviceToHost, stream));
    OK(cudaMemsetAsync(to, b, 3000 + b, stream));
    return cudaStreamSynchronize(stream);
}

// Launches a graph of a set, two kernels and a copy b times on stream a.
STEP(graph) {
    cudaStream_t stream = (cudaStream_t)a;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    OK(cudaMemsetAsync(to, 7, 4096, stream));
    nothing<<<dim3(4, 5, 6), 64, 0, stream>>>();
    scale<<<2, 128, 0, stream>>>(to, from);
    OK(cudaMemcpyAsync(pinned, to, 2048, cudaMemcpyDeviceToHost, stream));
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphInstantiate(&executable, graph, 0));
    for (uint64_t i = 0; i < b; i++) OK(cudaGraphLaunch(executable, stream));
    OK(cudaStreamSynchronize(stream));
    OK(cudaGraphExecDestroy(executable));
    return cudaGraphDestroy(graph);
}

// Launches a empty kernels on stream b, and waits.
STEP(storm) {
    for (uint64_t i = 0; i < a; i++) nothing<<<1, 1, 0, (cudaStream_t)b>>>();
    return cudaStreamSynchronize((cudaStream_t)b);
}

// Launches an empty kernel on stream a, and does not wait.
STEP(start_nothing) {
    nothing<<<1, 1, 0, (cudaStream_t)a>>>();
    return cudaGetLastError();
}

// Makes a runtime calls that do next to nothing.
STEP(idle_calls) {
    int device;
    for (uint64_t i = 0; i < a; i++) cudaGetDevice(&device);
    return 0;
}

// Launches a kernel that lasts a nanoseconds, and does not wait.
STEP(start_spin) {
    spin<<<1, 1>>>(a);
    return cudaGetLastError();
}

// The nanoseconds that CUDA's events give for such a kernel.
STEP(time_spin) {
    cudaEvent_t start, end;
    float milliseconds;
    OK(cudaEventCreate(&start));
    OK(cudaEventCreate(&end));
    // This keeps the GPU busy until all three are queued, so no launch falls between the events.
    hot<<<1, 1>>>(to, 1 << 20);
    OK(cudaEventRecord(start));
    spin<<<1, 1>>>(a);
    OK(cudaEventRecord(end));
    OK(cudaEventSynchronize(end));
    OK(cudaEventElapsedTime(&milliseconds, start, end));
    return milliseconds * 1e6;
}

// Reads 2 GiB and writes 2 GiB, a times.
STEP(stream_memory) {
    for (uint64_t i = 0; i < a; i++) scale<<<FLOATS / 256, 256>>>(to, from);
    return cudaGetLastError();
}

// Nineteen parts of the time go to one kernel.
STEP(hot_and_cold) {
    hot<<<1024, 256>>>(to, 1900000);
    cold<<<1024, 256>>>(to, 100000);
    return cudaGetLastError();
}

// Adds a blocks of b threads to the counter.
STEP(count) {
    increment<<<a, b>>>(counter);
    return cudaGetLastError();
}

STEP(read_counter) {
    int value;
    OK(cudaMemcpy(&value, counter, 4, cudaMemcpyDeviceToHost));
    return value;
}

static void CUDART_CB on_host(void *) {}

// One of each thing that has a record of its own.
STEP(assortment) {
    cudaStream_t stream = (cudaStream_t)new_stream(1, 0);
    void *plain, *pooled;
    OK(cudaMalloc(&plain, 123456));
    OK(cudaFree(plain));

    cudaMemPool_t pool;
    cudaMemPoolProps properties = {cudaMemAllocationTypePinned};
    properties.location = {cudaMemLocationTypeDevice, 0};
    OK(cudaMemPoolCreate(&pool, &properties));
    OK(cudaMallocFromPoolAsync(&pooled, 654321, pool, stream));
    OK(cudaFreeAsync(pooled, stream));

    cudaStreamAttrValue window = {};
    window.accessPolicyWindow = {to, 8192, 0.5f, cudaAccessPropertyPersisting,
                                 cudaAccessPropertyStreaming};
    OK(cudaStreamSetAttribute(stream, cudaStreamAttributeAccessPolicyWindow, &window));
    scale<<<1, 32, 0, stream>>>(to, from);

    cudaEvent_t event;
    OK(cudaEventCreate(&event));
    OK(cudaEventRecord(event, stream));
    OK(cudaEventSynchronize(event));
    OK(cudaLaunchHostFunc(stream, on_host, NULL));
    OK(cudaStreamSynchronize(stream));
    OK(cudaMemPoolDestroy(pool));

    nvtxEventAttributes_t mark = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE, 3, NVTX_COLOR_ARGB,
                                  0xff336699, NVTX_PAYLOAD_TYPE_DOUBLE};
    mark.payload.dValue = 2.5;
    mark.messageType = NVTX_MESSAGE_TYPE_ASCII;
    mark.message.ascii = "mark";
    nvtxDomainMarkEx(nvtxDomainCreateA("domain"), &mark);
    nvtxNameOsThreadA(77, "worker");
    nvtxRangePushA("range");
    nvtxRangePop();
    return cudaStreamDestroy(stream);
}

// Moves 2 MiB of managed memory to the GPU by faults, and back.
STEP(migrate) {
    float *managed;
    OK(cudaMallocManaged(&managed, 1 << 21));
    for (int i = 0; i < 1 << 19; i++) managed[i] = 1;
    scale<<<1 << 11, 256>>>(managed, managed);
    OK(cudaDeviceSynchronize());
    uint64_t sum = 0;
    for (int i = 0; i < 1 << 19; i++) sum += managed[i];
    OK(cudaFree(managed));
    return sum;
}

// Runtime calls on stream a, each of which makes a driver call. Returns the address allocated.
STEP(calls_with_parameters) {
    cudaStream_t stream = (cudaStream_t)a;
    char *block;
    OK(cudaMalloc(&block, 4096));
    OK(cudaMemsetAsync(block, 9, 100, stream));
    OK(cudaMemcpy(block, pinned, 200, cudaMemcpyHostToDevice));
    OK(cudaMemcpy2DAsync(pinned, 64, block, 128, 30, 10, cudaMemcpyDeviceToHost, stream));
    nothing<<<dim3(2, 3, 4), dim3(5, 6, 7), 48, stream>>>();
    cudaLaunchConfig_t config = {dim3(8, 9), dim3(10), 32, stream};
    OK(cudaLaunchKernelEx(&config, nothing));
    OK(cudaStreamSynchronize(stream));
    OK(cudaFree(block));
    return (uint64_t)block;
}

// A small training loop in outline, for the simulator's recording.
STEP(training) {
    cudaStream_t compute = (cudaStream_t)new_stream(0, 0), copy = (cudaStream_t)new_stream(1, 0);
    cudaEvent_t loaded;
    void *scratch;
    OK(cudaEventCreateWithFlags(&loaded, cudaEventDisableTiming));
    OK(cudaMalloc(&scratch, 1 << 20));
    for (int step = 0; step < 4; step++) {
        nvtxRangePushA("step");
        OK(cudaMemcpyAsync(from, pinned, 1 << 22, cudaMemcpyHostToDevice, copy));
        OK(cudaEventRecord(loaded, copy));
        OK(cudaMemsetAsync(scratch, 0, 1 << 20, compute));
        OK(cudaStreamWaitEvent(compute, loaded));
        nvtxRangePushA("forward");
        scale<<<1 << 16, 256, 0, compute>>>(to, from);
        hot<<<264, 256, 0, compute>>>(to, 60000);
        nvtxRangePop();
        nvtxRangePushA("backward");
        cold<<<264, 256, 0, compute>>>(to, 90000);
        tock<<<1, 1, 0, compute>>>();
        nvtxRangePop();
        OK(cudaMemcpyAsync(pinned, to, 4096, cudaMemcpyDeviceToHost, compute));
        OK(cudaStreamSynchronize(compute));
        nvtxRangePop();
    }
    nvtxRangePushA("graph");
    graph((uint64_t)compute, 2);
    nvtxRangePop();
    return cudaFree(scratch);
}

extern "C" __global__ void wait_for_flag(volatile int *flag, uint64_t nanoseconds) {
    uint64_t start, now;
    asm volatile("mov.u64 %0, %globaltimer;" : "=l"(start));
    do {
        asm volatile("mov.u64 %0, %globaltimer;" : "=l"(now));
    } while (!flag[0] && now - start < nanoseconds);
    flag[1] = flag[0];
}

extern "C" __global__ void raise_flag(volatile int *flag) { flag[0] = 1; }

// Launches a kernel on stream a that waits for release_waiter, and gives up after b nanoseconds.
STEP(start_waiter) {
    // Loading a kernel would wait for the running ones.
    cudaFuncAttributes attributes;
    OK(cudaFuncGetAttributes(&attributes, (void *)raise_flag));
    OK(cudaMemsetAsync(to, 0, 8, (cudaStream_t)a));
    OK(cudaStreamSynchronize((cudaStream_t)a));
    wait_for_flag<<<1, 1, 0, (cudaStream_t)a>>>((int *)to, b);
    return cudaGetLastError();
}

// Releases it from stream a, and returns whether it was still waiting.
STEP(release_waiter) {
    int flag[2];
    raise_flag<<<1, 1, 0, (cudaStream_t)a>>>((int *)to);
    OK(cudaDeviceSynchronize());
    OK(cudaMemcpy(flag, to, sizeof flag, cudaMemcpyDeviceToHost));
    return flag[1];
}

// Returns an executable graph of ten kernels that each add one to the counter.
STEP(counting_graph) {
    cudaStream_t stream = (cudaStream_t)a;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    for (int i = 0; i < 10; i++) increment<<<1, 1, 0, stream>>>(counter);
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphInstantiate(&executable, graph, 0));
    return (uint64_t)executable;
}

// Launches graph a on stream b, and waits.
STEP(replay) {
    OK(cudaGraphLaunch((cudaGraphExec_t)a, (cudaStream_t)b));
    return cudaStreamSynchronize((cudaStream_t)b);
}
