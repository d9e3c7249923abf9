// Jobs with one planted cause of slowness each, and healthy ones.
//
// The first argument names a job. With "fixed" after it, the job runs without its cause. It prints
// its steps, and the seconds of a mean one.

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

#define CHECK(call)                                                  \
    if (cudaError_t status = (call)) {                               \
        fprintf(stderr, "%s: %s\n", #call, cudaGetErrorName(status)); \
        exit(1);                                                     \
    }

constexpr int BLOCKS = 1024, THREADS = 256;
static float *values;
static cudaStream_t stream;

__device__ void iterate(float *values, int rounds) {
    float &value = values[blockIdx.x * blockDim.x + threadIdx.x], result = value;
    for (int round = 0; round < rounds; round++) result = result * 0.999f + 0.5f;
    value = result;
}

__global__ void advect(float *values, int rounds) { iterate(values, rounds); }
__global__ void diffuse(float *values, int rounds) { iterate(values, rounds); }
__global__ void project(float *values, int rounds) { iterate(values, rounds); }

static void launch(void (*kernel)(float *, int), int rounds, int blocks = BLOCKS) {
    kernel<<<blocks, THREADS, 0, stream>>>(values, rounds);
}

// `extra` makes one of its kernels longer.
static void solve(int rounds, int extra = 0) {
    launch(advect, rounds);
    launch(diffuse, rounds + extra);
    launch(project, rounds);
}

static void wait() { CHECK(cudaStreamSynchronize(stream)); }

static void run(int steps, std::function<void(int)> step) {
    using Clock = std::chrono::steady_clock;
    Clock::time_point start;
    for (int number = 0; number < steps; number++) {
        if (number == 1) wait(), start = Clock::now();
        step(number);
    }
    wait();
    std::chrono::duration<double> taken = Clock::now() - start;
    printf("%d %g\n", steps, taken.count() / (steps - 1));
}

static void launches(bool is_fixed) {
    auto many = [] {
        launch(advect, 10, 1);
        for (int sweep = 0; sweep < 500; sweep++) launch(diffuse, 10, 1);
    };
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    if (is_fixed) {
        CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        many();
        CHECK(cudaStreamEndCapture(stream, &graph));
        CHECK(cudaGraphInstantiate(&executable, graph, 0));
    }
    run(200, [&](int) {
        if (is_fixed) {
            CHECK(cudaGraphLaunch(executable, stream));
        } else {
            many();
        }
        wait();
    });
}

int main(int count, char **arguments) {
    std::string job = count > 1 ? arguments[1] : "";
    bool is_fixed = count > 2 && std::string(arguments[2]) == "fixed";
    if (job == "blocking" && !is_fixed) setenv("CUDA_LAUNCH_BLOCKING", "1", 1);
    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaMalloc(&values, 64 << 20));
    CHECK(cudaMemset(values, 0, 64 << 20));
    std::vector<char> host(32 << 20, 1);
    usleep(300000);

    if (job == "healthy") {
        run(200, [](int) { solve(100000), wait(); });
    } else if (job == "streams") {
        cudaStream_t other;
        CHECK(cudaStreamCreate(&other));
        run(200, [&](int) {
            CHECK(cudaMemsetAsync(values + (8 << 20), 0, 1 << 20, other));
            solve(100000);
        });
    } else if (job == "regressed") {
        run(200, [](int) { solve(100000, 30000), wait(); });
    } else if (job == "launches") {
        launches(is_fixed);
    } else if (job == "waits") {
        run(200, [&](int) {
            launch(advect, 10000);
            for (int sweep = 0; sweep < 100; sweep++) {
                launch(diffuse, 1000);
                if (!is_fixed) CHECK(cudaMemcpy(host.data(), values, 4, cudaMemcpyDeviceToHost));
            }
        });
    } else if (job == "blocking") {
        run(200, [](int) {
            launch(advect, 600);
            for (int sweep = 0; sweep < 100; sweep++) launch(diffuse, 600);
        });
    } else if (job == "small_copies") {
        run(200, [&](int) {
            int pieces = is_fixed ? 1 : 200, size = 200 * 1024 / pieces;
            for (int piece = 0; piece < pieces; piece++)
                CHECK(cudaMemcpy((char *)values + piece * size, &host[piece * size], size,
                                 cudaMemcpyHostToDevice));
            solve(20000), wait();
        });
    } else if (job == "copies") {
        run(200, [&](int) {
            if (!is_fixed) CHECK(cudaMemcpy(values, host.data(), host.size(), cudaMemcpyDefault));
            solve(100000), wait();
        });
    } else if (job == "allocations") {
        run(200, [&](int) {
            void *scratch[4] = {};
            for (void *&it : scratch)
                if (!is_fixed) CHECK(cudaMalloc(&it, 256 << 20));
            solve(50000), wait();
            for (void *it : scratch)
                if (!is_fixed) CHECK(cudaFree(it));
        });
    } else if (job == "pool") {
        run(200, [&](int) {
            void *scratch;
            if (!is_fixed) CHECK(cudaMallocAsync(&scratch, 256 << 20, stream));
            solve(40000);
            if (!is_fixed) CHECK(cudaFreeAsync(scratch, stream));
            wait();
        });
    } else if (job == "loading") {
        run(200, [&](int) {
            if (!is_fixed) usleep(2000);
            solve(100000), wait();
        });
    } else if (job == "checkpoints") {
        run(320, [&](int number) {
            solve(100000), wait();
            if (number % 50 == 49 && !is_fixed) usleep(80000);
        });
    } else {
        return 2;
    }
}
