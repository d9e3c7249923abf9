"""Answers NVML queries through NVIDIA's own binding, one JSON line for each.

A request is [FUNCTION, GPU or null, ARGUMENTS]. The answer is the function's result, or
{"error": STATUS}.
"""

import ctypes
import json
import sys

import pynvml


def plain(value: object) -> object:
    """Turns the binding's structs and unions into dictionaries."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, list | tuple | ctypes.Array):
        return [plain(item) for item in value]
    if isinstance(value, ctypes.Union):
        return {name: getattr(value, name) for name in ("uiVal", "siVal")}
    if isinstance(value, ctypes.Structure):
        return {field[0]: plain(getattr(value, field[0])) for field in value._fields_}
    if hasattr(value, "__dict__"):
        return {name: plain(item) for name, item in vars(value).items()}
    return value


def answer(function: str, gpu: int | None, arguments: list[object]) -> object:
    """Makes one query. Anything that could change a GPU is refused."""
    if not function.startswith(("nvmlDeviceGet", "nvmlSystemGet")):
        raise ValueError(f"{function} is not a query")
    device = [] if gpu is None else [pynvml.nvmlDeviceGetHandleByIndex(gpu)]
    try:
        return plain(getattr(pynvml, function)(*device, *arguments))
    except pynvml.NVMLError as error:
        return {"error": error.value}


def main() -> None:
    """Serves standard input until it ends."""
    pynvml.nvmlInit()
    for line in sys.stdin:
        print(json.dumps(answer(*json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
