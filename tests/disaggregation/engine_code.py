"""Imports the modules that fetch.py has kept, with stand-ins for the rest of each engine and its heavy libraries."""

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any
from unittest import mock
from zipfile import ZipFile

import pytest
from pydantic_core import core_schema

STUBBED = {"vllm", "sglang", "torch", "numpy", "zmq", "fastapi", "openai_harmony"}


class _Anything(type):
    def __getattr__(cls, name: str) -> Any:  # noqa: ANN401
        if name.startswith("_"):
            raise AttributeError(name)
        return _stand_in(name)


class _StandIn(metaclass=_Anything):
    """Serves as a base class, as a field's type that takes any value, and as a function that does nothing."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def __init_subclass__(cls, **kwargs: object) -> None:
        pass

    def __class_getitem__(cls, item: object) -> type:
        return cls

    @classmethod
    def __get_pydantic_core_schema__(cls, *args: object) -> core_schema.CoreSchema:
        return core_schema.any_schema()


def _stand_in(name: str) -> type:
    return _Anything(name, (_StandIn,), {})


# What the modules need more of than a stand-in.
HELPERS = {
    "init_logger": mock.MagicMock(),
    "random_uuid": lambda: "id",
    "has_non_text_content": lambda *_: False,
    "is_list_of": lambda value, kind, **_: isinstance(value, list) and all(isinstance(v, kind) for v in value),
    "PydanticMsgspecMixin": type("Mixin", (), {"__slots__": ()}),
    "has_valid_data": lambda data: data is not None,
    "batch_single_media_input": lambda data, *_, **__: data,
}


class _Importer:
    def __init__(self, archives: Sequence[str]) -> None:
        self._sources = {}
        for archive in archives:
            with ZipFile(archive) as files:
                self._sources |= {name[:-3].replace("/", "."): files.read(name) for name in files.namelist()}

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name.partition(".")[0] in STUBBED else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in self._sources:
            exec(compile(self._sources[module.__name__], module.__name__, "exec"), module.__dict__)
            return

        def member(name: str) -> object:
            if name.startswith("__") or f"{module.__name__}.{name}" in self._sources:
                raise AttributeError(name)
            return module.__dict__.setdefault(name, HELPERS.get(name) or _stand_in(name))

        module.__getattr__ = member


def load(name: str) -> ModuleType:
    """Returns one of the engines' own modules."""
    if not any(isinstance(finder, _Importer) for finder in sys.meta_path):
        archives = os.environ.get("INFERRAIL_ENGINE_CODE", "").split()
        if not archives:
            pytest.fail("INFERRAIL_ENGINE_CODE names no file: run `make test-disaggregation`", pytrace=False)
        sys.meta_path.insert(0, _Importer(archives))
    with mock.patch("msgspec.msgpack.Decoder"):  # SGLang builds one for its own sockets, of types that are stand-ins
        module = importlib.import_module(name)
    assert "__getattr__" not in module.__dict__, f"the release has no {name}"
    return module
