"""Paddle's inference API, for a model that is already saved."""

from __future__ import annotations

import dataclasses
import enum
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
from lodrt.fluid._plan import Request, plan_for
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


@dataclasses.dataclass
class NativeConfig(Partial):
    """The older kind of config: set `model_dir`, or else `prog_file` and `param_file`."""

    model_dir: str = ""
    prog_file: str = ""
    param_file: str = ""
    use_gpu: bool = False
    device: int = 0

    def _as_analysis_config(self) -> AnalysisConfig:
        files = (self.model_dir,) if self.model_dir else (self.prog_file, self.param_file)
        config = AnalysisConfig(*files)
        if self.use_gpu:
            config.enable_use_gpu(device_id=self.device)
        return config


class PaddleDType(enum.Enum):
    """The `dtype` of a `PaddleTensor`."""

    FLOAT32 = "float32"
    INT64 = "int64"
    INT32 = "int32"


class PaddleBuf(Partial):
    """The elements of a `PaddleTensor`: a copy of `data`."""

    def __init__(self, data: npt.ArrayLike) -> None:
        self._values = np.array(as_numbers(data, "PaddleTensor: data"))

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
    """A predictor's input or result. Its `data`, `name`, `shape` and `lod` may be assigned."""

    def __init__(
        self, data: npt.ArrayLike = (), name: str = "", lod: Sequence[Sequence[int]] = ()
    ) -> None:
        self.data = PaddleBuf(data)
        self.dtype = PaddleDType.__members__.get(self.data._values.dtype.name.upper())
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
        # One with an unknown dim in its rows has to wait for the shape of a feed.
        inputs = map(self._program.global_block().var, self._inputs)
        if not any(-1 in variable.shape[2:] for variable in inputs):
            request = Request(tuple(self.get_output_names()), frozenset(self._inputs))
            plan_for(self._program, request)
        self._scope._executor_for(config._place._device)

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


def create_paddle_predictor(config: AnalysisConfig | NativeConfig) -> PaddlePredictor:
    """Loads the model that `config` names."""
    if isinstance(config, NativeConfig):
        config = config._as_analysis_config()
    return PaddlePredictor(as_instance(config, AnalysisConfig, "create_paddle_predictor: config"))
