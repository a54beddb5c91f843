"""Seeded cases over odd sizes, strides, paddings and channel counts."""

import numpy as np

from ldrdeploy.graph import Quantization, ops


def _geometry(sketch, largest=5):
    def pair(*choices):
        return sketch.pick(*choices), sketch.pick(*choices)

    return pair(*range(1, largest + 1)), pair(1, 1, 2, 3), pair(1, 1, 2)


def dense(sketch):
    source = sketch.tensor(sketch.between(1, 24), width=sketch.between(1, 40))
    residual = sketch.pick(True, False)
    return sketch.conv(source, sketch.between(1, 70), *_geometry(sketch, 3), residual=residual)


def deep_and_extreme(sketch):
    """Products of 255 and 127, side by side, overflow a 16-bit sum."""
    source = sketch.tensor(sketch.between(60, 130), 2, sketch.between(5, 9))
    return sketch.conv(source, sketch.pick(8, 24, 41), extreme=True)


def grouped(sketch):
    source = sketch.tensor(6)
    return sketch.conv(source, 12, *_geometry(sketch, 2), groups=sketch.pick(2, 3, 6))


def stem(sketch):
    return sketch.conv(sketch.image, sketch.between(1, 20), *_geometry(sketch))


def depthwise(sketch):
    source = sketch.tensor(sketch.between(2, 40), width=sketch.between(1, 40))
    channels, residual = source.shape.channels, sketch.pick(True, False, False)
    return sketch.conv(source, channels, *_geometry(sketch), groups=channels, residual=residual)


def inverted_residual(sketch):
    source = sketch.tensor(sketch.between(4, 20), sketch.between(5, 40), sketch.between(5, 40))
    wide, stride = sketch.between(8, 100), sketch.pick(1, 2)
    expanded = sketch.conv(source, wide)
    pads = (1, 1, 1, 1) if stride == 1 else sketch.pick((1, 1, 1, 1), (0, 0, 1, 1))
    filtered = sketch.conv(expanded, wide, (3, 3), (stride, stride), groups=wide, pads=pads)
    return sketch.conv(filtered, source.shape.channels, residual=stride == 1 and source)


def fused_stem(sketch):
    first = sketch.conv(sketch.image, 11, (3, 3), (2, 2))
    filtered = sketch.conv(first, 11, *_geometry(sketch, 3), groups=11, extreme=True)
    return sketch.pick(filtered, sketch.conv(filtered, 8))


def activated(sketch):
    source = sketch.tensor()
    groups = sketch.pick(1, source.shape.channels)
    real = sketch.conv(source, source.shape.channels, (3, 1), groups=groups, quantized=False)
    form = sketch.pick(None, sketch.form(real.shape.channels))
    return sketch.add(ops.Unary("hard_swish"), [real], form=form)


def pooled(sketch):
    real = sketch.conv(sketch.tensor(), sketch.between(1, 110), quantized=False)
    real = sketch.pick(real, sketch.add(ops.Unary("abs"), [real]))
    return sketch.add(ops.Reduce("mean", (1, 2)), [real], (real.shape.channels, 1, 1))


def joined(sketch):
    """Convolutions write straight into a concatenation, and one part is also read by itself."""
    source = sketch.tensor()
    parts = [sketch.conv(source, channels) for channels in (8, sketch.between(1, 20))]
    forms = [part.quantization for part in parts]
    form = Quantization(
        *(
            np.concatenate([getattr(form, field) for form in forms])
            for field in ("scale", "zero_point")
        )
    )
    whole = sketch.add(ops.Concat(0), parts, (len(form.scale), *source.shape[1:]), form)
    side = sketch.conv(parts[1], 5, (3, 3), pads=(1, 1, 1, 1))
    return sketch.conv(whole, 5, residual=side)


INTEGER = (
    *(dense, deep_and_extreme, grouped, stem, depthwise, inverted_residual, fused_stem),
    *(activated, pooled, joined),
)


def _any_tensor(sketch, **shape):
    return sketch.tensor(**shape, quantized=sketch.pick(True, False))


def _like(sketch, source, op, shape):
    """The result is float, or stored as the source is."""
    return sketch.add(op, [source], shape, sketch.pick(None, source.quantization))


def float_conv(sketch):
    source = sketch.pick(sketch.image, _any_tensor(sketch, channels=12), _any_tensor(sketch))
    channels = source.shape.channels
    groups = sketch.pick(1, channels, 3 if channels % 3 == 0 else 1)
    options = {"integer": False, "quantized": False, "residual": sketch.pick(True, False)}
    outputs = groups * sketch.between(1, 2 if groups > 1 else 20)
    return sketch.conv(source, outputs, *_geometry(sketch, 4), groups=groups, **options)


def pool(sketch):
    source, (kernel, strides, _) = _any_tensor(sketch), _geometry(sketch, 4)
    pads = tuple(sketch.between(0, (size - 1) // 2) for size in kernel * 2)
    kernel = tuple(min(sizes) for sizes in zip(kernel, source.shape[1:], strict=True))
    pads = tuple(min(pad, size - 1) for pad, size in zip(pads, kernel * 2, strict=True))
    pads, size = sketch.window(source, kernel, strides, pads=pads)
    op, shape = (
        ops.Pool(sketch.pick("max", "mean"), kernel, strides, pads),
        (source.shape[0], *size),
    )
    return _like(sketch, source, op, shape) if op.kind == "max" else sketch.add(op, [source], shape)


def reduction(sketch):
    source = _any_tensor(sketch)
    axes = sketch.pick((0,), (1,), (2,), (1, 2), (0, 2), (0, 1, 2))
    shape = [1 if axis in axes else size for axis, size in enumerate(source.shape)]
    source = sketch.pick(source, sketch.add(ops.Unary("abs"), [source]))
    return sketch.add(ops.Reduce(sketch.pick("mean", "sum", "max", "min"), axes), [source], shape)


def softmax(sketch):
    return sketch.add(ops.Softmax(sketch.between(0, 2)), [_any_tensor(sketch)])


def resize(sketch):
    source = _any_tensor(sketch)
    channels, height, width = source.shape
    size = sketch.pick((2 * height, 2 * width), (sketch.between(1, 12), sketch.between(1, 30)))
    coordinates = sketch.pick("half_pixel", "align_corners", "asymmetric")
    op = ops.Resize(sketch.pick("nearest", "linear"), coordinates)
    shape = (channels, *size)
    return (
        _like(sketch, source, op, shape)
        if op.mode == "nearest"
        else sketch.add(op, [source], shape)
    )


def depth_to_space(sketch):
    block, channels = sketch.between(2, 3), sketch.pick(3, 8)
    source = _any_tensor(sketch, channels=channels * block**2)
    shape = (channels, source.shape.height * block, source.shape.width * block)
    return sketch.add(ops.DepthToSpace(block), [source], shape)


def arithmetic(sketch):
    first = _any_tensor(sketch)
    shape = [sketch.pick(1, size) for size in first.shape]
    second = sketch.pick(sketch.constant(shape), sketch.tensor(*shape))
    op = ops.Binary(sketch.pick("add", "sub", "mul", "min", "max"))
    both = sketch.add(op, sketch.pick([first, second], [second, first]), first.shape)
    form = sketch.pick(None, sketch.form(first.shape.channels))
    return sketch.add(ops.Clip(-1.0, 2.0), [both], form=form)


def concatenation(sketch):
    first, axis = _any_tensor(sketch), sketch.between(0, 2)
    shape = list(first.shape)
    shape[axis] = sketch.between(1, 9)
    second = sketch.tensor(*shape, quantized=sketch.pick(True, False))
    shape[axis] += 2 * first.shape[axis]
    return sketch.add(ops.Concat(axis), [first, second, first], shape)


def crop(sketch):
    source = _any_tensor(sketch)
    steps = tuple(sketch.pick(1, 1, 2, -1) for _ in source.shape)
    starts = tuple(sketch.between(0, size - 1) for size in source.shape)
    ranges = zip(source.shape, starts, steps, strict=True)
    shape = [len(range(size)[start::step]) for size, start, step in ranges]
    return sketch.add(ops.Slice(starts, steps), [source], shape)


def pad(sketch):
    source = _any_tensor(sketch, height=sketch.between(3, 6), width=sketch.between(3, 19))
    top, left, bottom, right = pads = tuple(sketch.between(0, 2) for _ in range(4))
    channels, height, width = source.shape
    op = ops.Pad(pads, sketch.pick("constant", "edge", "reflect"), 0.5)
    return _like(sketch, source, op, (channels, top + height + bottom, left + width + right))


def transposition(sketch):
    source, order = _any_tensor(sketch), tuple(map(int, sketch.random.permutation(3)))
    return sketch.add(ops.Transpose(order), [source], [source.shape[axis] for axis in order])


def pixel_move(sketch):
    """A map cut into 2x2 patches, as MobileViT does it."""
    channels, rows, columns = sketch.between(1, 20), sketch.between(1, 4), sketch.between(1, 5)
    tensor = _any_tensor(sketch, channels=channels, height=2 * rows, width=2 * columns)
    for shape in ((channels * rows, 2, 2 * columns), (channels, rows * columns, 4)):
        tensor = sketch.add(ops.Reshape(), [tensor], shape)
        tensor = sketch.add(ops.Transpose((0, 2, 1)), [tensor], (shape[0], shape[2], shape[1]))
    return tensor


def _matrices(sketch, count, rows, columns):
    """A stack of matrices from any kind of source, and whether it is stored transposed."""
    transposed = sketch.pick(True, False)
    shape = (count, columns, rows) if transposed else (count, rows, columns)
    match sketch.pick("constant", "tensor", "layer", "depthwise", "moved", "sliced"):
        case "constant":
            return sketch.constant(shape), transposed
        case "tensor":
            return sketch.tensor(*shape, quantized=sketch.pick(True, False)), transposed
        case "moved":
            source = sketch.tensor(shape[2], shape[0], shape[1])
            return sketch.add(ops.Transpose((1, 2, 0)), [source], shape), transposed
        case "sliced":
            source = sketch.tensor(2 * count, shape[1] + 1, shape[2], quantized=False)
            return sketch.add(ops.Slice((1, 1, 0), (2, 1, 1)), [source], shape), transposed
        case kind:
            height = sketch.pick(*(n for n in (1, 2, 3, 7) if shape[2] % n == 0))
            channels = count * shape[1]
            groups = channels if kind == "depthwise" else 1
            source = sketch.tensor(max(groups, 5 * (groups == 1)), height, shape[2] // height)
            layer = sketch.conv(source, channels, groups=groups, quantized=False)
            return sketch.add(ops.Reshape(), [layer], shape), transposed


def _multiplied(sketch, left, right, swapped=False):
    """Each side is (node, transposed). If `swapped`, the result is transposed."""
    sides = [(node, flip != swapped) for node, flip in (left, right)][:: -1 if swapped else 1]
    (first, second), flips = zip(*sides, strict=True)
    rows, depth = first.shape[1:][:: -1 if flips[0] else 1]
    shape = (max(first.shape[0], second.shape[0]), rows, second.shape[1 if flips[1] else 2])
    return sketch.add(ops.MatMul(depth, flips), [first, second], shape)


def _rearranged(sketch, result):
    count, rows, columns = result.shape
    op, shape = sketch.pick(
        (ops.Clip(), result.shape),
        (ops.Reshape(), (count * rows, 1, columns)),
        (ops.Transpose((2, 0, 1)), (columns, count, rows)),
    )
    return sketch.add(op, [result], shape)


def product(sketch):
    count = sketch.pick(1, 2, 3, 17)
    rows, depth, columns = (sketch.pick(1, sketch.between(2, 21), 21) for _ in range(3))
    left = _matrices(sketch, sketch.pick(1, count), rows, depth)
    result = _multiplied(sketch, left, _matrices(sketch, count, depth, columns))
    return _rearranged(sketch, result)


def attention(sketch):
    heads, depth, width = sketch.between(1, 4), sketch.between(1, 9), sketch.between(1, 11)
    queries, keys = sketch.pick(1, 5, 16, 21, 49), sketch.pick(1, 6, 21)
    factors = _matrices(sketch, heads, queries, depth), _matrices(sketch, heads, depth, keys)
    swapped = sketch.pick(True, False)
    scores = _multiplied(sketch, *factors, swapped)
    if sketch.pick(True, False):
        shape = [sketch.pick(1, size, size) for size in scores.shape]
        bias = sketch.pick(sketch.constant(shape), sketch.tensor(*shape))
        terms = sketch.pick([scores, bias], [bias, scores])
        scores = sketch.add(ops.Binary("add"), terms, scores.shape)
    weights = sketch.add(ops.Softmax(1 if swapped else 2), [scores]), swapped
    values = _matrices(sketch, heads, keys, width)
    return _rearranged(sketch, _multiplied(sketch, weights, values, sketch.pick(True, False)))


PRODUCTS = (product, product, attention, attention)
FLOAT = (
    *(float_conv, pool, reduction, softmax, resize, depth_to_space, arithmetic, concatenation),
    *(crop, pad, transposition, pixel_move),
)
