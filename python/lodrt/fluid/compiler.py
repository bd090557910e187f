"""Paddle's compiled programs. Every program is compiled here, so these only wrap one."""

from __future__ import annotations

from lodrt._arguments import as_instance
from lodrt.fluid._coverage import Partial, refuser
from lodrt.fluid._executor import ProgramWrapper
from lodrt.fluid._predictor import AnalysisConfig, NativeConfig, create_paddle_predictor
from lodrt.fluid._program import Program

__all__ = ["BuildStrategy", "CompiledProgram", "ExecutionStrategy"]
__getattr__ = refuser(__name__)


class BuildStrategy(Partial):
    """Takes any setting, and none has an effect."""


class ExecutionStrategy(Partial):
    """Takes any setting, and none has an effect."""


class CompiledProgram(ProgramWrapper):
    """`Executor.run` takes it in place of its program."""

    def __init__(
        self, program_or_graph: Program, build_strategy: BuildStrategy | None = None
    ) -> None:
        self._program = as_instance(program_or_graph, Program, "CompiledProgram: the program")

    def with_data_parallel(
        self,
        loss_name: str | None = None,
        build_strategy: BuildStrategy | None = None,
        exec_strategy: ExecutionStrategy | None = None,
        share_vars_from: CompiledProgram | None = None,
        places: object = None,
    ) -> CompiledProgram:
        """Gives the same program. The whole batch runs on the executor's one device."""
        return self

    # These two are private in Paddle, but its book teaches inference with them.

    def _with_inference_optimize(self, config: AnalysisConfig | NativeConfig) -> CompiledProgram:
        self._predictor = create_paddle_predictor(config)
        return self

    @property
    def _is_inference(self) -> bool:
        return self._predictor is not None
