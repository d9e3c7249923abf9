"""Programs for `nvkit trace`. The first argument names the function to run."""

import collections
import json
import multiprocessing
import sys
import time


def training_step():
    """A transformer that is so small that launches bound its speed."""
    import torch

    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 6).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    batch = torch.randn(8, 64, 256, device="cuda")

    def step(named):
        optimizer.zero_grad()
        with named("forward"):
            loss = model(batch).square().mean()
        with named("backward"):
            loss.backward()
        with named("optimizer"):
            optimizer.step()
        torch.cuda.synchronize()

    return step


def pytorch():
    """Twenty steps in NVTX ranges, and seven replays of a graph."""
    import torch

    step = training_step()
    for _ in range(20):
        with torch.cuda.nvtx.range("step"):
            step(torch.cuda.nvtx.range)
    values, graph = torch.ones(1 << 20, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        values.sin_().cos_()
    with torch.cuda.nvtx.range("replays"):
        for _ in range(7):
            graph.replay()
    torch.cuda.synchronize()


def profiled():
    """The same under torch.profiler. Prints the count of each kernel."""
    import torch

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        pytorch()
    on_gpu = (it.name for it in profiler.events() if it.device_type.name == "CUDA")
    kernels = (name for name in on_gpu if not name.startswith(("Memcpy", "Memset")))
    print(json.dumps(collections.Counter(kernels)))


def triton_kernel():
    import torch
    import triton
    import triton.language as tl

    globals()["tl"] = tl

    @triton.jit
    def double(values, BLOCK: tl.constexpr):
        at = values + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(at, 2 * tl.load(at))

    values = torch.ones(4096, device="cuda")
    for _ in range(9):
        double[(4,)](values, BLOCK=1024)
    print(values[0].item())


def jax_function():
    import jax

    function = jax.jit(lambda values: jax.numpy.tanh(values) + 1)
    values = jax.numpy.ones(1 << 20)
    for _ in range(11):
        values = function(values)
    values.block_until_ready()
    with open("/proc/self/maps") as maps:
        print(len({line.split()[-1] for line in maps if "libcupti" in line}))


def sines(count):
    import torch

    values = torch.empty(1024, device="cuda")
    for _ in range(count):
        values.sin_()
    torch.cuda.synchronize()


def ranks():
    """For torchrun."""
    import torch.distributed as job

    job.init_process_group("gloo")
    sines(100 + job.get_rank())
    job.barrier()
    job.destroy_process_group()


def child(count):
    sines(count)
    # A forked child ends with _exit, and so loses its last moments.
    time.sleep(0.5)


def children():
    import torch

    for method, count in [("fork", 30), ("spawn", 40)]:
        process = multiprocessing.get_context(method).Process(target=child, args=(count,))
        process.start()
        process.join()
    sines(50)
    torch.cuda.nvtx.mark("parent")
    # As a data loader's worker is, this one is forked after CUDA has started.
    process = multiprocessing.get_context("fork").Process(target=torch.cuda.nvtx.mark, args=("x",))
    process.start()
    process.join()
    sys.exit(process.exitcode)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
