"""The dense network as an ONNX graph in 8 bits, and that graph run by torch.

Every scale is a power of two, so floats compute exactly what integers do, and all devices find the same nuclei.
Torch's own exporter would add a dependency, and write the paths of source files into the model.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, fx, nn
from torch.nn import functional as F

from uda.imaging.network import INPUT, OUTPUT
from uda.layers.unet import Activation
from uda.modeling.dense import PIXEL_MEAN, PIXEL_SCALE
from uda.segment.card import CHECKSUM, FORMAT_VERSION, ModelCard
from uda.segment.onnx_file import BLANK_CHECKSUM, EXTERNAL_DATA_KEY, with_checksum
from uda.trained.networks import TorchNetwork, for_prediction

OPSET, IR_VERSION = 17, 8
LARGEST_WEIGHT = 64  # beyond it, sums overflow on CPUs that have AVX2 but not VNNI


def _dequantize(values: Tensor, scale: Tensor, zero: Tensor | None = None, axis: int = 0) -> Tensor:
    return (values.float() - (0 if zero is None or zero.ndim else zero)) * scale.view(-1, *[1] * (values.ndim - 1))


IN_TORCH: dict[str, Callable[..., Tensor]] = {
    "Transpose": lambda images, perm: images.permute(perm),
    "QuantizeLinear": lambda values, scale, zero: (values / scale).round_().add_(zero).clamp_(0, 255).byte(),
    "DequantizeLinear": _dequantize,
    "Add": operator.add,
    "Conv": lambda features, weight, bias, strides, pads: F.conv2d(features, weight, bias, strides, pads[:2]),
    "Resize": lambda features, region, scales, **_: F.interpolate(features, scale_factor=2),
    "DepthToSpace": lambda features, blocksize, mode: F.pixel_shuffle(features, blocksize),
}


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return isinstance(module, Activation) or super().is_leaf_module(module, name)


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self.grids: dict[str, tuple[float, int]] = {}  # the scale and zero point of each tensor of bytes

    def constant(self, value: Any, dtype: type = np.float32) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(value, dtype), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def add(self, kind: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(kind, inputs, [f"x{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def in_bytes(self, floats: str, scale: float, zero: int) -> str:
        name = self.add("QuantizeLinear", floats, self.constant(scale), self.constant(zero, np.uint8))
        self.grids[name] = scale, zero
        return name

    def in_floats(self, name: str) -> str:
        scale, zero = self.grids[name]
        return self.add("DequantizeLinear", name, self.constant(scale), self.constant(zero, np.uint8))

    def conv(self, conv: nn.Conv2d, given: str, rounded: bool) -> str:
        assert conv.bias is not None
        weight, bias = conv.weight.detach().numpy(), conv.bias.detach().numpy()
        if self.nodes[0].output[0] == given:
            weight = np.pad(weight, ((0, 0), (0, 4 - weight.shape[1]), (0, 0), (0, 0)))
        if rounded:
            scale = np.exp2(np.ceil(np.log2(np.abs(weight).max((1, 2, 3)).clip(1e-5) / LARGEST_WEIGHT)))
            parts = ((weight, scale, np.int8), (bias, scale * self.grids[given][0], np.int32))
            stored = [
                self.add(
                    "DequantizeLinear",
                    self.constant(np.rint(values.T / steps).T, dtype),
                    self.constant(steps),
                    self.constant(0 * steps, dtype),
                    axis=0,
                )
                for values, steps, dtype in parts
            ]
        else:
            stored = [self.constant(weight), self.constant(bias)]
        return self.add("Conv", self.in_floats(given), *stored, strides=conv.stride, pads=conv.padding * 2)

    def apply(self, module: nn.Module, given: str, in_head: bool) -> str:
        match module:
            case nn.Conv2d():
                return self.conv(module, given, rounded=not in_head)
            case Activation():  # the lowest byte is 0, which is all that a ReLU does
                steps = module.peak.clamp(min=1e-3).item() / (127 if module.signed else 255)
                return self.in_bytes(given, 2.0 ** round(np.log2(steps)), 128 * module.signed)
            case nn.Upsample():
                how = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
                enlarged = self.add("Resize", self.in_floats(given), "", self.constant([1, 1, 2, 2]), **how)
                return self.in_bytes(enlarged, *self.grids[given])
            case nn.PixelShuffle():
                return self.add("DepthToSpace", given, blocksize=module.upscale_factor, mode="CRD")
        assert isinstance(module, nn.Identity), module
        return given


def in_eight_bits(network: nn.Module) -> onnx.ModelProto:
    """From (B, H, W, 4) bytes, of which a network of RGB ignores the fourth, to the maps. Its head stays in floats."""
    network, graph = for_prediction(network), _Graph()
    first, *steps, _ = _Tracer().trace(network).nodes
    names = {first: graph.add("Transpose", INPUT, perm=[0, 3, 1, 2])}
    graph.grids[names[first]] = PIXEL_SCALE, PIXEL_MEAN
    for step in steps:
        inputs = [names[argument] for argument in step.args]
        if step.target is operator.add:
            names[step] = graph.add("Add", *map(graph.in_floats, inputs))
        else:
            names[step] = graph.apply(network.get_submodule(step.target), inputs[0], step.target.startswith("head"))
    graph.nodes[-1].output[0] = OUTPUT
    pixels = helper.make_tensor_value_info(INPUT, TensorProto.UINT8, ["batch", "height", "width", 4])
    maps = helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, ["batch", "maps", "rows", "columns"])
    return helper.make_model(
        helper.make_graph(graph.nodes, "dense", [pixels], [maps], graph.weights),
        producer_name="uda",
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )


def to_onnx(network: nn.Module, card: ModelCard) -> bytes:
    model = in_eight_bits(network)
    spelt_otherwise = card.to_json().replace(EXTERNAL_DATA_KEY, EXTERNAL_DATA_KEY.replace("l", r"\u006c"))
    header = {"format_version": str(FORMAT_VERSION), "card": spelt_otherwise, CHECKSUM: BLANK_CHECKSUM}
    helper.set_model_props(model, header)
    return with_checksum(model.SerializeToString())


def in_torch(content: bytes, device: torch.device) -> TorchNetwork:
    graph = onnx.load_from_string(content).graph
    weights = {each.name: torch.tensor(numpy_helper.to_array(each), device=device) for each in graph.initializer}
    last_reader = {name: node.output[0] for node in graph.node for name in node.input}
    steps = [
        (
            IN_TORCH[node.op_type],
            node,
            {each.name: helper.get_attribute_value(each) for each in node.attribute},
            [name for name in node.input if name and last_reader[name] == node.output[0]],
        )
        for node in graph.node
    ]

    def run(pixels: Tensor) -> Tensor:
        values = weights | {INPUT: F.pad(pixels, (0, 1))}
        for function, node, attributes, spent in steps:
            values[node.output[0]] = function(*map(values.get, node.input), **attributes)
            for name in spent:
                del values[name]
        return values[OUTPUT]

    return TorchNetwork(run, device)
