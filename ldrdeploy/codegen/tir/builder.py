"""Collects the statements of one TIR function with a plain C signature."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from ldrdeploy.codegen.tir import tirx
from ldrdeploy.codegen.tir.index import Index, Pointer
from ldrdeploy.codegen.tir.value import Value, concatenate, literal, type_name

_UNBOUNDED = 2**31 - 1
_SLOTS = 16


def looped(total: int, size: int, regular: tuple[int, int]) -> range:
    """The starts of the whole pieces of `total` that lie within the range `regular`."""
    start = min(-(-regular[0] // size), -(-total // size)) * size
    return range(start, max(start, min(regular[1], total) // size * size), size)


class Builder:
    def __init__(self, index_type: str) -> None:
        self.index_type = index_type
        self.memory_version = 0
        """Increases whenever memory may have changed, so that earlier loads are not reused."""
        self._parameters: list[Any] = []
        self._blocks: list[list[Any]] = [[]]
        self._free_slots: dict[str, list[tuple[Any, list[Any]]]] = {}
        self._known: dict[Hashable, Value] = {}

    def pointer_parameter(self, name: str, writable: bool = False) -> Pointer:
        data = tirx.Var(name, tirx.PointerType(tirx.PrimType("uint8"), "global"))
        buffer = tirx.decl_buffer(_UNBOUNDED, "uint8", name, data, data_alignment=1, layout=None)
        self._parameters.append(data)
        self.emit(tirx.DeclBuffer(buffer, data=data))
        return Pointer(self, buffer, writable)

    def integer_parameter(self, name: str) -> Index:
        """A C `int32_t`."""
        self._parameters.append(tirx.Var(name, "int32"))
        return Index.of(Value(self, self._parameters[-1], "int32", 1))

    def vector(self, indices: Sequence[Index]) -> Value:
        """The indices as int32 lanes."""
        return concatenate([index.value(self).cast("int32") for index in indices])

    def function(self) -> Any:
        function = tirx.PrimFunc(self._parameters, tirx.stmt_seq(*self._blocks[0]))
        return function.with_attr("tirx.noalias", True)

    def emit(self, statement: Any) -> None:
        self._blocks[-1].append(statement)

    def once(self, key: Hashable, make: Callable[[], Any], dtype: str, lanes: int) -> Value:
        """Bind the expression that `make` returns, unless `key` is already bound in scope."""
        known = self._known.get(key)
        if known is None:
            known = self._known[key] = self._bind(make(), dtype, lanes)
        return known

    def inline(self, key: Hashable, make: Callable[[], Any], dtype: str, lanes: int) -> Value:
        """Like `once`, but with no binding. It is for expressions that cost no instruction."""
        known = self._known.get(key)
        if known is None:
            known = self._known[key] = Value(self, make(), dtype, lanes)
        return known

    def constant(self, number: float, dtype: str, lanes: int = 1) -> Value:
        def make() -> Any:
            scalar = literal(number, dtype)
            return scalar if lanes == 1 else tirx.Broadcast(scalar, lanes)

        return self.inline(("constant", number, dtype, lanes), make, dtype, lanes)

    def intrinsic(self, name: str, dtype: str, lanes: int, *arguments: Value) -> Value:
        """Call the LLVM intrinsic `llvm.<name>`."""
        operands = [argument.expression for argument in arguments]
        return self.once(
            (name, dtype, *arguments),
            lambda: tirx.call_llvm_pure_intrin(type_name(dtype, lanes), f"llvm.{name}", *operands),
            dtype,
            lanes,
        )

    def loop(self, start: Index | int, stop: Index | int, stride: int = 1) -> Iterator[Index]:
        """`range` at run time: the body of a Python `for` over this is traced once."""
        start = Index.of(start)
        count = (Index.of(stop) - start + (stride - 1)) // stride
        if not count.terms and count.constant <= 1:
            yield from [start][: max(count.constant, 0)]
            return
        extent = count.value(self).expression
        counter = tirx.Var("i", self.index_type)
        self._blocks.append([])
        outside = len(self._known)
        self.memory_version += 1
        bounds = (0, count.bounds[1] - 1)
        yield start + Index.of(Value(self, counter, self.index_type, 1, bounds)) * stride
        while len(self._known) > outside:
            self._known.popitem()
        body = tirx.stmt_seq(*self._blocks.pop())
        self.emit(tirx.For(counter, literal(0, self.index_type), extent, tirx.ForKind.SERIAL, body))

    def spans(
        self, total: int, size: int, regular: tuple[int, int] | None = None
    ) -> Iterator[tuple[Index, int]]:
        """Cut `total` into (start, length) pieces.

        Whole ones within `regular` share a run-time loop.
        """
        loop = looped(total, size, regular or (0, total))
        for start in range(0, loop.start, size):
            yield Index(start), min(size, total - start)
        for index in self.loop(loop.start, loop.stop, size):
            yield index, size
        for start in range(loop.stop, total, size):
            yield Index(start), min(size, total - start)

    def fold(
        self,
        count: int,
        state: Sequence[Value],
        body: Callable[[Index, list[Value]], Sequence[Value]],
    ) -> list[Value]:
        """Pass `state` through `body`, `count` times, in registers."""
        if count <= 1:
            return list(body(Index(), list(state)) if count else state)
        registers = [Register(value) for value in state]
        for index in self.loop(0, count):
            changed = body(index, [register.get() for register in registers])
            for register, value in zip(registers, changed, strict=True):
                register.set(value)
        return [register.get() for register in registers]

    def slot(self, dtype: str, lanes: int) -> tuple[Any, list[Any]]:
        """The buffer and index of a new local variable, which LLVM turns into a register."""
        kind = type_name(dtype, lanes)
        if not self._free_slots.get(kind):
            slots = tirx.decl_buffer(_SLOTS, kind, "local", scope="local", layout=None)
            self._blocks[0].insert(0, tirx.AllocBuffer(slots))
            self._free_slots[kind] = [(slots, [literal(n, "int32")]) for n in range(_SLOTS)]
        return self._free_slots[kind].pop()

    def _bind(self, expression: Any, dtype: str, lanes: int) -> Value:
        """Store the expression in a local variable.

        TIR's `Bind` takes exponential time to simplify.
        """
        buffer, index = self.slot(dtype, lanes)
        self.emit(tirx.BufferStore(buffer, expression, index))
        return Value(self, tirx.BufferLoad(buffer, index), dtype, lanes)


class Register:
    """A variable that keeps its value from one iteration of a loop to the next."""

    def __init__(self, first: Value) -> None:
        self._first = first
        self._buffer, self._index = first.builder.slot(first.dtype, first.lanes)
        self.set(first)

    def get(self) -> Value:
        first = self._first
        return first.builder.once(
            object(), lambda: tirx.BufferLoad(self._buffer, self._index), first.dtype, first.lanes
        )

    def set(self, value: Value) -> None:
        value.builder.emit(tirx.BufferStore(self._buffer, value.expression, self._index))
