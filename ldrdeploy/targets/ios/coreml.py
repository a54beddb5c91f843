"""coremltools, imported without its progress bars and its warnings about other frameworks."""

import logging
import threading

logging.getLogger("coremltools").setLevel(logging.ERROR)

import coremltools  # noqa: E402
from coremltools.converters.mil import Builder as builder  # noqa: E402
from coremltools.converters.mil.frontend.milproto import load as milproto  # noqa: E402
from coremltools.converters.mil.mil import types  # noqa: E402
from coremltools.converters.mil.mil.passes import pass_pipeline  # noqa: E402

pass_pipeline.tqdm = lambda passes, **_: passes

builder_lock = threading.Lock()
"""Held while a program is built or read: the builder keeps its state in globals."""

__all__ = ["builder", "builder_lock", "coremltools", "milproto", "types"]
