"""coremltools, imported without its progress bars and its warnings about other frameworks."""

import logging
import threading

# A level that the application has chosen for this logger is kept.
if logging.getLogger("coremltools").level == logging.NOTSET:
    logging.getLogger("coremltools").setLevel(logging.ERROR)

import coremltools
from coremltools.converters.mil import Builder as builder
from coremltools.converters.mil.frontend.milproto import load as milproto
from coremltools.converters.mil.mil import types
from coremltools.converters.mil.mil.passes import pass_pipeline

pass_pipeline.tqdm = lambda passes, **_: passes

builder_lock = threading.Lock()
"""Held while a program is built or read, because the builder keeps its state in globals."""

__all__ = ["builder", "builder_lock", "coremltools", "milproto", "types"]
