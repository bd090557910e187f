"""Paddle's inference API, for a model that is already saved."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from lodrt._arguments import as_instance, as_list
from lodrt._data.arrays import Array, as_numbers
from lodrt._errors import InvalidValueError, WrongTypeError
from lodrt.fluid._coverage import Partial
from lodrt.fluid._executor import Executor
from lodrt.fluid._lod_tensor import LoDTensor, wrap
from lodrt.fluid._places import CPUPlace, CUDAPlace, Place
from lodrt.fluid._scope import Scope
from lodrt.fluid.io import _load_model


class AnalysisConfig(Partial):
    """Names a model's folder or, with `params_file`, its program and its combined parameters."""

    def __init__(self, model_dir: str, params_file: str | None = None) -> None:
        self._files = (
            (model_dir, None, None) if params_file is None else ("", model_dir, params_file)
        )
        self._place: Place = CPUPlace()

    def disable_glog_info(self) -> None:
        """Does nothing, as nothing is logged."""

    def disable_gpu(self) -> None:
        """Runs on the CPU, which is the default."""
        self._place = CPUPlace()

    def enable_use_gpu(self, memory_pool_init_size_mb: int = 0, device_id: int = 0) -> None:
        """Runs on the GPU. Its memory pool grows as it is needed."""
        self._place = CUDAPlace(device_id)


class PaddleBuf(Partial):
    """The elements of a `PaddleTensor`."""

    def __init__(self, values: Array) -> None:
        self._values = values

    def float_data(self) -> list[float]:
        """The elements as a flat list, if they are float32."""
        return self._flat("float32")

    def int32_data(self) -> list[int]:
        """The elements as a flat list, if they are int32."""
        return self._flat("int32")

    def int64_data(self) -> list[int]:
        """The elements as a flat list, if they are int64."""
        return self._flat("int64")

    def _flat(self, dtype: str) -> list[Any]:
        if self._values.dtype != dtype:
            raise WrongTypeError(f"The tensor holds {self._values.dtype}, not {dtype}.")
        return list(self._values.ravel().tolist())


class PaddleTensor(Partial):
    """A predictor's input or result. Its `name`, `shape` and `lod` (offsets) may be assigned."""

    def __init__(
        self, data: npt.ArrayLike, name: str = "", lod: Sequence[Sequence[int]] = ()
    ) -> None:
        self.data = PaddleBuf(np.array(as_numbers(data, "PaddleTensor: data")))
        self.name = name
        self.shape = list(self.data._values.shape)
        self.lod = [list(level) for level in lod]

    def as_ndarray(self) -> Array:
        """The elements in the tensor's shape."""
        try:
            return self.data._values.reshape(self.shape)
        except ValueError:
            raise InvalidValueError(
                f"A PaddleTensor has shape {self.shape}, but {self.data._values.size} elements."
            ) from None


class PaddlePredictor(Partial):
    """A loaded model, with weights of its own."""

    def __init__(self, config: AnalysisConfig) -> None:
        self._scope, self._executor = Scope(), Executor(config._place)
        self._program, self._inputs, self._outputs = _load_model(self._scope, *config._files)
        # Translating now refuses a model that cannot run, and makes the first run as fast as any.
        self._executor._prepare(self._program, self._scope, self.get_output_names(), [])

    def get_input_names(self) -> list[str]:
        """In the order in which `run` takes them."""
        return list(self._inputs)

    def get_output_names(self) -> list[str]:
        """In the order in which `run` gives them."""
        return [output.name for output in self._outputs]

    def run(self, inputs: Sequence[PaddleTensor]) -> list[PaddleTensor]:
        """The results for one tensor for each input, in order."""
        tensors = as_list(inputs, "run: inputs", "a list of PaddleTensors")
        if len(tensors) != len(self._inputs):
            raise InvalidValueError(
                f"run: the model's inputs are {self._inputs}, but it got {len(tensors)} tensors."
            )
        feed: dict[str, LoDTensor] = {}
        for name, tensor in zip(self._inputs, tensors, strict=True):
            as_instance(tensor, PaddleTensor, f'run: the input "{name}"')
            feed[name] = wrap(tensor.as_ndarray(), tensor.lod)
        results = self._executor.run(
            self._program, feed, self._outputs, scope=self._scope, return_numpy=False
        )
        return [
            PaddleTensor(result._read(), output.name, result._lod)
            for output, result in zip(self._outputs, results, strict=True)
        ]


def create_paddle_predictor(config: AnalysisConfig) -> PaddlePredictor:
    """Loads the model that `config` names."""
    return PaddlePredictor(as_instance(config, AnalysisConfig, "create_paddle_predictor: config"))
