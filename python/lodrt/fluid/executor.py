"""The executor and its scopes, under the path by which many scripts import them."""

from lodrt.fluid._coverage import refuser
from lodrt.fluid._executor import Executor
from lodrt.fluid._scope import global_scope, scope_guard

__all__ = ["Executor", "global_scope", "scope_guard"]
__getattr__ = refuser(__name__)
