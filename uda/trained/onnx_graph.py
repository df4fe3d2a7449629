"""The dense network as an ONNX graph in 8 bits, and that graph run by torch.

Every scale is a power of two, so floats compute exactly what integers do, and all devices find the same nuclei.
Torch's own exporter would add a dependency, and write the paths of source files into the model.
"""

import operator
from collections.abc import Callable, Sequence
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
from uda.segment.card import CHECKSUM, FORMAT_VERSION
from uda.segment.onnx_file import BLANK_CHECKSUM, EXTERNAL_DATA_KEY, with_checksum
from uda.trained.networks import TorchNetwork, for_prediction

OPSET, IR_VERSION = 17, 8
CHANNELS_FIRST, CHANNELS_LAST = [0, 3, 1, 2], [0, 2, 3, 1]
PACKED = 4  # pixels of a row that the first layer takes as one, since the 8-bit kernels are slow on few channels
LARGEST_WEIGHT = 64  # beyond it, sums overflow on CPUs that have AVX2 but not VNNI


def _dequantize(values: Tensor, scale: Tensor, zero: Tensor | None = None, axis: int = 0) -> Tensor:
    return (values.float() - (0 if zero is None or zero.ndim else zero)) * scale.view(-1, *[1] * (values.ndim - 1))


def _reshape(values: Tensor, shape: Tensor) -> Tensor:
    return values.reshape([side or values.shape[axis] for axis, side in enumerate(shape.tolist())])


IN_TORCH: dict[str, Callable[..., Tensor]] = {
    "Transpose": lambda images, perm: images.permute(perm),
    "QuantizeLinear": lambda values, scale, zero: (values / scale).round_().add_(zero).clamp_(0, 255).byte(),
    "DequantizeLinear": _dequantize,
    "Add": operator.add,
    "Mul": operator.mul,
    "MatMul": operator.matmul,
    "Shape": lambda values: torch.tensor(values.shape),
    "Reshape": _reshape,
    "Pad": lambda rows, pads, value: F.pad(rows, pads.tolist()[2::3], value=value.item()),
    "Slice": lambda values, start, stop: values[start:stop],
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": lambda features, weight, bias, strides, pads: F.conv2d(features, weight, bias, strides, pads[:2]),
    "Resize": lambda features, region, scales, **_: F.interpolate(features, scale_factor=2),  # in format 2
    "DepthToSpace": lambda features, blocksize, mode: F.pixel_shuffle(features, blocksize),  # likewise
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

    def rearranged(self, given: str, change: Callable[[str], str]) -> str:
        """Of bytes, with their channels last. That is how ONNX Runtime holds them, so it drops both transposes."""
        name = self.add("Transpose", change(self.add("Transpose", given, perm=CHANNELS_LAST)), perm=CHANNELS_FIRST)
        self.grids[name] = self.grids[given]
        return name

    def reshaped(self, given: str, *shape: int) -> str:
        """A 0 keeps that side."""
        return self.add("Reshape", given, self.constant(shape, np.int64))

    def stretched(self, given: str, like: str, factors: Sequence[int]) -> str:
        """Reshaped to multiples of another's sides."""
        return self.add("Reshape", given, self.add("Mul", self.add("Shape", like), self.constant(factors, np.int64)))

    def conv(self, conv: nn.Conv2d, given: str) -> str:
        weight, bias = _arrays(conv)
        scale = np.exp2(np.ceil(np.log2(np.abs(weight).max((1, 2, 3)).clip(1e-5) / LARGEST_WEIGHT)))
        stored = [
            self.add(
                "DequantizeLinear",
                self.constant(np.rint(values.T / steps).T, dtype),
                self.constant(steps),
                self.constant(0 * steps, dtype),
                axis=0,
            )
            for values, steps, dtype in ((weight, scale, np.int8), (bias, scale * self.grids[given][0], np.int32))
        ]
        return self.add("Conv", self.in_floats(given), *stored, strides=conv.stride, pads=conv.padding * 2)

    def activated(self, activation: Activation, given: str) -> str:
        """The lowest byte is 0, which is all that a ReLU does."""
        steps = activation.peak.clamp(min=1e-3).item() / (127 if activation.signed else 255)
        return self.in_bytes(given, 2.0 ** round(np.log2(steps)), 128 * activation.signed)

    def stem(self, conv: nn.Conv2d, activation: Activation) -> str:
        pads = self.constant([0, 0, conv.in_channels, 0, 0, (PACKED - 1) * conv.in_channels], np.int64)
        rows = self.add("Pad", self.reshaped(INPUT, 0, 0, -1), pads, self.constant(PIXEL_MEAN, np.uint8))
        pixels = self.add("Transpose", self.reshaped(rows, 0, 0, -1, PACKED * conv.in_channels), perm=CHANNELS_FIRST)
        self.grids[pixels] = PIXEL_SCALE, PIXEL_MEAN
        pairs = self.activated(activation, self.conv(_packed(conv), pixels))
        return self.rearranged(pairs, lambda name: self.reshaped(name, 0, 0, -1, conv.out_channels))

    def doubled(self, given: str) -> str:
        """By copying, which is several times as fast as Resize."""
        wide = self.stretched(self.add("Concat", given, given, axis=3), given, (1, 1, 2, 1))
        return self.stretched(self.add("Concat", wide, wide, axis=2), given, (1, 2, 2, 1))

    def head(self, conv: nn.Conv2d, given: str) -> str:
        """A 1×1 convolution, in floats."""
        weight, bias = _arrays(conv)
        maps = self.add("MatMul", self.constant(weight[..., 0, 0]), self.reshaped(self.in_floats(given), 0, 0, -1))
        return self.stretched(self.add("Add", maps, self.constant(bias[:, None])), given, (1, 0, 1, 1))

    def shuffled(self, maps: str) -> str:
        """A pixel shuffle by 2. Moving one axis at a time is several times as fast as DepthToSpace."""
        batch, _, rows, columns = (
            self.add("Slice", self.add("Shape", maps), *(self.constant([at], np.int64) for at in (axis, axis + 1)))
            for axis in range(4)
        )
        rest, two = (self.constant([side], np.int64) for side in (-1, 2))
        high, wide = (self.add("Mul", side, two) for side in (rows, columns))

        def shaped(given: str, *sides: str) -> str:
            return self.add("Reshape", given, self.add("Concat", *sides, axis=0))

        across = self.add("Transpose", shaped(maps, rest, two, self.add("Mul", rows, columns)), perm=[0, 2, 1])
        down = self.add("Transpose", shaped(across, rest, two, rows, wide), perm=[0, 2, 1, 3])
        return shaped(down, batch, rest, high, wide)

    def apply(self, module: nn.Module, given: str, in_head: bool) -> str:
        match module:
            case nn.Conv2d():
                return self.head(module, given) if in_head else self.conv(module, given)
            case Activation():
                return self.activated(module, given)
            case nn.Upsample():
                return self.rearranged(given, self.doubled)
            case nn.PixelShuffle():
                return self.shuffled(given)
        assert isinstance(module, nn.Identity), module
        return given


def _arrays(conv: nn.Conv2d) -> tuple[np.ndarray, np.ndarray]:
    assert conv.bias is not None
    return conv.weight.detach().numpy(), conv.bias.detach().numpy()


@torch.no_grad()
def _packed(conv: nn.Conv2d) -> nn.Conv2d:
    """The same 4×4 convolution of stride 2, from PACKED pixels as one to two neighbouring outputs as one.

    Rows come padded by one pixel, so that the six which a pair reads lie in two packs and not in three.
    """
    assert conv.bias is not None
    packed = nn.Conv2d(PACKED * conv.in_channels, 2 * conv.out_channels, (4, 2), (2, 1), (1, 0), device="meta")
    wide = torch.cat([F.pad(conv.weight, (before, PACKED - before)) for before in (0, 2)])
    packed.weight = nn.Parameter(wide.unflatten(3, (2, PACKED)).permute(0, 4, 1, 2, 3).flatten(1, 2))
    packed.bias = nn.Parameter(conv.bias.repeat(2))
    return packed


def in_eight_bits(network: nn.Module) -> onnx.ModelProto:
    """From (B, H, W, C) bytes to the maps. The network begins with a `conv_block`, and ends with its `head`."""
    network, graph = for_prediction(network).cpu(), _Graph()
    _, first, _, activated, *steps, _ = _Tracer().trace(network).nodes
    conv, activation = (network.get_submodule(each.target) for each in (first, activated))
    assert isinstance(conv, nn.Conv2d) and isinstance(activation, Activation)
    names = {activated: graph.stem(conv, activation)}
    for step in steps:
        inputs = [names[argument] for argument in step.args]
        if step.target is operator.add:
            names[step] = graph.add("Add", *map(graph.in_floats, inputs))
        else:
            names[step] = graph.apply(network.get_submodule(step.target), inputs[0], step.target.startswith("head"))
    graph.nodes[-1].output[0] = OUTPUT
    pixels = helper.make_tensor_value_info(INPUT, TensorProto.UINT8, ["batch", "height", "width", conv.in_channels])
    maps = helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, ["batch", "maps", "rows", "columns"])
    return helper.make_model(
        helper.make_graph(graph.nodes, "dense", [pixels], [maps], graph.weights),
        producer_name="uda",
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )


def to_onnx(network: nn.Module, card: str, key: str = "card") -> bytes:
    """With the JSON of its card."""
    model = in_eight_bits(network)
    spelt_otherwise = card.replace(EXTERNAL_DATA_KEY, EXTERNAL_DATA_KEY.replace("l", r"\u006c"))
    header = {"format_version": str(FORMAT_VERSION), key: spelt_otherwise, CHECKSUM: BLANK_CHECKSUM}
    helper.set_model_props(model, header)
    return with_checksum(model.SerializeToString())


def in_torch(content: bytes, device: torch.device) -> TorchNetwork:
    graph = onnx.load_from_string(content).graph
    weights = {  # shapes stay on the host
        each.name: torch.tensor(
            numpy_helper.to_array(each), device=None if each.data_type == TensorProto.INT64 else device
        )
        for each in graph.initializer
    }
    last_reader = {name: node.output[0] for node in graph.node for name in node.input}
    steps = [
        (
            IN_TORCH[node.op_type],
            node,
            {each.name: helper.get_attribute_value(each) for each in node.attribute},
            {name for name in node.input if name and last_reader[name] == node.output[0]},
        )
        for node in graph.node
    ]

    channels = graph.input[0].type.tensor_type.shape.dim[3].dim_value

    def run(pixels: Tensor) -> Tensor:
        values = weights | {INPUT: F.pad(pixels, (0, channels - pixels.shape[3]))}
        for function, node, attributes, spent in steps:
            values[node.output[0]] = function(*map(values.get, node.input), **attributes)
            for name in spent:
                del values[name]
        return values[OUTPUT]

    return TorchNetwork(run, device)
