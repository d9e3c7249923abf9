"""Kernels with known limits. The argument is how many steps to take, or "for-ever"."""

import itertools
import sys

import torch

half = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
single = torch.randn(4096, 4096, device="cuda")
left, right, sums = (torch.randn(1 << 28, device="cuda") for _ in range(3))
row = torch.randn(1, 1 << 21, device="cuda")
torch.cuda.synchronize()
print("ready", flush=True)
torch.cuda.profiler.start()
for _ in itertools.count() if sys.argv[1] == "for-ever" else range(int(sys.argv[1])):
    half @ half  # bf16 product
    torch.add(left, right, out=sums)  # sum
    single @ single  # fp32 product
    row.softmax(1)  # one block
torch.cuda.synchronize()
