"""Patching a module as soon as it is imported, so that the agent never imports what it does not use."""

from __future__ import annotations

import functools
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable, Mapping


class _Watcher:
    """An import finder that applies a module's patch right after the module has run."""

    def __init__(self, patches: Mapping[str, Callable[[Any], None]]) -> None:
        self._patches = patches
        self._looking: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._patches or name in self._looking:
            return None
        self._looking.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._looking.discard(name)
        if spec is None or spec.loader is None:
            return spec
        loader: Any = spec.loader
        run = loader.exec_module

        def run_and_patch(module: ModuleType) -> None:
            run(module)
            if module.__name__ == name:
                self._patches[name](module)

        loader.exec_module = run_and_patch
        return spec


def when_imported(patches: Mapping[str, Callable[[Any], None]]) -> None:
    """Apply each patch to the module of its name: now if that is already imported, and otherwise on import."""
    sys.meta_path.insert(0, _Watcher(patches))
    for name, patch in patches.items():
        if name in sys.modules:
            patch(sys.modules[name])


def around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Return a decorator that replaces `owner.name` with a wrapper, whose first argument is the original."""

    def replace(wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def patched(*arguments: Any, **keywords: Any) -> Any:
            return wrapper(original, *arguments, **keywords)

        replace_everywhere(owner, name, patched)

    return replace


def replace_everywhere(owner: Any, name: str, new: Any) -> None:
    """Set `owner.name`. An agent in our own process has already run its `from ... import name`, so that is set too."""
    original = getattr(owner, name)
    setattr(owner, name, new)
    if isinstance(owner, ModuleType):
        for module in list(sys.modules.values()):
            if type(module) is ModuleType and vars(module).get(name) is original:
                setattr(module, name, new)
