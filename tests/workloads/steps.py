"""Takes training steps when the benchmark asks, so that several tools can take turns.

The arguments are the benchmark's socket, a CPU, and "profile" or "with_stack" to run under
torch.profiler. Each line on the socket has a number of steps, and whether to put NVTX ranges in
them.
"""

import contextlib
import os
import pathlib
import socket
import sys
import time

import torch
from frameworks import training_step


def step_in_ranges(step) -> None:
    """It has a hundred, which is far more than a step is given by hand."""
    step(torch.cuda.nvtx.range)
    for _ in range(97):
        torch.cuda.nvtx.range_push("operation")
        torch.cuda.nvtx.range_pop()


def main(address: str, cpu: int, words: list[str]) -> None:
    step = training_step()
    for _ in range(20):
        step(contextlib.nullcontext)
    profiler = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])
    if "with_stack" in words:
        profiler = torch.profiler.profile(with_stack=True)
    if words:
        profiler.start()
    step(contextlib.nullcontext)
    # These two take turns. A tool's own threads keep the other CPUs.
    for task in pathlib.Path("/proc/self/task").iterdir():
        if int(task.name) == os.getpid() or (task / "comm").read_text().startswith("pt_autograd"):
            os.sched_setaffinity(int(task.name), {cpu})

    with socket.socket(socket.AF_UNIX) as link:
        link.connect(address)
        link.sendall(f"{os.getpid()}\n".encode())
        for line in link.makefile():
            times, (count, has_ranges) = [], line.split()
            for _ in range(int(count)):
                start = time.perf_counter()
                if has_ranges == "true":
                    step_in_ranges(step)
                else:
                    step(contextlib.nullcontext)
                times.append(time.perf_counter() - start)
            link.sendall((" ".join(map(str, times)) + "\n").encode())
    if "profile" in words:
        profiler.stop()
        profiler.export_chrome_trace("out/profile.json")


main(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
