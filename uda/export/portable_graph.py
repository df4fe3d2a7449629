"""A dense model's graph wrapped for other programs: plain RGB of any size in, maps of that size out."""

import onnx
from onnx import TensorProto, helper

from uda.imaging.light import WHITE_QUANTILE
from uda.imaging.network import INPUT, OUTPUT
from uda.segment.decoding import OFFSET_UNIT, STRIDE
from uda.segment.dense import GRID

IMAGE, MAPS = "image", "nuclei"
# Each channel is divided by its white, which is taken after a blur so that noise does not raise it.
BALANCED = f"""
    smooth = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(stored)
    rows = Constant<value_ints = [0, 0, -1]>()
    values = Reshape(smooth, rows)
    count = Shape<start = 2>(values)
    every = Constant<value_int = {round(1 / (1 - WHITE_QUANTILE))}>()
    most = Div(count, every)
    one = Constant<value_int = 1>()
    rank = Add(most, one)
    palest, indices = TopK(values, rank)
    white = ReduceMin<axes = [2]>(palest)
    last = Constant<value_ints = [3]>()
    whites = Unsqueeze(white, last)
    dimmest = Constant<value_float = 1.0>()
    lamp = Max(whites, dimmest)
    light = Div(stored, lamp)
    full = Constant<value_float = 255.0>()
    bright = Mul(light, full)
    shown = Min(bright, full)
"""
AS_STORED = "shown = Identity(stored)"
BEFORE = """
before (uint8[batch, y, x, 3] {image}) => (uint8[batch, height, width, channels] {pixels}) {{
    floats = Cast<to = 1>({image})
    stored = Transpose<perm = [0, 3, 1, 2]>(floats)
    {balancing}
    shape = Shape(stored)
    grid = Constant<value_ints = [1, 1, {grid}, {grid}]>()
    less = Neg(shape)
    short = Mod(less, grid)
    spare = Constant<value_ints = [0, {spare}, 0, 0]>()
    after = Add(short, spare)
    none = Constant<value_ints = [0, 0, 0, 0]>()
    pads = Concat<axis = 0>(none, after)
    padded = Pad<mode = "edge">(shown, pads)
    rounded = Round(padded)
    bytes = Cast<to = 2>(rounded)
    {pixels} = Transpose<perm = [0, 2, 3, 1]>(bytes)
}}
"""
AFTER = f"""
after (float[batch, 4, rows, columns] {OUTPUT}, uint8[batch, y, x, 3] {IMAGE}) => (float[batch, 4, y, x] {MAPS}) {{
    factors = Constant<value_floats = [1.0, 1.0, {STRIDE}.0, {STRIDE}.0]>()
    enlarged = Resize<mode = "linear">({OUTPUT}, , factors)
    corner = Constant<value_ints = [0, 0]>()
    sides = Shape<start = 1, end = 3>({IMAGE})
    axes = Constant<value_ints = [2, 3]>()
    cut = Slice(enlarged, corner, sides, axes)
    logits, offsets = Split<axis = 1>(cut)
    odds = Sigmoid(logits)
    unit = Constant<value_float = {STRIDE * OFFSET_UNIT}>()
    distances = Mul(offsets, unit)
    {MAPS} = Concat<axis = 1>(odds, distances)
}}
"""


def portable(content: bytes, is_balanced: bool) -> onnx.ModelProto:
    """From a `model.onnx`. It loses uda's card, which would describe another graph."""
    model = onnx.load_from_string(content)
    spare = model.graph.input[0].type.tensor_type.shape.dim[3].dim_value - 3  # format 2 has a fourth channel
    balancing = BALANCED if is_balanced else AS_STORED
    before = onnx.parser.parse_graph(
        BEFORE.format(image=IMAGE, pixels=INPUT, balancing=balancing, grid=GRID, spare=spare)
    )
    after = onnx.parser.parse_graph(AFTER)
    image = helper.make_tensor_value_info(IMAGE, TensorProto.UINT8, ["batch", "y", "x", 3])
    nodes = [*before.node, *model.graph.node, *after.node]
    graph = helper.make_graph(nodes, "nuclei", [image], after.output, model.graph.initializer)
    return helper.make_model(graph, producer_name="uda", ir_version=model.ir_version, opset_imports=model.opset_import)
