"""Keeps compiled kernels on disk between runs.

numba's own cache fails where it cannot write, and it watches only the kernel's file, so it would
run old code after a change to a function that the kernel calls. Here a file's name is a digest of
everything that went into it, so a file is either right or never looked for.
"""

import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import caching, compiler, serialize, sigutils
from numba.core.runtime.nrt import rtsys
from numba.misc.appdirs import AppDirs

_PACKAGE = Path(__file__).parents[1]
_CONSTANT = (int, float, str, tuple, np.generic, np.dtype)


class KernelCache(caching.NullCache):
    """The compiled forms of one kernel, a file for each signature and processor."""

    def __init__(self, function: FunctionType, options: object) -> None:
        self._function, self._options = function, options
        self._name = f"{function.__module__}.{function.__name__}.{sys.implementation.cache_tag}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Compiled code needs only the allocator. numba's own cache loads all that compiles too.
        rtsys.initialize(target_context)
        name = self._file_name(sig, target_context.codegen())
        for folder in _folders():
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                parts = pickle.loads((folder / name).read_bytes())
                return compiler.CompileResult._rebuild(target_context, *parts)
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        """Write to the first folder that allows it. If none does, the next run compiles again."""
        if cres.library.has_dynamic_globals:  # It holds addresses that only this process can use.
            return
        name, data = self._file_name(sig, cres.codegen), serialize.dumps(cres._reduce())
        for folder in _folders():
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                draft = folder / f"{self._name}.{self._version}.{uuid.uuid4().hex}"
                draft.write_bytes(data)
                draft.replace(folder / name)
                for file in folder.glob(f"{self._name}.*"):
                    if self._version not in file.name:
                        file.unlink(missing_ok=True)
                return

    def _file_name(self, signature: Any, codegen: Any) -> str:
        arguments = [_described(kind) for kind in sigutils.normalize_signature(signature)[0]]
        return f"{self._name}.{self._version}.{_digest(arguments, codegen.magic_tuple())}.nbc"

    @cached_property
    def _version(self) -> str:
        tools = numba.__version__, np.__version__, os.environ.get("NUMBA_BOUNDSCHECK")
        return _digest(self._options, tools, *_ingredients(self._function, set()))


def _folders() -> list[Path]:
    """The folder that the user names, or else the package's own and then the user's cache."""
    user = Path(AppDirs("firstsight", appauthor=False).user_cache_dir)
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    return [Path(chosen)] if chosen else [_PACKAGE / "__pycache__", user]


def _ingredients(function: FunctionType, seen: set[FunctionType]) -> Iterator[object]:
    """A function's code, and what it takes from outside: constants, and the functions it calls.

    The code is the one that was imported, not the file, which an upgrade may have replaced since.
    """
    seen.add(function)
    codes = list(_nested(function.__code__))
    for code in codes:
        constants = [value for value in code.co_consts if not isinstance(value, CodeType)]
        yield code.co_code, code.co_names, constants
    names = sorted({name for code in codes for name in code.co_names})
    values = [function.__globals__.get(name) for name in names]
    modules = [value for value in values if isinstance(value, ModuleType) and _is_ours(value)]
    values += [vars(module).get(name) for module in modules for name in names]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    for value in [*values, function.__defaults__]:
        value = getattr(value, "__wrapped__", value)  # Kernels and intrinsics wrap a function.
        if isinstance(value, FunctionType):
            if value not in seen and _is_ours(sys.modules[value.__module__]):
                yield from _ingredients(value, seen)
        elif isinstance(value, np.ndarray):
            yield value.tobytes()
        elif isinstance(value, _CONSTANT):
            yield value
        elif isinstance(value, type):
            yield value.__name__, getattr(value, "_fields", None)


def _described(kind: Any) -> object:
    """numba's name for a tuple's type leaves out the names of its fields."""
    members = [_described(member) for member in getattr(kind, "types", ())]
    return str(kind), getattr(kind, "fields", None) if members else None, members


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _is_ours(module: ModuleType) -> bool:
    return module.__name__.partition(".")[0] == _PACKAGE.name


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
