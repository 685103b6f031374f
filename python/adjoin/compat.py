"""Makes `import taichi` and `import quadrants` give Adjoin.

Each of the two is a module of its own, with Adjoin's names and the few that differ. Their
submodules are Adjoin's own module objects, under second names. Only `taichi.examples` is the
installed Taichi's, found without running any of that package.
"""

import importlib.abc
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

import adjoin

from . import _missing
from ._config import INTERFACE_VERSION

__all__ = ["install"]


def _descending_sym_eig(A: Any, dt: Any = None, *, min_gap: Any = None) -> Any:
    """`sym_eig` in Taichi's order, which descends for a 2x2. A kernel inlines it."""
    values, V = adjoin.sym_eig(A, dt, min_gap=min_gap)
    if adjoin.static(values.n == 2):
        values = adjoin.Vector([values[1], values[0]])
        V = adjoin.Matrix([[V[0, 1], -V[0, 0]], [V[1, 1], -V[1, 0]]])
    return values, V


# The versions are those whose programs Adjoin runs.
_DIFFERENCES: dict[str, dict[str, Any]] = {
    "taichi": {"__version__": INTERFACE_VERSION, "sym_eig": adjoin.func(_descending_sym_eig)},
    "quadrants": {"__version__": (1, 3, 3), "__version_str__": "1.3.3"},
}

# Submodules there, and the names of missing features here.
_INNER = {"types": ["quant"], "lang.simt": list(_missing.features("simt"))}


def _from_adjoin(name: str) -> Any:
    # With Adjoin's mark, kernels would take the alias for Adjoin, and miss its differences.
    if name == "__adjoin_builtin__":
        raise AttributeError(name)
    return getattr(adjoin, name)


def _alias(name: str) -> ModuleType:
    alias = ModuleType(name, adjoin.__doc__)
    vars(alias).update({key: value for key, value in vars(adjoin).items() if key[0] != "_"})
    vars(alias).update(_DIFFERENCES[name], __getattr__=_from_adjoin, __dir__=lambda: dir(adjoin))
    vars(alias).update(__path__=[], __file__=adjoin.__file__)
    alias.__spec__ = ModuleSpec(name, None, is_package=True)
    return alias


def _examples() -> ModuleSpec:
    taichi = PathFinder.find_spec("taichi")
    if not taichi or not taichi.submodule_search_locations:
        raise ModuleNotFoundError(
            "taichi.examples comes with Taichi itself: pip install taichi", name="taichi.examples"
        )
    spec = ModuleSpec("taichi.examples", None, is_package=True)
    folders = taichi.submodule_search_locations
    spec.submodule_search_locations = [os.path.join(folder, "examples") for folder in folders]
    return spec


class _Submodules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        top, *parts = name.split(".")
        if name == "taichi.examples":
            return _examples()
        if top not in _DIFFERENCES or not parts or parts[0] == "examples":
            return None
        module: Any = adjoin
        for part in parts:
            module = getattr(module, part, None)
        if not isinstance(module, ModuleType):
            raise ModuleNotFoundError(f"Adjoin has no counterpart of {name}", name=name)
        return ModuleSpec(name, self, loader_state=module)

    def exec_module(self, module: ModuleType) -> None:
        """Takes the place of the blank module, so that importing changes nothing in Adjoin's."""
        assert module.__spec__
        name, ours = module.__name__, module.__spec__.loader_state
        sys.modules[name] = ours
        # Python looks no further below a module that is not a package.
        for part in _missing.parts(name.partition(".")[2]):
            sys.modules[f"{name}.{part}"] = ours
        for part in _INNER.get(name.partition(".")[2], ()):
            sys.modules[f"{name}.{part}"] = getattr(ours, part)


_finder = _Submodules()
_aliases = {name: _alias(name) for name in _DIFFERENCES}


def install() -> None:
    """From now on, importing `taichi` or `quadrants`, or a submodule, gives Adjoin."""
    for name, alias in _aliases.items():
        if sys.modules.get(name, alias) is not alias:
            raise adjoin.AdjoinRuntimeError(
                f"the real {name} is already imported: call adjoin.compat.install() before "
                f"anything imports {name}"
            )
    sys.modules.update(_aliases)
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
