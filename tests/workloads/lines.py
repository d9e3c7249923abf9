"""PyTorch programs whose kernels come from known lines. The first argument names the function."""

import ctypes
import gc
import sys
import time

import torch
import triton
import triton.language as tl


def ten_kernels(values):
    values.sin_()  # first of ten
    values.cos_()
    values.exp_()
    values.sin_()
    values.add_(1)
    values.mul_(2)
    values.sin_()
    values.tanh_()
    values.abs_()
    values.neg_()


def ten_more(values):
    values.sin_()  # first of ten more
    values.cos_()
    values.exp_()
    values.sin_()
    values.add_(2)
    values.mul_(3)
    values.sin_()
    values.tanh_()
    values.abs_()
    values.neg_()


def capture(function, values):
    graph = torch.cuda.CUDAGraph(keep_graph=True)
    with torch.cuda.graph(graph):
        function(values)
    return graph


def graphs():
    """Five replays, a launch of a clone, and one of that after an update."""
    values = torch.ones(1 << 20, device="cuda")
    graph, other = capture(ten_kernels, values), capture(ten_more, values)
    for _ in range(5):
        graph.replay()  # replay

    cuda, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p
    clone, executable, result = handle(), handle(), (ctypes.c_uint64 * 3)()
    assert not cuda.cuGraphClone(ctypes.byref(clone), handle(graph.raw_cuda_graph()))
    assert not cuda.cuGraphInstantiateWithFlags(ctypes.byref(executable), clone, ctypes.c_uint64())
    assert not cuda.cuGraphDestroy(clone)
    assert not cuda.cuGraphLaunch(executable, None)
    assert not cuda.cuGraphExecUpdate_v2(executable, handle(other.raw_cuda_graph()), result)
    assert not cuda.cuGraphLaunch(executable, None)


@triton.jit
def double(values, BLOCK: tl.constexpr):
    at = values + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(at, 2 * tl.load(at))


def fused(values):
    return (values.sin() + 1).tanh().sum()  # body of fused


def compiled():
    values = torch.ones(4096, device="cuda", requires_grad=True)
    function = torch.compile(fused)
    for _ in range(9):
        double[(4,)](values, BLOCK=1024)  # triton
        loss = function(values)  # compiled forward
        loss.backward()  # compiled backward


def backward():
    """Passes that follow each other as closely as they can, with no launch between them."""
    values = torch.ones(8, device="cuda", requires_grad=True)
    ones = torch.ones_like(values)
    for _ in range(500):
        sines, tangents = values.sin(), values.tanh()
        torch.autograd.grad(sines, values, ones)  # gradient of the sine
        torch.autograd.grad(tangents, values, ones)  # gradient of the tangent


class SlowData(torch.utils.data.Dataset):
    def __len__(self):
        return 12

    def __getitem__(self, index):
        time.sleep(0.4)
        return torch.ones(1024)


def absences():
    values = torch.ones(1024, device="cuda")
    for batch in torch.utils.data.DataLoader(SlowData(), num_workers=1, pin_memory=True):  # loader
        values.add_(batch[0].cuda())
        gc.collect()  # collector
        values.sin_()
        time.sleep(0.03)  # sleep
        values.cos_()


def serve():
    values = torch.ones(1 << 20, device="cuda")
    old = capture(ten_kernels, values)
    old.replay()
    print("ready", flush=True)
    for line in sys.stdin:
        if line.strip() == "turn":
            values.sqrt_()  # eager
            old.replay()  # old graph
            capture(ten_more, values).replay()
            torch.cuda.synchronize()
        else:
            print("done", flush=True)


globals()[sys.argv[1]]()
torch.cuda.synchronize()
