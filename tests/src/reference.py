"""Judges our NVML readings against NVIDIA's own binding, one JSON line for each.

A request is [FUNCTION, RECIPE, OURS], where OURS is a value or {"error": STATUS}. A recipe is
`ARGUMENTS | PICK`: the arguments of the binding's wrapper for that C function, and an expression
that turns its result into ours. PICK sees the result as `x`, and its fields by name. `|*` picks
from each entry of a list. `= EXPRESSION` stands for the whole call, and a leading `~` allows a
difference of a tenth.

The reply is [VERDICT, THEIRS]. The verdict is "equal", "different" or "unknown", which means that
the binding lacks the function, or that the recipe gave NotImplemented.
"""

import ctypes
import inspect
import json
import re
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import pynvml

# Only these names reach a recipe, so none can change a GPU.
QUERY = re.compile(
    r"nvml(Device|System|Unit|GpuInstance|ComputeInstance|VgpuType|VgpuInstance|Gpm)?"
    r"(Get|Query|Is|On|ErrorString|Validate|Sample|MetricsGet|PerfMetricsGet|ReadPRMCounters"
    r"|WorkloadPowerProfileGet|EventSet|RegisterEvents)"
)
NAMES: dict[str, Any] = {
    name: value
    for name, value in vars(pynvml).items()
    if not inspect.isfunction(value) or QUERY.match(name)
}


def wrapper(function: str) -> Any:
    """The binding's function that calls this C function."""
    shorter = re.sub(r"(V|_v\d)$", "", function)
    for name in (function, shorter):
        if name in NAMES and f'"{function}"' in inspect.getsource(NAMES[name]):
            return NAMES[name]
    return NAMES.get(function)


def fill(call: Callable[..., object], struct: Any, *before: object, **fields: object) -> Any:
    """Calls a wrapper that leaves making the struct to its caller."""
    value = struct()
    for name, item in fields.items():
        setattr(value, name, item)
    takes_struct = "byref(" in inspect.getsource(call)
    status = call(*before, value if takes_struct else ctypes.pointer(value))
    if isinstance(status, int) and status != 0:
        raise pynvml.NVMLError(status)
    return value


def listed(call: Callable[..., object], item: Any, *before: object) -> list[Any]:
    """Calls a wrapper that leaves making the array to its caller."""
    array, count = (item * 64)(), ctypes.c_uint(64)
    call(*before, array, ctypes.byref(count))
    return list(array[: count.value])


def gpm(device: object, metric: int) -> float:
    """One GPM metric over a third of a second."""
    request = pynvml.c_nvmlGpmMetricsGet_t()
    request.version, request.numMetrics, request.metrics[0].metricId = 1, 1, metric
    request.sample1 = pynvml.nvmlGpmSampleGet(device, pynvml.nvmlGpmSampleAlloc())
    time.sleep(0.3)
    request.sample2 = pynvml.nvmlGpmSampleGet(device, pynvml.nvmlGpmSampleAlloc())
    value = float(pynvml.nvmlGpmMetricsGet(request).metrics[0].value)
    pynvml.nvmlGpmSampleFree(request.sample1)
    pynvml.nvmlGpmSampleFree(request.sample2)
    return value


def unless_timeout(wait: Callable[[], object]) -> object:
    """None for a wait that times out."""
    try:
        return wait()
    except pynvml.NVMLError_Timeout:
        return None


def xid(device: object) -> object:
    """The Xid event of the next 20 ms."""
    events = pynvml.nvmlEventSetCreate()
    try:
        pynvml.nvmlDeviceRegisterEvents(device, 8, events)
        return unless_timeout(lambda: pynvml.nvmlEventSetWait_v2(events, 20))
    finally:
        pynvml.nvmlEventSetFree(events)


def bound() -> object:
    """The GPU that the driver takes on in the next 20 ms."""
    events = fill(pynvml.c_nvmlSystemEventSetCreate, pynvml.c_nvmlSystemEventSetCreateRequest_v1_t)

    def call(function: Any, request: Any, **fields: object) -> Any:
        return fill(function, request, set=events.set, **fields)

    def wait() -> object:
        event = pynvml.c_nvmlSystemEventData_v1_t()
        fields = {"timeoutms": 20, "data": ctypes.pointer(event), "dataSize": 1}
        request = pynvml.c_nvmlSystemEventSetWaitRequest_v1_t
        return event if call(pynvml.c_nvmlSystemEventSetWait, request, **fields).numEvent else None

    try:
        request = pynvml.c_nvmlSystemRegisterEventRequest_v1_t
        call(pynvml.c_nvmlSystemRegisterEvents, request, eventTypes=2)
        return unless_timeout(wait)
    finally:
        call(pynvml.c_nvmlSystemEventSetFree, pynvml.c_nvmlSystemEventSetFreeRequest_v1_t)


def optional(value: int | None, width: int = 32) -> int | None:
    """None for NVML's marker of a missing figure."""
    return None if value == (1 << width) - 1 else value


def bits(words: Any, width: int) -> list[int]:
    """The numbers of the set bits."""
    return [n for n in range(len(words) * width) if words[n // width] >> (n % width) & 1]


def settings(text: str | bytes) -> list[int]:
    """The numbers of `name=1, name=2`, in order of name."""
    text = text.decode() if isinstance(text, bytes) else text
    return [int(value) for _, value in sorted(re.findall(r"(\w+)=(-?\d+)", text))]


def leaves(value: Any) -> Iterator[object]:
    """The numbers and strings in a value, in order. Times are in nanoseconds."""
    if isinstance(value, dict) and any(key.startswith("nanos") for key in value):
        seconds, nanoseconds = value.values()
        yield seconds * 10**9 + nanoseconds
    elif isinstance(value, dict):
        yield from leaves(list(value.values()))
    elif isinstance(value, list | tuple | ctypes.Array):
        for item in value:
            yield from leaves(item)
    elif isinstance(value, ctypes.Structure):
        yield from leaves([item for name, item in members(value).items() if name != "version"])
    else:
        yield value.decode(errors="replace") if isinstance(value, bytes) else value


def members(value: Any) -> dict[str, Any]:
    """The fields of one of the binding's structs or objects."""
    if isinstance(value, ctypes.Structure):
        return {field[0]: getattr(value, field[0]) for field in value._fields_}
    return dict(getattr(value, "__dict__", {}))


def evaluate(function: str, recipe: str, scope: dict[str, Any]) -> object:
    """The binding's answer, in the form of ours."""
    call, marker, pick = [*re.split(r" ?(\|\*?) ", recipe, maxsplit=1), "", ""][:3]
    scope = scope | {"f": wrapper(function)}
    try:
        result = eval(call[1:].strip() if call.startswith("=") else f"f({call})", scope)
    except pynvml.NVMLError as error:
        return {"error": error.value}

    def picked(item: object) -> object:
        return eval(pick, scope | members(item) | {"x": item})

    if marker == "|*":
        return [picked(item) for item in result]
    return picked(result) if marker else result


def same(ours: object, theirs: object, tolerance: float) -> bool:
    """Whether two leaves agree. C has any number but zero for true."""
    if isinstance(ours, bool):
        return theirs is not None and ours == bool(theirs)
    if isinstance(ours, int | float) and isinstance(theirs, int | float):
        return abs(ours - theirs) <= tolerance * abs(theirs)
    return ours == theirs


def judge(function: str, recipe: str, ours: object, scope: dict[str, Any]) -> list[object]:
    """One reply."""
    if wrapper(function) is None:
        return ["unknown", None]
    tolerance = 0.1 if recipe.startswith("~") else 0.0
    theirs = evaluate(function, recipe.removeprefix("~"), scope)
    if theirs is NotImplemented:
        return ["unknown", None]
    if any(isinstance(each, dict) and "error" in each for each in (ours, theirs)):
        return ["equal" if ours == theirs else "different", repr(theirs)]
    left, right = list(leaves(ours)), list(leaves(theirs))
    agree = len(left) == len(right) and all(map(same, left, right, [tolerance] * len(left)))
    return ["equal" if agree else "different", repr(right)]


def main() -> None:
    """Serves standard input until it ends. The one argument is the id of a process on the GPU."""
    pynvml.nvmlInit()
    first = pynvml.nvmlDeviceGetHandleByIndex(0)
    last = pynvml.nvmlDeviceGetHandleByIndex(pynvml.nvmlDeviceGetCount() - 1)
    scope = NAMES | {"d": first, "other": last, "mig": first, "pid": int(sys.argv[1])}
    scope |= {"us": 10**3, "ms": 10**6, "s": 10**9, "MiB": 1 << 20}
    scope |= {
        each.__name__: each for each in (fill, listed, gpm, xid, bound, optional, bits, settings)
    }
    scope |= {"uuid": pynvml.nvmlDeviceGetUUID}
    objects: list[tuple[str, Callable[[], object]]] = [
        ("gi", lambda: pynvml.nvmlDeviceGetGpuInstanceById(first, 1)),
        ("ci", lambda: pynvml.nvmlGpuInstanceGetComputeInstanceById(scope["gi"], 0)),
        ("mig", lambda: pynvml.nvmlDeviceGetMigDeviceHandleByIndex(first, 0)),
        ("unit", lambda: pynvml.nvmlUnitGetHandleByIndex(0)),
    ]
    for name, find in objects:
        try:
            scope[name] = find()
        except (pynvml.NVMLError, KeyError):
            continue
    for line in sys.stdin:
        function, recipe, ours = json.loads(line)
        try:
            reply = judge(function, recipe, ours, scope)
        except Exception as error:  # noqa: BLE001 (a recipe can raise anything)
            reply = ["different", f"the recipe failed: {error!r}"]
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
