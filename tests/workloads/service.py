"""A framework's job that runs until its input ends, to be traced in mid-run.

Each line is a step: a function's name, and its arguments.
"""

import collections
import contextlib
import itertools
import os
import sys
import threading

import torch
from frameworks import training_step

is_stopped = threading.Event()
threads = []
profilers = []


def train():
    step = training_step()
    return lambda: step(contextlib.nullcontext)


def count():
    stream, expected = torch.cuda.Stream(), itertools.count(1)
    with torch.cuda.stream(stream):
        value = torch.zeros(1, device="cuda", dtype=torch.long)

    def step():
        with torch.cuda.stream(stream):
            assert value.add_(1).item() == next(expected)

    return step


def replay(period=None):
    """With a period, it captures another graph that often."""
    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, dropout=0, batch_first=True).cuda()
    batch = torch.randn(8, 64, 256, device="cuda")
    graphs, numbers = collections.deque(maxlen=8), itertools.count()

    @torch.no_grad()
    def step():
        number = next(numbers)
        if not graphs or (period and number % period == 0):
            graph, expected = torch.cuda.CUDAGraph(), layer(batch)
            with torch.cuda.graph(graph):
                result = layer(batch)
            graphs.append((graph, result, expected))
        graph, result, expected = graphs[number % len(graphs)]
        result.zero_()
        graph.replay()
        assert torch.allclose(result, expected, atol=1e-3)

    return step


def recapture():
    return replay(40)


def jax_function():
    import jax

    function, values = jax.jit(lambda values: (values + 1).sum()), jax.numpy.ones(1 << 10)

    def step():
        assert function(values) == 2 << 10

    return step


def loop(name):
    """Takes steps on a thread. It returns after the first."""
    has_begun = threading.Event()

    def run():
        step = globals()[name]()
        while not is_stopped.is_set():
            step()
            has_begun.set()

    threads.append(threading.Thread(target=run))
    threads[-1].start()
    has_begun.wait()


def check():
    is_stopped.set()
    for thread in threads:
        thread.join()
    print("right")


def start_profiler():
    profilers.append(torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]))
    profilers[-1].start()


def stop_profiler():
    """Launches five cosines, and prints how many the profiler has."""
    values = torch.empty(8, device="cuda")
    for _ in range(5):
        values.cos_()
    torch.cuda.synchronize()
    profiler = profilers.pop()
    profiler.stop()
    print(sum("cos" in it.name for it in profiler.events() if it.device_type.name == "CUDA"))


def say(word):
    print(word)


def steps():
    """Under torchrun, the first rank passes each on, and speaks for all."""
    if "RANK" not in os.environ:
        yield from sys.stdin
        return
    import torch.distributed as job

    job.init_process_group("gloo")
    while True:
        line = [sys.stdin.readline() if job.get_rank() == 0 else None]
        job.broadcast_object_list(line)
        if not line[0]:
            return job.destroy_process_group()
        if job.get_rank() == 0 or not line[0].startswith("say"):
            yield line[0]
        job.barrier()


def fail(failure):
    threading.__excepthook__(failure)
    os._exit(1)


threading.excepthook = fail
for line in steps():
    name, *arguments = line.split()
    globals()[name](*arguments)
    sys.stdout.flush()
