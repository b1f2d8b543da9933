"""What can be seen of an agent from here: its code and the values that the code reaches.

This catches an edited prompt, helper or setting before an old run is continued. It cannot see files or
remote services, which is why a run is only ever continued on request.
"""

import re
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import partial
from hashlib import blake2b
from itertools import islice
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

_MOST_PARTS = 2_000
_MOST_ITEMS = 100
_SCALARS = (str, bytes, int, float, Enum, PurePath, re.Pattern, type(None))
_SECRET_NAME = re.compile(r"(?i)(?:key|token|secret|password|authorization)[\W\d_]*$")


def fingerprint(agent: object) -> dict[str, str]:
    """A digest of each part of the agent, by its path. Secrets are left out: a new key is no new agent."""
    return {
        path: blake2b(_describe(value).encode(errors="replace"), digest_size=8).hexdigest()
        for path, value in _parts(agent)
        if not is_secret(path, value)
    }


def changes(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """The parts that differ. One that came or went shows as a change of what holds it."""
    return [path for path, digest in before.items() if after.get(path, digest) != digest]


def secrets_of(agent: object) -> list[str]:
    """The texts that the agent holds under names such as `api_key`."""
    return [value for path, value in _parts(agent) if is_secret(path, value)]


def is_secret(path: str, value: object) -> bool:
    """Whether a value is named like a credential. Short ones, such as "none", are ordinary words too."""
    return isinstance(value, str) and len(value) >= 8 and bool(_SECRET_NAME.search(path))


def _parts(agent: object) -> Iterator[tuple[str, Any]]:
    """Nearest first, so that a large index behind the agent cannot crowd out its settings."""
    waiting: deque[tuple[str, Any]] = deque([("agent", agent)])
    opened: dict[int, object] = {}
    for _ in range(_MOST_PARTS):
        if not waiting:
            return
        path, value = waiting.popleft()
        yield path, value
        if not isinstance(value, _SCALARS) and id(value) not in opened:
            opened[id(value)] = value
            # Proxies and lazy objects can raise anything when looked at.
            with suppress(Exception):
                waiting.extend((f"{path}.{name}", part) for name, part in _held(value))


def _held(value: Any) -> Iterator[tuple[object, Any]]:
    if isinstance(value, dict):
        # Keys can be questions or tokens, so only those that look like names go into a path.
        for place, (key, item) in enumerate(islice(value.items(), _MOST_ITEMS)):
            yield key if isinstance(key, str) and re.fullmatch(r"[A-Za-z_-]{1,30}", key) else place, item
    elif isinstance(value, list | tuple):
        yield from enumerate(value[:_MOST_ITEMS])
    elif isinstance(value, partial):
        yield from {**value.keywords, "func": value.func, "args": value.args}.items()
    elif isinstance(value, MethodType):
        yield from {"self": value.__self__, value.__name__: value.__func__}.items()
    elif isinstance(value, FunctionType):
        yield from _reached(value)
    elif isinstance(value, type):
        if not _is_library(value.__module__):
            yield from ((k, v) for k, v in vars(value).items() if k == "__call__" or not k.startswith("__"))
            yield "bases", value.__bases__
    elif not isinstance(value, ModuleType):
        # A library's private attributes are pools, locks and ids, which differ in every process.
        hidden = "_" if _is_library(type(value).__module__) else "__"
        yield from ((k, v) for k, v in vars(value).items() if k == "__wrapped__" or not k.startswith(hidden))
        yield "class", type(value)


def _reached(function: FunctionType) -> Iterator[tuple[object, Any]]:
    """The closure, defaults and globals of a function, and what it names in the user's own modules."""
    code = function.__code__
    reached = {"defaults": function.__defaults__, **(function.__kwdefaults__ or {})}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable is not assigned yet.
            reached[name] = cell.cell_contents
    if not _is_library(function.__globals__.get("__name__", "")):
        names = [name for inner in _codes(code) for name in inner.co_names]
        reached |= {name: function.__globals__[name] for name in names if name in function.__globals__}
        for alias, module in list(reached.items()):
            if isinstance(module, ModuleType) and not _is_library(module.__name__):
                reached |= {f"{alias}.{name}": vars(module)[name] for name in names if name in vars(module)}
    yield from reached.items()


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _describe(value: Any) -> str:
    """The value without what it holds, and without addresses, line numbers or a set's order."""
    if isinstance(value, FunctionType):
        return _describe(value.__code__)
    if isinstance(value, CodeType):
        return repr((value.co_code, value.co_names, [_describe(item) for item in value.co_consts]))
    if isinstance(value, _SCALARS):
        return hex(value) if type(value) is int else repr(value)
    if isinstance(value, set | frozenset):
        return repr(sorted(map(_describe, value)))
    if isinstance(value, dict | list | tuple):
        return repr((len(value), [v for v in islice(value, _MOST_ITEMS) if isinstance(v, str | float | int)]))
    return value.__qualname__ if isinstance(value, type) else type(value).__qualname__


def _is_library(module: str) -> bool:
    package = module.partition(".")[0]
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    installed = "-packages" in file and module != "__main__"
    return installed or package in sys.stdlib_module_names or package == "evalkit"
