"""Process-wide settings that shorten a command. The Python interface applies none of them."""

import atexit
import gc
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import LazyLoader
from types import ModuleType

GC_THRESHOLD = 500_000  # net allocations of containers; the imports alone make about half as many

# SciPy runs `from numpy import *`, which loads these, and through the first also pytest.
DEFERRED_MODULES = frozenset(
    f"numpy.{name}" for name in ("testing", "f2py", "polynomial", "random")
)

# By importing module, the imports to make lazy. None of them changes how scalars are evaluated.
LAZY_IMPORTS = {
    "sympy": {
        f"sympy.{name}"
        for name in ("solvers", "geometry", "plotting", "interactive", "discrete", "algebras")
    },
    "sympy.tensor.tensor": {"sympy.combinatorics", "sympy.combinatorics.tensor_can"},
}


class _LazyImportsLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__lazy_modules__"] = LAZY_IMPORTS[module.__name__]
        super().exec_module(module)


class _DeferringFinder:
    """Applies `DEFERRED_MODULES` and `LAZY_IMPORTS`. Each module still loads on first use."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in DEFERRED_MODULES and name not in LAZY_IMPORTS:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or not isinstance(loader := spec.loader, SourceFileLoader):
            return None
        is_deferred = name in DEFERRED_MODULES
        spec.loader = LazyLoader(loader) if is_deferred else _LazyImportsLoader(name, loader.path)
        return spec


def configure_process() -> None:
    """Defer unused imports, and reduce garbage collection."""
    sys.meta_path.insert(0, _DeferringFinder())
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)  # the interpreter then exits without collecting the modules
