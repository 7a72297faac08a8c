"""Translates between cuTile's descriptions of parameters and those of `tegula._core.Dispatcher`."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .. import _core
from .._errors import ArgumentError
from ._private import annotations, cext, compilation, ct


class ArrayAnnotation(NamedTuple):
    index_bits: int = 32
    static_shape_dims: Sequence[int] = ()
    static_stride_dims: Sequence[int] = ()


class Leaf(NamedTuple):
    constant: bool
    scalar_bits: int
    array: ArrayAnnotation


class Tuple(NamedTuple):
    items: Sequence[object]
    repeats: bool


def _annotation(node: Any) -> Leaf | Tuple:
    if isinstance(node, annotations.HomogeneousTupleNode):
        return Tuple([_annotation(node.each)], repeats=True)
    if isinstance(node, annotations.HeterogeneousTupleNode):
        return Tuple([_annotation(item) for item in node.items], repeats=False)
    given, array = node.list.element if node.list else node.array, ArrayAnnotation()
    if given is not None:
        array = ArrayAnnotation(given.index_dtype.bitwidth, given.static_shape_dims, given.static_stride_dims)
    return Leaf(node.constant, node.scalar.dtype.bitwidth if node.scalar else 32, array)


def dispatcher(kernel: Any, target: _core.Target) -> _core.Dispatcher:
    if not isinstance(kernel, ct.kernel):
        raise ArgumentError(f"{kernel!r} is no cuTile kernel: decorate it with ct.kernel")
    return _core.Dispatcher([_annotation(node) for node in kernel._annotated_function.parameter_annotations], target)


def _dtype(name: str) -> Any:
    return getattr(ct, "bool_" if name == "bool" else name)


def _array(facts: dict[str, Any]) -> Any:
    extents, strides = ([dim[side] for dim in facts["dims"]] for side in (0, 1))
    return compilation.ArrayConstraint(
        _dtype(facts["dtype"]),
        len(extents),
        index_dtype=_dtype(f"int{facts['index_bits']}"),
        shape_constant=[value for value, _ in extents],
        shape_divisible_by=[divisor for _, divisor in extents],
        stride_constant=[value for value, _ in strides],
        stride_divisible_by=[divisor for _, divisor in strides],
        stride_lower_bound_incl=0,
        base_addr_divisible_by=facts["alignment"],
        may_alias_internally=facts["overlaps_itself"],
        alias_groups=[f"group{number}" for number in facts["alias_groups"]],
    )


def _constraint(part: tuple[str, Any], rest: Iterator[tuple[str, Any]]) -> Any:
    """Takes the children of a tuple or dataclass from `rest`."""
    match part:
        case "scalar", dtype:
            return compilation.ScalarConstraint(_dtype(dtype))
        case "array", facts:
            return _array(facts)
        case "list", facts:
            return compilation.ListConstraint(_array(facts), alias_groups=(), elements_may_alias=True)
        case "tuple", length:
            return compilation.TupleConstraint([_constraint(next(rest), rest) for _ in range(length)])
        case "dataclass", fields:
            if not hasattr(compilation, "DataclassConstraint"):
                raise ArgumentError(f"cuTile Python {ct.__version__} takes no dataclass as an argument")
            _, cls = next(rest)
            return compilation.DataclassConstraint(cls, [_constraint(next(rest), rest) for _ in range(fields)])
    native = cext.foreign_dtype_object_to_native(part[1])
    return compilation.ConstantConstraint(part[1] if native is None else native)


def signature(parts: Sequence[tuple[str, Any]], symbol: str | None) -> Any:
    """cuTile's signature for arguments that the dispatcher has described, parents before their children."""
    rest, conventions = iter(parts), compilation.CallingConvention
    # Each convention lays out parameters as the earlier ones do, and takes more kinds.
    newest = getattr(conventions, "cutile_python_v3", conventions.cutile_python_v2)
    return compilation.KernelSignature([_constraint(part, rest) for part in rest], newest(), symbol)
