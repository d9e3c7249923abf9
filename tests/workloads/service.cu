// A CUDA program that runs until its input ends, to be traced in mid-run. Each line is a step.
#include <cuda_profiler_api.h>
#include <nvtx3/nvToolsExtCudaRt.h>
#include <sched.h>

#include <atomic>
#include <chrono>
#include <deque>
#include <iostream>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

using namespace std::chrono;

static void must(cudaError_t status) {
    if (status == cudaSuccess) return;
    std::cerr << cudaGetErrorName(status) << std::endl;
    _Exit(1);
}

__device__ long now() {
    long time;
    asm volatile("mov.u64 %0, %globaltimer;" : "=l"(time));
    return time;
}

__global__ void tick(unsigned long long *count) { atomicAdd(count, 1); }

__global__ void spin(long nanoseconds) {
    for (long start = now(); now() - start < nanoseconds;) {}
}

// It waits for a later launch, as NCCL's do, and gives up where those would hang for good.
__global__ void waiter(volatile unsigned long long *flag) {
    for (long start = now(); !flag[0] && now() - start < 15000000000;) {}
    flag[1] = flag[0];
}

// On the GPU: how often `tick` has run, the waiter's flag, and what it saw there.
static unsigned long long *counts;
static std::atomic<unsigned long long> launched;
static std::atomic<bool> is_stopped;

static cudaStream_t new_stream() {
    cudaStream_t stream;
    must(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

static void ticks(cudaStream_t stream, int count) {
    while (count--) tick<<<1, 1, 0, stream>>>(counts);
}

static cudaGraphExec_t end_capture(cudaStream_t stream) {
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    must(cudaStreamEndCapture(stream, &graph));
    must(cudaGraphInstantiate(&ready, graph));
    must(cudaGraphDestroy(graph));
    return ready;
}

// Under "recapture" a graph is replayed in other windows than the one that it was made in.
static void loop(std::string way) {
    const int TICKS = 50;
    cudaStream_t stream = new_stream();
    std::deque<cudaGraphExec_t> graphs;
    while (way == "synchronize" && !is_stopped) must(cudaDeviceSynchronize());
    for (int step = 0; !is_stopped; step++) {
        if (way == "recapture" ? step % 40 == 0 : way == "replay" && step == 0) {
            must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
            ticks(stream, TICKS);
            graphs.push_back(end_capture(stream));
        }
        if (graphs.size() > 16) must(cudaGraphExecDestroy(graphs[0])), graphs.pop_front();
        nvtxRangePushA("step");
        if (graphs.empty()) ticks(stream, TICKS);
        else must(cudaGraphLaunch(graphs[step % graphs.size()], stream));
        launched += TICKS;
        must(cudaStreamSynchronize(stream));
        nvtxRangePop();
        std::this_thread::sleep_for(200us);
    }
}

// Prints the nanoseconds that one `call` takes, over `count` of them.
template <class Call> static void time(int count, Call call) {
    auto start = steady_clock::now();
    for (int i = 0; i < count; i++) call();
    must(cudaDeviceSynchronize());
    std::cout << duration<double, std::nano>(steady_clock::now() - start).count() / count << "\n";
}

static unsigned long long read(cudaStream_t stream, int index) {
    unsigned long long value;
    must(cudaMemcpyAsync(&value, counts + index, sizeof value, cudaMemcpyDeviceToHost, stream));
    must(cudaStreamSynchronize(stream));
    return value;
}

int main() {
    cudaStream_t first = new_stream(), second = new_stream();
    nvtxNameCudaStreamA(second, "second");
    must(cudaMalloc(&counts, 3 * sizeof *counts));
    // Loading a kernel later would wait for those that are running.
    tick<<<1, 1>>>(counts + 1), spin<<<1, 1>>>(0), waiter<<<1, 1>>>(counts + 1);
    must(cudaMemset(counts, 0, 3 * sizeof *counts));
    must(cudaDeviceSynchronize());

    std::vector<std::thread> threads;
    cudaGraphExec_t graph = nullptr;
    for (std::string line; std::getline(std::cin, line); std::cout.flush()) {
        std::string step, word;
        std::istringstream(line) >> step >> word;
        const int number = atoi(word.c_str());
        if (step == "say") std::cout << word << "\n";
        if (step == "sleep") std::this_thread::sleep_for(1ms * number);
        if (step == "loop") threads.emplace_back(loop, word);
        if (step == "tick") ticks(second, number), launched += number;
        if (step == "tick_with_config") {
            cudaLaunchConfig_t config = {1, 1, 0, second};
            must(cudaLaunchKernelEx(&config, tick, counts)), launched++;
        }
        if (step == "spin") spin<<<1, 1, 0, first>>>(1000000L * number);
        if (step == "wait") must(cudaStreamSynchronize(first));
        if (step == "push") nvtxRangePushA(word.c_str());
        if (step == "pop") nvtxRangePop();
        if (step == "profiler_start") must(cudaProfilerStart());
        if (step == "profiler_stop") must(cudaProfilerStop());
        if (step == "begin_capture") {
            must(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
            ticks(first, 1);
        }
        if (step == "end_capture") graph = end_capture(first), step = "relaunch";
        if (step == "relaunch" && graph) must(cudaGraphLaunch(graph, first)), launched++;
        if (step == "waiter") waiter<<<1, 1, 0, first>>>(counts + 1);
        if (step == "release") {
            tick<<<1, 1, 0, second>>>(counts + 1);
            std::cout << (read(first, 2) ? "released\n" : "deadlocked\n");
            must(cudaMemsetAsync(counts + 1, 0, 2 * sizeof *counts, first));
        }
        if (step == "check") {
            is_stopped = true;
            for (; !threads.empty(); threads.pop_back()) threads.back().join();
            must(cudaDeviceSynchronize());
            std::cout << (read(first, 0) == launched ? "right\n" : "wrong\n");
        }
        if (step == "pin") {
            cpu_set_t cpus = {};
            CPU_SET(number, &cpus);
            sched_setaffinity(0, sizeof cpus, &cpus);
        }
        if (step == "time_launches") time(number, [] { ticks(0, 1); });
        if (step == "time_ranges") time(number, [] { nvtxRangePushA("range"), nvtxRangePop(); });
        must(cudaGetLastError());
    }
}
