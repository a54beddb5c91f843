"""Prints a kernel's TIR as C, with the vector extensions of GCC and clang.

TVM's own C generator cannot do this: it refuses the local buffers in which kernels keep values.

1. A vector whose length is not a power of two is padded. The padding is never loaded or stored.
2. Sums, products and left shifts of integers wrap around, since kernels also compute on lanes
   that hold leftovers.
3. A vector of conditions has all bits set in the lanes where it holds.
"""

import math
import re
import textwrap
from typing import Any, NamedTuple

import numpy as np

from ldrdeploy.core.errors import LdrdeployError

_WRAPPING = {"Add": "+", "Sub": "-", "Mul": "*", "LShift": "<<"}
_EXACT = {"Div": "/", "RShift": ">>", "BitwiseAnd": "&", "BitwiseOr": "|", "BitwiseXor": "^"}
_COMPARISONS = {"LT": "<", "LE": "<=", "GT": ">", "GE": ">=", "EQ": "==", "NE": "!="}
_EXTREMES = {"Min": "<", "Max": ">"}
_LOCAL = re.compile(r"\bv\d+\b")


class _Type(NamedTuple):
    kind: str
    """One of int, uint, float and bool."""
    bits: int
    lanes: int

    @staticmethod
    def of(node: Any) -> "_Type":
        kind, bits, lanes = re.findall(r"^([a-z]+?)(\d*)(?:x(\d+))?$", str(node.ty.dtype))[0]
        return _Type(kind, int(bits or 8), int(lanes or 1))

    @property
    def padded_lanes(self) -> int:
        return 1 << (self.lanes - 1).bit_length()

    @property
    def bytes(self) -> int:
        return self.bits // 8 * self.lanes

    @property
    def element(self) -> str:
        if self.kind == "float":
            return {32: "float", 64: "double"}[self.bits]
        return f"{'uint' if self.kind == 'uint' else 'int'}{self.bits}_t"

    @property
    def integers(self) -> "_Type":
        """The signed integers of the same size."""
        return self._replace(kind="int")


class _Statement(NamedTuple):
    text: str
    sets: str = ""
    """The local variable that it sets, if that is all that it does."""


class Printer:
    """Prints functions, and remembers the vector types that they use."""

    def __init__(self) -> None:
        self._typedefs: dict[str, str] = {}

    def typedefs(self) -> str:
        return "".join(line for _, line in sorted(self._typedefs.items()))

    def function(self, name: str, function: Any, parameters: str) -> str:
        """A static function. `parameters` is its parameter list in C."""
        self._names: dict[Any, str] = {}
        self._locals: dict[str, _Type] = {}
        self._statements: list[_Statement] = []
        self._depth = 1
        # The names end in an underscore, so that none is a keyword or the name of a local.
        names = [f"{parameter.name}_" for parameter in function.params]
        self._names.update(zip(function.params, names, strict=True))
        self._statement(function.body)

        body = "".join(f"{statement.text}\n" for statement in _live(self._statements))
        used = set(re.findall(r"\w+", body))
        declared: dict[str, list[str]] = {}
        for local, kind in self._locals.items():
            if local in used:
                declared.setdefault(self._name(kind), []).append(local)
        head = [f"static void {name}({parameters.replace(',', '_,')}_) {{"]
        head += [f"    {kind} {', '.join(variables)};" for kind, variables in declared.items()]
        head += [f"    (void){parameter};" for parameter in names if parameter not in used]
        wrapped = [textwrap.fill(line, 100, subsequent_indent=" " * 8) for line in head]
        return "\n".join([*wrapped, body + "}\n"])

    def _statement(self, node: Any) -> None:
        match type(node).__name__:
            case "SeqStmt":
                for statement in node.seq:
                    self._statement(statement)
            case "AllocBuffer":
                pass
            case "DeclBuffer":
                self._names[node.buffer] = self._names[node.data]
            case "For":
                counter = self._names[node.loop_var] = f"i{self._depth}"
                index, extent = self._name(_Type.of(node.loop_var)), self._expression(node.extent)
                self._emit(f"for ({index} {counter} = 0; {counter} < {extent}; {counter}++) {{")
                self._depth += 1
                self._statement(node.body)
                self._depth -= 1
                self._emit("}")
            case "BufferStore" if node.buffer in self._names:
                value = _as_stored(node.value)
                kind, address = _Type.of(value), self._address(node.buffer, node.indices[0])
                place = f"(uint8_t *){address}"
                self._emit(f"__builtin_memcpy({place}, &{self._variable(value)}, {kind.bytes});")
            case "BufferStore":
                value = self._expression(node.value)
                local = self._slot(node.buffer, node.indices[0], _Type.of(node.value))
                self._emit(f"{local} = {value};", local)
            case "Evaluate" if _operation(node.value) == "llvm.prefetch":
                _, address, _, locality, _ = node.value.args
                load = address.args[0]
                place = self._address(load.source, load.indices[0])
                self._emit(f"__builtin_prefetch((const uint8_t *){place}, 0, {locality.value});")
            case other:
                raise LdrdeployError(f"The TIR statement {other} cannot be printed as C.")

    def _expression(self, node: Any) -> str:
        kind, operation = _Type.of(node), _operation(node)
        match operation:
            case "Var":
                return self._names[node]
            case "IntImm" | "FloatImm":
                return _literal(node.value, kind)
            case "TensorLoad" if node.source in self._names:
                return self._load(node, kind)
            case "TensorLoad":
                return self._slot(node.source, node.indices[0], kind)
            case "tirx.reinterpret":
                return self._reinterpret(node.args[0], kind)
            case "Cast":
                return self._cast(node.value, kind)
            case "Broadcast":
                sign = "-" if kind.kind == "bool" else ""
                return self._vector([sign + self._expression(node.value)], kind)
            case "Shuffle":
                return self._shuffle(node, kind)
            case "Select":
                values = map(self._expression, (node.true_value, node.false_value))
                return self._select(self._condition(node.condition, kind), *values, kind=kind)
            case "tirx.call_pure_extern":
                arguments = ", ".join(map(self._expression, node.args[1:]))
                return f"{node.args[0].value}({arguments})"
            case _ if operation in _COMPARISONS:
                return self._condition(node, kind)
            case _ if operation in _EXTREMES:
                first, second = self._variable(node.a), self._variable(node.b)
                condition = f"({first} {_EXTREMES[operation]} {second})"
                return self._select(condition, first, second, kind=kind)
            case _ if operation in _WRAPPING | _EXACT:
                return self._arithmetic(node, operation, kind)
        raise LdrdeployError(f"The TIR operation {operation} cannot be printed as C.")

    def _arithmetic(self, node: Any, operation: str, kind: _Type) -> str:
        symbol = (_WRAPPING | _EXACT)[operation]
        first, second = self._expression(node.a), self._expression(node.b)
        if operation in _WRAPPING and kind.kind != "float":
            # C would widen a short scalar to a signed int, which can overflow.
            bits = kind.bits if kind.lanes > 1 else max(kind.bits, 32)
            unsigned = self._name(_Type("uint", bits, kind.lanes))
            first, second = f"({unsigned}){first}", f"({unsigned}){second}"
        return f"({self._name(kind)})({first} {symbol} {second})"

    def _condition(self, node: Any, chosen: _Type) -> str:
        """A condition, with lanes as wide as those of the values that it chooses between."""
        if symbol := _COMPARISONS.get(_operation(node)):
            text = f"({self._expression(node.a)} {symbol} {self._expression(node.b)})"
        else:
            text = self._expression(node)
        return text if _Type.of(node).lanes == 1 else self._convert(text, chosen.integers)

    def _select(self, condition: str, *values: str, kind: _Type) -> str:
        if kind.lanes == 1:
            return f"({condition} ? {values[0]} : {values[1]})"
        bits = self._name(kind.integers)
        mask = self._temporary(kind.integers, f"({bits}){condition}")
        then, otherwise = (f"({bits}){value}" for value in values)
        return f"({self._name(kind)})(({mask} & {then}) | (~{mask} & {otherwise}))"

    def _cast(self, value: Any, kind: _Type) -> str:
        text, source = self._expression(value), _Type.of(value)
        if source.kind == "bool":
            text = f"({text} & 1)"
        if kind.lanes == 1:
            return f"({self._name(kind)}){text}"
        if {source.bits, kind.bits} == {8, 32}:
            # GCC converts one lane at a time, unless each step only doubles or halves the width.
            text = self._convert(text, _Type("int", 16, kind.lanes))
        return self._convert(text, kind)

    def _convert(self, vector: str, kind: _Type) -> str:
        return f"__builtin_convertvector({vector}, {self._name(kind)})"

    def _reinterpret(self, value: Any, kind: _Type) -> str:
        if _operation(value) == "TensorLoad" and value.source in self._names:
            return self._load(value, kind)
        source = _Type.of(value)
        if all(one.lanes > 1 or one.kind != "float" for one in (source, kind)):
            return f"({self._name(kind)})({self._name(source)}){self._expression(value)}"
        return self._copy(f"&{self._variable(value)}", kind)

    def _load(self, load: Any, kind: _Type) -> str:
        return self._copy(f"(const uint8_t *){self._address(load.source, load.indices[0])}", kind)

    def _copy(self, address: str, kind: _Type) -> str:
        is_padded = kind.lanes < kind.padded_lanes
        local = self._temporary(kind, self._vector(["0"], kind) if is_padded else "")
        self._emit(f"__builtin_memcpy(&{local}, {address}, {kind.bytes});", local)
        return local

    def _address(self, buffer: Any, index: Any) -> str:
        """What follows a cast to a pointer to bytes. An index is a run of bytes, or one byte."""
        start = index.base if _operation(index) == "Ramp" else index
        return f"{self._names[buffer]} + ({self._expression(start.a)} + {start.b.value})"

    def _shuffle(self, node: Any, kind: _Type) -> str:
        lanes = [
            (self._variable(vector), _Type.of(vector), lane)
            for vector in node.vectors
            for lane in range(_Type.of(vector).lanes)
        ]
        picks = [lanes[index.value] for index in node.indices]
        sources = {local: source for local, source, _ in picks}
        widths = {source.padded_lanes for source in sources.values()}
        if kind.lanes == 1 or len(sources) > 2 or len(widths) > 1 or widths == {1}:
            texts = [f"{local}[{at}]" if source.lanes > 1 else local for local, source, at in picks]
            return self._vector(texts, kind)
        pair, (width,) = [*sources, *sources][:2], widths
        places = [pair.index(local) * width + at for local, _, at in picks]
        places += [-1] * (kind.padded_lanes - kind.lanes)
        return f"VECTOR_SHUFFLE({self._name(kind)}, {', '.join(map(str, pair + places))})"

    def _vector(self, lanes: list[str], kind: _Type) -> str:
        """The last of `lanes` also fills all the lanes after it."""
        if kind.lanes == 1:
            return lanes[0]
        padding = [lanes[-1]] * (kind.padded_lanes - len(lanes))
        return f"(__extension__({self._name(kind)}){{{', '.join(lanes + padding)}}})"

    def _variable(self, node: Any) -> str:
        text = self._expression(node)
        return text if _LOCAL.fullmatch(text) else self._temporary(_Type.of(node), text)

    def _temporary(self, kind: _Type, value: str = "") -> str:
        local = f"v{len(self._locals)}"
        self._locals[local] = kind
        if value:
            self._emit(f"{local} = {value};", local)
        return local

    def _slot(self, buffer: Any, index: Any, kind: _Type) -> str:
        key = buffer, index.value
        if key not in self._names:
            self._names[key] = self._temporary(kind)
        return self._names[key]

    def _name(self, kind: _Type) -> str:
        if kind.lanes == 1:
            return kind.element
        name = f"{kind.element[0]}{kind.bits}x{kind.padded_lanes}"
        name = name.replace("d64", "f64")
        size = kind.bits // 8 * kind.padded_lanes
        self._typedefs[name] = (
            f"typedef {kind.element} {name} __attribute__((vector_size({size})));\n"
        )
        return name

    def _emit(self, text: str, sets: str = "") -> None:
        self._statements.append(_Statement("    " * self._depth + text, sets))


def _operation(node: Any) -> str:
    """The class of a node or, for a call, the name of what it calls."""
    if type(node).__name__ != "Call":
        return type(node).__name__
    if not node.op.name.startswith("tirx.call_llvm"):
        return str(node.op.name)
    import tvm

    return str(tvm.target.codegen.llvm_get_intrinsic_name(node.args[0].value))


def _as_stored(node: Any) -> Any:
    """The value that a store views as bytes."""
    return node.args[0] if _operation(node) == "tirx.reinterpret" else node


def _literal(number: float, kind: _Type) -> str:
    if kind.kind != "float":
        return f"({kind.element}){number}" if number < 0 or kind.kind == "uint" else str(number)
    suffix = "f" if kind.bits == 32 else ""
    if math.isinf(number):
        return f"({'-' if number < 0 else ''}__builtin_inf{suffix}())"
    return f"({float(np.float32(number)) if suffix else number!r}{suffix})"


def _live(statements: list[_Statement]) -> list[_Statement]:
    """Without the statements whose results are never used, of which compilers would warn."""
    needed: set[str] = set()
    while True:
        before = len(needed)
        for statement in reversed(statements):
            if not statement.sets or statement.sets in needed:
                needed.update(_LOCAL.findall(statement.text))
        if len(needed) == before:
            return [one for one in statements if not one.sets or one.sets in needed]
