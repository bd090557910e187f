"""Three ways to run a saved model on a batch. Each takes and gives a dict for each sample."""

import ctypes
import json
import subprocess
from pathlib import Path

import numpy as np

import lodrt as lr

DTYPES = ["float32", "float64", "int32", "int64", "bool"]  # In the order of lodrt_dtype.


class FromPython:
    def __init__(self, path, device="cpu"):
        self.model = lr.load(path, device)

    def run(self, samples):
        """A key that only some samples have is None in the others."""
        keys = {key for sample in samples for key in sample}
        results = self.model.run({key: [sample.get(key) for sample in samples] for key in keys})
        columns = {key: value.tolist() for key, value in results.items()}
        return [{key: column[i] for key, column in columns.items()} for i in range(len(samples))]

    def close(self):
        pass


class FromRunner:
    def __init__(self, path, runner):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen([runner, path], **pipes)

    def run(self, samples):
        replies = []
        for sample in samples:
            print(
                json.dumps(sample, default=np.ndarray.tolist), file=self.process.stdin, flush=True
            )
            replies.append(json.loads(self.process.stdout.readline()))
        return replies

    def close(self):
        self.process.communicate()
        assert self.process.returncode == 0


class Offsets(ctypes.Structure):
    _fields_ = (("data", ctypes.POINTER(ctypes.c_int64)), ("size", ctypes.c_size_t))


class Tensor(ctypes.Structure):
    _fields_ = (
        ("key", ctypes.c_char_p),
        ("dtype", ctypes.c_int),
        ("data", ctypes.c_void_p),
        ("rows", ctypes.c_int64),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("rank", ctypes.c_size_t),
        ("lod", ctypes.POINTER(Offsets)),
        ("lod_level", ctypes.c_size_t),
    )


class FromC:
    """Through the tensors of lodrt.h, for ports with at most one LoD level."""

    def __init__(self, path):
        maps = Path("/proc/self/maps").read_text().split()
        self.library = ctypes.CDLL(next(word for word in maps if word.endswith("/liblodrt.so")))
        self.library.lodrt_last_error.restype = ctypes.c_char_p
        self.ports, self.model = lr.load(path), ctypes.c_void_p()
        self.call("lodrt_model_load", bytes(path), b"cpu", None, ctypes.byref(self.model))

    def call(self, function, *arguments):
        assert getattr(self.library, function)(*arguments) == 0, self.library.lodrt_last_error()

    def run(self, samples):
        arrays, tensors, result = [], [], ctypes.c_void_p()
        for port in self.ports.inputs:
            if not any(port.source in sample for sample in samples):
                continue
            blank = np.zeros((0,) * port.depth + port.shape)
            parts = [np.reshape(s.get(port.source, blank), (-1, *port.shape)) for s in samples]
            arrays.append(np.concatenate(parts).astype(port.dtype))
            bounds = (ctypes.c_int64 * (len(parts) + 1))(0, *np.cumsum([*map(len, parts)]))
            rows = (DTYPES.index(port.dtype.name), arrays[-1].ctypes.data, len(arrays[-1]))
            shape = ((ctypes.c_int64 * len(port.shape))(*port.shape), len(port.shape))
            lod = (ctypes.pointer(Offsets(bounds, len(bounds))), port.depth)
            tensors.append(Tensor(port.source.encode(), *rows, *shape, *lod))
        inputs = ((Tensor * len(tensors))(*tensors), ctypes.c_size_t(len(tensors)))
        self.call("lodrt_model_run", self.model, *inputs, ctypes.byref(result))
        columns = {port.name: self.column(result, port) for port in self.ports.outputs}
        self.library.lodrt_result_free(result)
        return [{key: column[i] for key, column in columns.items()} for i in range(len(samples))]

    def column(self, result, port):
        tensor = Tensor()
        self.call("lodrt_result_get", result, port.name.encode(), ctypes.byref(tensor))
        size = tensor.rows * int(np.prod(port.shape)) * port.dtype.itemsize
        rows = np.frombuffer(ctypes.string_at(tensor.data, size), port.dtype)
        rows = rows.reshape(tensor.rows, *port.shape)
        return (
            np.split(rows, tensor.lod[0].data[1 : tensor.lod[0].size - 1]) if port.depth else rows
        )

    def close(self):
        self.library.lodrt_model_free(self.model)
