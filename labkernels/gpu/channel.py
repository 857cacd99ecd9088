"""Messages between a notebook and its worker: cloudpickle, with arrays sent uncopied."""

import pickle
from typing import IO, Any

import cloudpickle
import numpy as np

Parts = list[Any]


def encode(message: object) -> Parts:
    buffers: list[pickle.PickleBuffer] = []
    body = cloudpickle.dumps(message, protocol=5, buffer_callback=buffers.append)
    return [memoryview(body), *(buffer.raw() for buffer in buffers)]


def decode(parts: Parts) -> Any:
    return pickle.loads(parts[0], buffers=parts[1:])


def send(pipe: IO[bytes], parts: Parts) -> None:
    pickle.dump([part.nbytes for part in parts], pipe)
    for part in parts:
        pipe.write(part)
    pipe.flush()


def receive(pipe: Any) -> Parts:
    """Raises EOFError once the other side has gone."""
    parts = [np.empty(size, np.uint8) for size in pickle.load(pipe)]
    if any(pipe.readinto(part) != part.size for part in parts):
        raise EOFError
    return parts
