"""Programs for the simulated driver. The first argument names the function to run.

Each kernel is named by the stack that Python itself sees at its launch, as `function:line` from
the outside in. So a test can hold every stack of a trace against that.
"""

import asyncio
import contextlib
import ctypes
import gc
import os
import queue
import sys
import threading
import time

cuda = ctypes.CDLL("libcuda.so.1")
cuda.new_graph.restype = cuda.instantiate_clone.restype = ctypes.c_void_p


def describe(frame):
    frames = []
    while frame:
        frames.append(f"{frame.f_code.co_name}:{frame.f_lineno}")
        frame = frame.f_back
    return " ".join(reversed(frames))


def here(outer=""):
    return (outer + describe(sys._getframe(1))).encode()


def launch(outer=""):
    cuda.launch_kernel(here(outer), 1)


def language():
    """Frames of each kind. The loop has the interpreter specialise them."""

    class Model:
        def __init__(self):
            launch()

        @property
        def value(self):
            return launch()

        def __getitem__(self, _):
            launch()

        def __del__(self):
            launch()

    def generator():
        yield launch()
        yield from (launch() for _ in range(2))

    async def coroutine(depth):
        await asyncio.sleep(0)
        launch()
        if depth:
            await asyncio.gather(coroutine(depth - 1), coroutine(0))
            await coroutine(0)

    @contextlib.contextmanager
    def context():
        try:
            yield launch()
        except KeyError:
            launch()

    def größe_函数():
        sorted([1], key=lambda _: [launch() for _ in range(2)])

    for _ in range(40):
        model = Model()
        model[model.value]
        list(generator())
        with context():
            raise KeyError
        größe_函数()
    asyncio.run(coroutine(2))
    del Model.__del__


def line_tables():
    """Lines that go far forwards and backwards, in a long function."""
    source = "def long():\n"
    for gap in range(0, 700, 37):
        source += (
            "\n" * gap + " for _ in range(2):\n  max(\n" + "\n" * gap + "   0, launch() or 0)\n"
        )
        source += " " + "; ".join(["x = 1"] * gap + ["launch("]) + "\n" * gap + " )\n"
    exec(compile(source + "long()", "long.py", "exec"), {"launch": launch})  # noqa: S102


def threads():
    def work(depth):
        return work(depth - 1) if depth else [launch() for _ in range(10)]

    # Later ones are given the memory of earlier ones.
    for _ in range(34):
        workers = [threading.Thread(target=work, args=(depth,)) for depth in range(8)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()


def recursion():
    def descend(depth):
        if depth in (0, 700, 4900):
            launch()
        if depth:
            descend(depth - 1)

    sys.setrecursionlimit(10_000)
    descend(5000)


def replaced():
    """Code of the same shape, which is made where the last has just been freed."""
    addresses = set()
    for number in range(300):
        name, gap = f"made{number // 30}", "\n" * (number % 7)
        space = {"launch": launch}
        exec(compile(f"def {name}():\n{gap} launch()", "made.py", "exec"), space)  # noqa: S102
        addresses.add(id(space[name].__code__))
        space[name]()
        space.clear()
        gc.collect(0)
    assert len(addresses) < 150


def forks():
    """One child starts CUDA itself. Others end, while the parent's threads hold any lock."""

    def work():
        while not done.is_set():
            cuda.launch_kernel(here(), 1)
            time.sleep(0.0003)

    child = os.fork()
    cuda.cuInit(0)
    launch()
    if not child:
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0

    done = threading.Event()
    worker = threading.Thread(target=work)
    worker.start()
    for _ in range(8):
        child = os.fork()
        if not child:
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
        launch()
    done.set()
    worker.join()


def shutdown():
    """Daemon threads are inside CUDA while their states are freed, and a finaliser launches."""

    class Late:
        def __del__(self, launch=cuda.launch_kernel):
            launch(b"late", 1)

    def work():
        launch()
        started.release()
        cuda.launch_for_ever()

    started = threading.Semaphore(0)
    for _ in range(4):
        threading.Thread(target=work, daemon=True).start()
        started.acquire()
    sys.late = Late()


def backward():
    """As PyTorch does it: the caller waits in the framework, while a named thread launches."""
    from torch.autograd import graph

    def engine():
        ctypes.CDLL(None).prctl(15, b"pt_autograd_0")
        for caller in iter(tasks.get, None):
            cuda.begin_backward_pass()
            launch(caller + " ")
            launch(caller + " ")
            tasks.task_done()

    tasks = queue.Queue()
    threading.Thread(target=engine).start()
    launch()
    for _ in range(20):
        graph._engine_run_backward(tasks, describe)
        graph._engine_run_backward(tasks, describe)
    tasks.put(None)


def capture():
    graph = ctypes.c_void_p(cuda.new_graph())
    cuda.capture_kernel(graph, here())
    cuda.capture_kernel(graph, here())
    return graph


def graphs():
    executable = ctypes.c_void_p(cuda.instantiate_clone(capture()))
    cuda.launch_graph(executable)
    cuda.update_graph(executable, capture())
    cuda.launch_graph(executable)


def serve():
    """It has a graph already, and then takes a turn for each `turn` on standard input."""
    old = ctypes.c_void_p(cuda.instantiate_clone(capture()))
    for line in sys.stdin:
        if line.strip() == "turn":
            launch()
            cuda.make_other_calls()
            cuda.launch_graph(old)  # replay
        else:
            print("done", flush=True)


def calls():
    cuda.make_other_calls()  # calls


def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:  # spin
        max([it * it for it in range(20)])


def left(depth):
    return depth and left(depth - 1)


def right(depth):
    return depth and right(depth - 1)


def churn():
    """Each deep call needs more memory for frames, which is given back as it returns."""
    for turn in range(150):
        launch()
        end = time.perf_counter() + 0.002
        while time.perf_counter() < end:
            left(200 * (turn % 2) + 1)  # left
            right(200 * (turn % 2) + 1)  # right


def idle():
    for _ in range(12):
        cuda.launch_kernel(b"first", 200)  # first
        time.sleep(0.04)  # sleep
        spin(0.02)
        cuda.launch_kernel(b"second", 100)


if sys.argv[1] != "forks":
    cuda.cuInit(0)
globals()[sys.argv[1]]()
