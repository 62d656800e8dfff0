"""Sixteen numbers as one value inside a kernel.

Rows here hold a few dozen years. On loops so short the compiler's own vectoriser spends most of
its time on set-up and remainders, and takes seconds to compile. These types state the vectors
outright; LLVM lowers them to whatever the processor has.

Lanes take `+ - * /` with each other and with scalars. Nothing checks bounds: the last axis of any
array that is loaded or stored must be a whole number of lanes, as `workspace` makes it.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen, types
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from gridcast.conventions import Array
from gridcast.kernels.compile import Function, kernel

WIDTH = 16
Lanes = Any

plain: Any = np.intp
"""Wraps a constant that is passed to a helper, which would else be compiled once per value."""

# An intrinsic's callers do not pass its first argument, which a type checker cannot know.
intrinsic: Any = numba.extending.intrinsic

_features = getattr(numba.config, "CPU_FEATURES", None)
WIDE_REGISTERS = "+avx512f" in (codegen.get_host_cpu_features() if _features is None else _features)
"""Whether the registers hold 32 sets of float32 lanes. Other processors hold about 8."""

_ALIGNMENT = 64
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)


def workspace(*shape: int, dtype: DTypeLike = np.float32) -> Array:
    """Zeros whose rows are padded to whole lanes and start on a cache line."""
    padded = (*shape[:-1], -(-shape[-1] // WIDTH) * WIDTH)
    size = math.prod(padded) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(padded)


def single(values: Array) -> Array:
    """Values in the one form that kernels are compiled for: float32, C order, writable."""
    return np.require(values, np.float32, ["C", "W", "E"])


def helper(function: Function) -> Function:
    """Compile a function that only kernels call: no Python entry and no reference counting."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(error_model="numpy", **options)(function))


class _LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


def _lanes_among(*kinds: Any) -> _LanesType | None:
    return next((kind for kind in kinds if isinstance(kind, _LanesType)), None)


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: _LanesType) -> Any:
    """Lanes as they are, or a scalar copied into every lane."""
    if kind == lanes:
        return value
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    scalar = context.cast(builder, value, kind, lanes.dtype)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(_INTEGERS, None))


def _operands(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    return [
        _spread(context, builder, value, kind, signature.return_type)
        for value, kind in zip(values, signature.args, strict=True)
    ]


def _define_arithmetic(operation: Callable[..., Any], instruction: str) -> None:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _operands(context, builder, signature, values)
        # Sums keep their written order, so a result does not depend on its lane or its batch.
        return getattr(builder, instruction)(*operands, flags=["contract"])

    type_callable(operation)(lambda context: lambda left, right: _lanes_among(left, right))
    for pair in (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType):
        lower_builtin(operation, *pair)(generate)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_arithmetic(getattr(operator, _name), _instruction)
    _define_arithmetic(getattr(operator, f"i{_name}"), _instruction)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """A pointer to the lanes at an index. Axes that the index leaves out start at 0."""
    array, index = signature.args[:2]
    if isinstance(index, types.Tuple | types.UniTuple):
        parts = list(zip(cgutils.unpack_tuple(builder, values[1]), index.types, strict=True))
    else:
        parts = [(values[1], index)]
    place = [context.cast(builder, value, kind, types.intp) for value, kind in parts]
    place += [context.get_constant(types.intp, 0)] * (array.ndim - len(place))
    data = context.make_array(array)(context, builder, values[0])
    pointer = cgutils.get_item_pointer(context, builder, array, data, place)
    return builder.bitcast(pointer, context.get_value_type(_LanesType(array.dtype)).as_pointer())


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """`load(array, index)`: the lanes that start at `array[index]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _address(context, builder, signature, values)
        return builder.load(pointer, align=4, typ=context.get_value_type(signature.return_type))

    return _LanesType(array.dtype)(array, index), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """`store(array, index, value)`: write lanes, or a scalar in every lane, from `array[index]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lanes = _spread(context, builder, values[2], value, _LanesType(array.dtype))
        builder.store(lanes, _address(context, builder, signature, values), align=4)

    return types.none(array, index, value), generate


@intrinsic
def filled(typing: Any, like: Any, value: Any) -> Any:
    """`filled(like, value)`: a scalar in every lane, in the precision of the array `like`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _spread(context, builder, values[1], value, signature.return_type)

    return _LanesType(like.dtype)(like, value), generate


@intrinsic
def counting(typing: Any, like: Any) -> Any:
    """`counting(like)`: 0, 1, ... 15, in the precision of the array `like`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return ir.Constant(vector, [float(lane) for lane in range(WIDTH)])

    return _LanesType(like.dtype)(like), generate


@intrinsic
def if_less(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where `left < right`; `otherwise` in the rest, and where one is NaN."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, yes, no = _operands(context, builder, signature, values)
        return builder.select(builder.fcmp_ordered("<", a, b), yes, no)

    lanes: Any = _lanes_among(left, right, then, otherwise)
    return lanes(left, right, then, otherwise), generate


def _fold(builder: Any, lanes: Any, join: Callable[[Any, Any], Any]) -> Any:
    for half in (8, 4, 2, 1):
        partners = ir.Constant(_INTEGERS, [lane ^ half for lane in range(WIDTH)])
        lanes = join(lanes, builder.shuffle_vector(lanes, lanes, partners))
    return builder.extract_element(lanes, ir.IntType(32)(0))


def _largest(builder: Any, lanes: Any) -> Any:
    return _fold(builder, lanes, lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic
def total(typing: Any, lanes: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _fold(builder, values[0], lambda a, b: builder.fadd(a, b, flags=["contract"]))

    return lanes.dtype(lanes), generate


@intrinsic
def largest(typing: Any, lanes: Any) -> Any:
    """The largest of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _largest(builder, values[0])

    return lanes.dtype(lanes), generate


@intrinsic
def truncated(typing: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sitofp(builder.fptosi(values[0], _INTEGERS), values[0].type)

    return lanes(lanes), generate


@intrinsic
def root(typing: Any, lanes: Any) -> Any:
    """The square root."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(values[0].type, [values[0].type])
        name = f"llvm.sqrt.v{WIDTH}f{lanes.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return lanes(lanes), generate


@intrinsic
def _float32_from_bits(typing: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(builder.fptosi(values[0], _INTEGERS), values[0].type)

    return lanes(lanes), generate


@helper
def decay(x: Lanes) -> Lanes:
    """exp(-x) for float32 lanes of x >= 0, to 3e-7. It levels off at 40, short of subnormals."""
    x = if_less(x, 40.0, x, 40.0)
    halvings = truncated(x * 1.4426950408889634 + 0.5)
    r = halvings * 0.6931471805599453 - x
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * _float32_from_bits((127 - halvings) * 8388608.0)


@intrinsic
def first_best(typing: Any, best: Any, place: Any) -> Any:
    """The whole number in `place`, in the first of the lanes that hold the largest `best`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        top = _spread(context, builder, _largest(builder, values[0]), best.dtype, best)
        hits = builder.bitcast(builder.fcmp_unordered(">=", values[0], top), ir.IntType(WIDTH))
        lane = builder.cttz(hits, cgutils.true_bit)
        return context.cast(
            builder, builder.extract_element(values[1], lane), best.dtype, types.intp
        )

    return types.intp(best, place), generate


@kernel
def known_years(target: Array, years: Array) -> int:
    """List in `years` the places where a cell's target is not missing, and count them."""
    count = 0
    for year in range(len(target)):
        if abs(target[year]) < np.inf:
            years[count] = year
            count += 1
    return count
