"""Reads and writes the container of a model file, with no checks."""

import json


def read(path):
    """The metadata, and each tensor as [dtype, shape, bytes]."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    metadata = header.pop("__metadata__")
    return metadata, {
        name: [entry["dtype"], entry["shape"], data[start:][slice(*entry["data_offsets"])]]
        for name, entry in header.items()
    }


def write(path, metadata, tensors):
    header, body = {"__metadata__": metadata}, b""
    for name, (dtype, shape, data) in tensors.items():
        offsets = [len(body), len(body) + len(data)]
        header[name], body = {"dtype": dtype, "shape": shape, "data_offsets": offsets}, body + data
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + body)
