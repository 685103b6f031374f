"""Taichi's other home for `real_func`."""

from ._kernel import real_func

__all__ = ["real_func"]
