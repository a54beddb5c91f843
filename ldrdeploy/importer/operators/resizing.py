"""Resize, and Upsample as opset 9 calls it."""

from functools import partial
from typing import Any

import numpy as np

from ldrdeploy.core.errors import ModelError
from ldrdeploy.graph import ops, reference, sampling
from ldrdeploy.importer.limits import check_tensor
from ldrdeploy.importer.operators.call import Call, Translation
from ldrdeploy.importer.operators.dense import contract
from ldrdeploy.importer.operators.layout import sliced
from ldrdeploy.importer.views import View, lengths


def _resize(call: Call) -> View:
    view, shape = call.data, _new_shape(call)
    check_tensor(shape)
    if call.attribute("coordinate_transformation_mode") == "pytorch_half_pixel":
        # This mode fills a length of 1 from the first position, and not from the middle.
        view = sliced(view, {axis: slice(1) for axis, length in enumerate(shape) if length == 1})
    axes = [axis for axis in range(view.ndim) if shape[axis] != view.shape[axis]]
    if not axes:
        return view
    resize = _method(call)
    if resize.mode == "nearest":
        for axis in axes:
            indices = sampling.nearest_indices(resize, view.shape[axis], shape[axis])
            view = view.moved(partial(np.take, indices=indices, axis=axis))
        return view
    if len(axes) > 2:
        raise ModelError("it interpolates along more than two axes.")
    length = view.shape[axes[0]]
    if len(axes) == 1 and view.node.shape == (length, 1, 1):
        # Stretching a feature vector is a dense layer, which can merge with the next.
        matrix = reference.resample(resize, np.eye(length)[None], 2, shape[axes[0]])[0]
        return contract(view, axes[0], matrix)
    layout = view.spatial_layout(axes)
    node = view.draft.add(resize, [view.as_node(layout)], lengths(shape, layout))
    return view.like(node, layout, shape)


def _new_shape(call: Call) -> list[int]:
    shape = np.array(call.data.shape)
    axes = call.attribute("axes", list(range(len(shape))))
    if (sizes := call.constant(3)) is not None:
        shape[axes] = sizes
        return shape.tolist()
    exact = shape[axes] * np.array(call.setting("scales", 1 if call.opset < 11 else 2))
    if not np.allclose(exact, exact.round(), rtol=1e-6):
        raise ModelError("its scale does not give a whole size. Export it with a size instead.")
    shape[axes] = exact.round()
    return shape.tolist()


def _method(call: Call) -> ops.Resize:
    mode = call.attribute("mode", "nearest")
    if mode not in ("nearest", "linear") or call.attribute("antialias"):
        raise ModelError("only nearest and linear resizing, without antialiasing, can be compiled.")
    if call.attribute("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise ModelError("it keeps the aspect ratio. Export it with the exact size instead.")
    if call.opset < 11:
        return ops.Resize(mode, "asymmetric")
    rounding: Any = (
        call.attribute("nearest_mode", "round_prefer_floor") if mode == "nearest" else "floor"
    )
    match coordinates := call.attribute("coordinate_transformation_mode", "half_pixel"):
        case "half_pixel" | "pytorch_half_pixel" | "half_pixel_symmetric":
            return ops.Resize(mode, "half_pixel", rounding)
        case "align_corners" | "asymmetric":
            return ops.Resize(mode, coordinates, rounding)
        case "tf_half_pixel_for_nn" if (mode, rounding) == ("nearest", "floor"):
            return ops.Resize(mode, "half_pixel", "round_prefer_ceil")
    raise ModelError(f"its coordinate mode {coordinates!r} cannot be compiled.")


OPERATORS: dict[str, Translation] = {"Resize": _resize, "Upsample": _resize}
