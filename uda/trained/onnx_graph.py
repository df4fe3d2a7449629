"""The dense network as an ONNX graph, and that graph run by torch on a GPU.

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

from uda.inference.card import FORMAT_VERSION, ModelCard
from uda.inference.dense import Network
from uda.inference.onnx_file import EXTERNAL_DATA_KEY, INPUT, OUTPUT, OnnxNetwork
from uda.modeling.precision import choose_device
from uda.trained.networks import TorchNetwork, for_prediction

OPSET, IR_VERSION = 17, 8
IN_TORCH: dict[str, Callable[..., Tensor]] = {
    "Transpose": lambda images, perm: images.permute(perm),
    "Cast": lambda images, to: images.float(),
    "Sub": operator.sub,
    "Add": operator.add,
    "Relu": F.relu,
    "Conv": lambda features, weight, bias, strides, pads: F.conv2d(features, weight, bias, strides, pads[:2]),
    "Resize": lambda features, region, scales, **_: F.interpolate(features, scale_factor=2),
    "DepthToSpace": lambda features, blocksize, mode: F.pixel_shuffle(features, blocksize),
}


def to_onnx(network: nn.Module, pixel_mean: float, pixel_scale: float, card: ModelCard) -> bytes:
    """It takes (1, H, W, 3) uint8, which `network` is to see as (pixels - mean) * scale."""
    traced, nodes, weights = fx.symbolic_trace(for_prediction(network)), [], []

    def constant(value: Any) -> str:
        weights.append(numpy_helper.from_array(np.asarray(value, np.float32), f"w{len(weights)}"))
        return weights[-1].name

    def add(kind: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(kind, inputs, [f"x{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def apply(module: nn.Module, given: str) -> str:
        match module:
            case nn.Conv2d(weight=weight, bias=Tensor() as bias):
                scaled = weight * (pixel_scale if given == centred else 1)
                stored = (constant(tensor.detach().cpu().numpy()) for tensor in (scaled, bias))
                return add("Conv", given, *stored, strides=module.stride, pads=module.padding * 2)
            case nn.ReLU():
                return add("Relu", given)
            case nn.Upsample():
                how = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
                return add("Resize", given, "", constant([1, 1, 2, 2]), **how)
            case nn.PixelShuffle():
                return add("DepthToSpace", given, blocksize=module.upscale_factor, mode="CRD")
        assert isinstance(module, nn.Identity), module
        return given

    planes = add("Cast", add("Transpose", INPUT, perm=[0, 3, 1, 2]), to=TensorProto.FLOAT)
    centred, names = add("Sub", planes, constant(pixel_mean)), {}
    first, *steps, _ = traced.graph.nodes
    names[first] = centred
    for step in steps:
        inputs = [names[argument] for argument in step.args]
        is_sum = step.target is operator.add
        names[step] = add("Add", *inputs) if is_sum else apply(traced.get_submodule(step.target), *inputs)
    nodes[-1].output[0] = OUTPUT
    pixels = helper.make_tensor_value_info(INPUT, TensorProto.UINT8, [1, "height", "width", 3])
    maps = helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, [1, 4, "half_height", "half_width"])
    graph = helper.make_graph(nodes, "dense", [pixels], [maps], weights)
    model = helper.make_model(
        graph, producer_name="uda", ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)]
    )
    spelt_otherwise = card.to_json().replace(EXTERNAL_DATA_KEY, EXTERNAL_DATA_KEY.replace("l", r"\u006c"))
    helper.set_model_props(model, {"format_version": str(FORMAT_VERSION), "card": spelt_otherwise})
    return model.SerializeToString()


def in_torch(content: bytes, device: torch.device) -> TorchNetwork:
    graph = onnx.load_from_string(content).graph
    weights = {each.name: torch.tensor(numpy_helper.to_array(each), device=device) for each in graph.initializer}
    steps = [
        (IN_TORCH[node.op_type], node, {each.name: helper.get_attribute_value(each) for each in node.attribute})
        for node in graph.node
    ]

    def run(pixels: Tensor) -> Tensor:
        values = weights | {INPUT: pixels}
        for function, node, attributes in steps:
            values[node.output[0]] = function(*map(values.get, node.input), **attributes)
        return values[OUTPUT]

    return TorchNetwork(run, device)


def on_gpu(stored: OnnxNetwork, device: str, index: int) -> Network:
    """With `auto` and a torch that finds no GPU, it stays in ONNX Runtime."""
    chosen = choose_device(device, index)
    return in_torch(stored.content, chosen) if chosen.type == "cuda" else stored
