"""Turns a traced JAX function into an ONNX graph, one primitive at a time.

Inside the graph, every value is a float32, an int64 or a bool, which all runtimes support.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import onnx
from jax.extend import core
from onnx import helper

from playfield.errors import UsageError

OPSET, IR_VERSION = 17, 8
SAME = {
    "abs": "Abs", "add": "Add", "and": "And", "cos": "Cos", "div": "Div", "eq": "Equal",
    "erf": "Erf", "exp": "Exp", "floor": "Floor", "ge": "GreaterOrEqual", "gt": "Greater",
    "le": "LessOrEqual", "log": "Log", "logistic": "Sigmoid", "lt": "Less", "max": "Max",
    "min": "Min", "mul": "Mul", "neg": "Neg", "not": "Not", "or": "Or", "pow": "Pow",
    "round": "Round", "sign": "Sign", "sin": "Sin", "sqrt": "Sqrt", "sub": "Sub", "tanh": "Tanh",
    "copy": "Identity", "stop_gradient": "Identity",
}  # fmt: skip
CALLS = "jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint"
# These only move the elements of their first argument.
MOVES = "gather", "rev", "dynamic_slice"


class Port(NamedTuple):
    """An input or output of the model."""

    shape: tuple[int, ...]
    dtype: np.dtype


class Value(NamedTuple):
    """One that depends on the inputs. All else is worked out now, and stored as a constant."""

    name: str
    shape: tuple[int, ...]


def as_onnx(
    function: Callable[..., Sequence[Any]], inputs: Mapping[str, Port], outputs: Mapping[str, Port]
) -> onnx.ModelProto:
    with jax.disable_jit():  # which unrolls scans
        traced = jax.make_jaxpr(function)(*(np.zeros(*port) for port in inputs.values()))
    graph = _Graph()
    arguments = [
        Value(graph.cast(name, _inner(port.dtype)), port.shape) for name, port in inputs.items()
    ]
    for (name, port), result in zip(outputs.items(), graph.run(traced, arguments), strict=True):
        graph.nodes.append(
            helper.make_node("Cast", [graph.name(result)], [name], to=_code(port.dtype))
        )
    needed, nodes = set(outputs), []
    for node in reversed(graph.nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            nodes.append(node)
    ports = (
        [
            helper.make_tensor_value_info(name, _code(dtype), shape)
            for name, (shape, dtype) in side.items()
        ]
        for side in (inputs, outputs)
    )
    constants = [tensor for tensor in graph.constants if tensor.name in needed]
    return helper.make_model(
        helper.make_graph(nodes[::-1], "policy", next(ports), next(ports), constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="playfield",
    )


def _inner(dtype: Any) -> Any:
    return {"i": np.int64, "u": np.int64, "b": np.bool_}.get(np.dtype(dtype).kind, np.float32)


def _code(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _ints(values: Any) -> np.ndarray:
    return np.array(values, np.int64)


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def run(self, traced: Any, arguments: Sequence[Any]) -> list[Any]:
        jaxpr = getattr(traced, "jaxpr", traced)
        known = dict(zip(jaxpr.invars, arguments, strict=True))
        known |= zip(jaxpr.constvars, getattr(traced, "consts", ()), strict=True)

        def read(variables: Any) -> list[Any]:
            return [
                np.asarray(each.val) if isinstance(each, core.Literal) else known[each]
                for each in variables
            ]

        for step in jaxpr.eqns:
            known |= zip(step.outvars, self._apply(step, read(step.invars)), strict=True)
        return read(jaxpr.outvars)

    def name(self, value: Any) -> str:
        if isinstance(value, Value | str):
            return getattr(value, "name", value)  # type: ignore[arg-type]
        array, name = np.asarray(value), f"constant_{len(self.constants)}"
        self.constants.append(onnx.numpy_helper.from_array(array.astype(_inner(array.dtype)), name))
        return name

    def add(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        name = f"{kind}_{len(self.nodes)}"
        self.nodes.append(
            helper.make_node(kind, list(map(self.name, inputs)), [name], **attributes)
        )
        return name

    def cast(self, value: Any, dtype: Any) -> str:
        return self.add("Cast", value, to=_code(dtype))

    def reshape(self, value: Any, shape: Sequence[int]) -> str:
        return self.add("Reshape", value, _ints(shape))

    def transpose(self, value: Any, *axes: int) -> str:
        return self.add("Transpose", value, perm=list(map(int, axes)))

    def _apply(self, step: Any, inputs: list[Any]) -> Sequence[Any]:
        if step.primitive.name in CALLS:
            return self.run(step.params.get("call_jaxpr") or step.params["jaxpr"], inputs)
        if step.primitive.name == "optimization_barrier":
            return inputs
        if not any(isinstance(each, Value) for each in inputs):
            result = step.primitive.bind(*inputs, **step.params)
            return result if step.primitive.multiple_results else [result]
        shapes = [each.aval.shape for each in step.outvars]
        if 0 in shapes[0]:  # runtimes disagree on empty arrays
            return [np.zeros(shapes[0], step.outvars[0].aval.dtype)]
        if step.primitive.name in ("split", "unstack"):
            return self._pieces(step, inputs[0], shapes)
        return [Value(self._convert(step, inputs, shapes[0]), shapes[0])]

    def _pieces(self, step: Any, whole: Value, shapes: list[tuple[int, ...]]) -> list[Value]:
        axis = step.params["axis"]
        ends = np.cumsum([0, *step.params.get("sizes", [1] * len(shapes))])[:, None]
        cuts = (self.add("Slice", whole, *ends[at : at + 2], [axis]) for at in range(len(shapes)))
        return [
            Value(self.reshape(cut, shape), shape) for cut, shape in zip(cuts, shapes, strict=True)
        ]

    def _convert(self, step: Any, inputs: list[Any], shape: tuple[int, ...]) -> str:
        add, params, kind = self.add, step.params, step.primitive.name
        x, *rest = inputs
        dtype = _inner(step.outvars[0].aval.dtype)
        match kind:
            case _ if kind in SAME:
                return add(SAME[kind], *inputs)
            case "ne":
                return add("Not", add("Equal", *inputs))
            case "rsqrt":
                return add("Reciprocal", add("Sqrt", x))
            case "expm1":
                return add("Sub", add("Exp", x), 1.0)
            case "log1p":
                return add("Log", add("Add", x, 1.0))
            case "erfc":
                return add("Sub", 1.0, add("Erf", x))
            case "square" | "integer_pow":
                return add("Pow", x, dtype(params.get("y", 2)))
            case "is_finite":
                return add("Less", add("Abs", x), np.inf)
            case "clamp":
                return add("Min", add("Max", x, rest[0]), rest[1])
            case "convert_element_type":
                return self.cast(x, dtype)
            case "select_n" if len(rest) == 2:
                if dtype is np.bool_:
                    return add("Or", add("And", x, rest[1]), add("And", add("Not", x), rest[0]))
                return add("Where", x, *rest[::-1])
            case "reshape" | "squeeze" if params.get("dimensions") is None or kind == "squeeze":
                return self.reshape(x, shape)
            case "cummax" if shape[params["axis"]] == 1:
                return self.name(x)
            case "transpose":
                return self.transpose(x, *params["permutation"])
            case "broadcast_in_dim":
                sizes = dict(zip(params["broadcast_dimensions"], x.shape, strict=True))
                aligned = [sizes.get(axis, 1) for axis in range(len(shape))]
                return add("Expand", self.reshape(x, aligned), _ints(shape))
            case "concatenate":
                return add(
                    "Concat",
                    *(each for each in inputs if all(each.shape)),
                    axis=params["dimension"],
                )
            case "stack":
                axis = params["axis"]
                return add(
                    "Concat", *(add("Unsqueeze", each, [axis]) for each in inputs), axis=axis
                )
            case "slice":
                limits = params["start_indices"], params["limit_indices"], range(len(shape))
                return add("Slice", x, *map(_ints, limits), params["strides"] or [1] * len(shape))
            case "pad" if not np.array(params["padding_config"])[:, 2].any():
                return add("Pad", x, np.array(params["padding_config"])[:, :2].T.ravel(), rest[0])
            case _ if kind in MOVES and not any(isinstance(each, Value) for each in rest):
                places = np.arange(math.prod(x.shape), dtype=np.int32).reshape(x.shape)
                params = params | ({"fill_value": 0} if "fill_value" in params else {})
                return add(
                    "Gather", self.reshape(x, [-1]), step.primitive.bind(places, *rest, **params)
                )
            case "reduce_sum":
                return add(
                    "ReduceSum", x, _ints(params["axes"]), keepdims=0, noop_with_empty_axes=1
                )
            case "reduce_max" | "reduce_min":
                return add(kind.title().replace("_", ""), x, axes=params["axes"], keepdims=0)
            case "argmax":
                return add("ArgMax", x, axis=params["axes"][0], keepdims=0)
            case "dot_general":
                return self.reshape(self._product(x, rest[0], *params["dimension_numbers"]), shape)
            case "conv_general_dilated" if set(params["lhs_dilation"]) == {1}:
                return self._convolution(x, rest[0], params)
            case "reduce_window_max" | "reduce_window_sum":
                return self._pool(x, kind.endswith("max"), params)
        raise UsageError(f"the network uses JAX's {kind} in a way that cannot be exported.")

    def _product(self, left: Any, right: Any, summed: Any, batched: Any) -> str:
        matrices = []
        for side, value in enumerate((left, right)):
            free = [
                axis
                for axis in range(len(value.shape))
                if axis not in (*summed[side], *batched[side])
            ]
            groups = [batched[side], *((summed[side], free) if side else (free, summed[side]))]
            sizes = [math.prod(value.shape[axis] for axis in group) for group in groups]
            ordered = self.transpose(value, *(axis for group in groups for axis in group))
            matrices.append(self.reshape(ordered, sizes if batched[side] else sizes[1:]))
        return self.add("MatMul", *matrices)

    def _convolution(self, images: Any, kernel: Any, params: Mapping[str, Any]) -> str:
        image_axes, kernel_axes, result_axes = params["dimension_numbers"]
        result = self.add(
            "Conv",
            self.transpose(images, *image_axes),
            self.transpose(kernel, *kernel_axes),
            strides=params["window_strides"],
            pads=np.ravel(params["padding"], "F").tolist(),
            dilations=params["rhs_dilation"],
            group=params["feature_group_count"],
        )
        return self.transpose(result, *np.argsort(result_axes))

    def _pool(self, images: Value, is_max: bool, params: Mapping[str, Any]) -> str:
        """Over all axes but the first and the last, as Flax pools."""
        window, last = params["window_dimensions"][1:-1], len(images.shape) - 1
        result = self.add(
            "MaxPool" if is_max else "AveragePool",
            self.transpose(images, 0, last, *range(1, last)),
            kernel_shape=window,
            strides=params["window_strides"][1:-1],
            pads=np.ravel(params["padding"][1:-1], "F").tolist(),
            **{} if is_max else {"count_include_pad": 1},
        )
        result = result if is_max else self.add("Mul", result, float(math.prod(window)))
        return self.transpose(result, 0, *range(2, last + 1), 1)
