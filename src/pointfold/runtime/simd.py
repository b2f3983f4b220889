"""Sixteen-lane vectors for Numba kernels.

LLVM does not vectorize a floating-point minimum, or a search that tracks an index. Kernels therefore
use explicit vectors, which LLVM splits to fit the CPU: one register with AVX-512, two with AVX2 and
four with NEON. Arithmetic and comparisons use the usual operators, and broadcast a scalar operand.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
HAS_AVX512 = "+avx512f" in get_host_cpu_features()
Lanes = Any  # The annotation of a vector in a kernel.
_Emitter = Callable[[Any, bool, Any, Any], Any]  # (IR builder, is_float, left, right) -> IR value


class Vector(types.Type):
    """The Numba type of `LANES` values of `lane_type`."""

    def __init__(self, lane_type: Any) -> None:
        self.lane_type = lane_type
        super().__init__(name=f"{lane_type}x{LANES}")


FLOATS = Vector(types.float32)
INTS = Vector(types.int32)
MASK = Vector(types.boolean)
_IR_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_IR_INTS = ir.VectorType(ir.IntType(32), LANES)
_IR_BFLOATS = ir.VectorType(ir.IntType(16), LANES)
_IR_TYPES = {FLOATS: _IR_FLOATS, INTS: _IR_INTS, MASK: ir.VectorType(ir.IntType(1), LANES)}


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: Vector) -> None:
        super().__init__(manager, vector_type, _IR_TYPES[vector_type])


def _promote_types(*operand_types: Any) -> Vector:
    has_float = any(operand == FLOATS or isinstance(operand, types.Float) for operand in operand_types)
    return FLOATS if has_float else INTS


def _cast_to_vector(context: Any, builder: Any, value: Any, value_type: Any, vector_type: Vector) -> Any:
    """Convert `value` to `vector_type`. A scalar is broadcast to every lane."""
    if isinstance(value_type, Vector):
        return value if value_type == vector_type else builder.sitofp(value, _IR_TYPES[vector_type])
    undefined = ir.Constant(_IR_TYPES[vector_type], ir.Undefined)
    scalar = context.cast(builder, value, value_type, vector_type.lane_type)
    first_lane = builder.insert_element(undefined, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first_lane, undefined, ir.Constant(_IR_INTS, 0))


def _register_binary_operator(function: Any, emit: _Emitter, result_type: Vector | None = None) -> None:
    @type_callable(function)
    def create_typer(_: Any) -> Any:
        def infer_type(left: Any, right: Any) -> Vector | None:
            if isinstance(left, Vector) or isinstance(right, Vector):
                return result_type or _promote_types(left, right)
            return None

        return infer_type

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector_type = _promote_types(*signature.args)
        left = _cast_to_vector(context, builder, values[0], signature.args[0], vector_type)
        right = _cast_to_vector(context, builder, values[1], signature.args[1], vector_type)
        return emit(builder, vector_type == FLOATS, left, right)

    for operand_types in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(function, *operand_types)(lower)


def _create_arithmetic_emitter(instruction: str) -> _Emitter:
    def emit(builder: Any, is_float: bool, left: Any, right: Any) -> Any:
        if is_float:
            return getattr(builder, "f" + instruction)(left, right, flags=["contract"])
        return getattr(builder, instruction)(left, right)

    return emit


def _create_comparison_emitter(predicate: str) -> _Emitter:
    def emit(builder: Any, is_float: bool, left: Any, right: Any) -> Any:
        compare = builder.fcmp_ordered if is_float else builder.icmp_signed
        return compare(predicate, left, right)

    return emit


def _create_extremum_emitter(predicate: str) -> _Emitter:
    def emit(builder: Any, is_float: bool, left: Any, right: Any) -> Any:
        return builder.select(_create_comparison_emitter(predicate)(builder, is_float, left, right), left, right)

    return emit


def _create_lanewise_function(emit: _Emitter) -> Any:
    def function(left: Any, right: Any) -> Any:
        raise TypeError("a vector function can be called only from a kernel")

    _register_binary_operator(function, emit)
    return function


for _instruction in "add", "sub", "mul":
    _register_binary_operator(getattr(operator, _instruction), _create_arithmetic_emitter(_instruction))
    _register_binary_operator(getattr(operator, "i" + _instruction), _create_arithmetic_emitter(_instruction))
_register_binary_operator(operator.truediv, _create_arithmetic_emitter("div"))
for _function, _predicate in (operator.lt, "<"), (operator.gt, ">"), (operator.eq, "=="):
    _register_binary_operator(_function, _create_comparison_emitter(_predicate), MASK)

minimum = _create_lanewise_function(_create_extremum_emitter("<"))
maximum = _create_lanewise_function(_create_extremum_emitter(">"))


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """Return a vector with the scalar `value` in every lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _cast_to_vector(context, builder, values[0], value, signature.return_type)

    return _promote_types(value)(value), lower


@intrinsic
def lane_indices(_: Any) -> Any:
    """Return the integer vector 0, 1, ... 15."""
    return INTS(), lambda *_: ir.Constant(_IR_INTS, list(range(LANES)))


@intrinsic
def where(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` in the lanes where `mask` is set, and `if_false` in the others."""
    vector_type = _promote_types(if_true, if_false)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        true_lanes = _cast_to_vector(context, builder, values[1], if_true, vector_type)
        false_lanes = _cast_to_vector(context, builder, values[2], if_false, vector_type)
        return builder.select(values[0], true_lanes, false_lanes)

    return vector_type(mask, if_true, if_false), lower


def _get_pointer(context: Any, builder: Any, signature: Any, values: Any, pointee_type: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), pointee_type.as_pointer())


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """Return sixteen values from a flat `offset` into the contiguous `array`. int16 is read as bfloat16."""
    vector_type = INTS if array.dtype == types.int32 else FLOATS

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if array.dtype != types.int16:
            return builder.load(_get_pointer(context, builder, signature, values, _IR_TYPES[vector_type]), align=4)
        bfloats = builder.load(_get_pointer(context, builder, signature, values, _IR_BFLOATS), align=2)
        bits = builder.shl(builder.zext(bfloats, _IR_INTS), ir.Constant(_IR_INTS, 16))
        return builder.bitcast(bits, _IR_FLOATS)

    return vector_type(array, types.intp), lower


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write `vector` at a flat `offset` into the contiguous `array`. int16 is written as bfloat16."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        value = values[2]
        if array.dtype == types.int16:
            rounded = builder.add(builder.bitcast(value, _IR_INTS), ir.Constant(_IR_INTS, 0x8000))
            value = builder.trunc(builder.lshr(rounded, ir.Constant(_IR_INTS, 16)), _IR_BFLOATS)
        builder.store(value, _get_pointer(context, builder, signature, values, value.type), align=2)

    return types.none(array, types.intp, vector), lower


@intrinsic
def store_each(_: Any, array: Any, offset: Any, vectors: Any) -> Any:
    """Write the tuple of float `vectors` consecutively, from a flat `offset` into the contiguous `array`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _get_pointer(context, builder, signature, values, _IR_FLOATS)
        for index, vector in enumerate(cgutils.unpack_tuple(builder, values[2])):
            builder.store(vector, builder.gep(pointer, [ir.IntType(32)(index)]), align=4)

    return types.none(array, types.intp, vectors), lower


def _slice_lanes(builder: Any, vector: Any, start: int, lane_count: int) -> Any:
    indices = ir.Constant(ir.VectorType(ir.IntType(32), lane_count), list(range(start, start + lane_count)))
    return builder.shuffle_vector(vector, vector, indices)


def _create_reduction(emit: _Emitter) -> Any:
    def reduce_lanes(_: Any, vector: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = values[0]
            for half in 8, 4, 2, 1:
                low_lanes = _slice_lanes(builder, value, 0, half)
                high_lanes = _slice_lanes(builder, value, half, half)
                value = emit(builder, vector == FLOATS, low_lanes, high_lanes)
            return builder.extract_element(value, ir.IntType(32)(0))

        return vector.lane_type(vector), lower

    return intrinsic(reduce_lanes)


reduce_min = _create_reduction(_create_extremum_emitter("<"))
reduce_max = _create_reduction(_create_extremum_emitter(">"))
reduce_sum = _create_reduction(_create_arithmetic_emitter("add"))


def _call_llvm_intrinsic(builder: Any, name: str, values: Any) -> Any:
    function_type = ir.FunctionType(_IR_FLOATS, [_IR_FLOATS])
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, values)


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    """Return the square root of each lane of `vector`."""
    return FLOATS(vector), lambda context, builder, signature, values: _call_llvm_intrinsic(builder, "sqrt", values)


@intrinsic
def exp2(_: Any, exponent: Any) -> Any:
    """Return 2 ** `exponent` to float32 precision, for exponents within ±126."""
    # The Taylor series of 2 ** f, highest order first. Its error is below 1e-8 for |f| <= 1/2.
    coefficients = [1.52527338e-5, 1.54035304e-4, 1.33335581e-3, 9.61812911e-3]
    coefficients += [5.55041087e-2, 2.40226507e-1, 6.93147181e-1, 1.0]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        integer_part = _call_llvm_intrinsic(builder, "rint", values)
        fraction = builder.fsub(values[0], integer_part)
        power = ir.Constant(_IR_FLOATS, coefficients[0])
        for coefficient in coefficients[1:]:
            product = builder.fmul(power, fraction, flags=["contract"])
            power = builder.fadd(product, ir.Constant(_IR_FLOATS, coefficient), flags=["contract"])
        exponent_bits = builder.shl(builder.fptosi(integer_part, _IR_INTS), ir.Constant(_IR_INTS, 23))
        return builder.bitcast(builder.add(builder.bitcast(power, _IR_INTS), exponent_bits), _IR_FLOATS)

    return FLOATS(exponent), lower


@intrinsic(prefer_literal=True)
def exchange(_: Any, left: Any, right: Any, group_size: Any) -> Any:
    """Interleave groups of `group_size` lanes, a literal, with at most a blend and a shuffle on any CPU.

    For the groups (l0, l1, ...) of `left` and (r0, r1, ...) of `right`, return (l0, r1, ...) and (l1, r0, ...).
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        size = group_size.literal_value
        results = []
        for swap_bit in 0, size:
            indices = [(lane ^ swap_bit) + LANES * bool(lane & size) for lane in range(LANES)]
            results.append(builder.shuffle_vector(values[0], values[1], ir.Constant(_IR_INTS, indices)))
        return context.make_tuple(builder, signature.return_type, results)

    return types.UniTuple(left, 2)(left, right, group_size), lower


@intrinsic
def mask_to_bits(_: Any, mask: Any) -> Any:
    """Return `mask` as an integer, with lane 0 in the lowest bit."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(mask), lower
