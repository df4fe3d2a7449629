"""Small CZI, ND2, LIF and OME-Zarr files, laid out as the formats describe them."""

import struct
import zlib

import numpy as np
import pytest


def write_czi(path, blocks, **metadata):
    czi = pytest.importorskip("pylibCZIrw.czi")
    with czi.create_czi(str(path)) as file:
        for block in blocks:
            file.write(**block | {"data": np.ascontiguousarray(np.atleast_3d(block["data"]))})
        file.write_metadata(**metadata)
    return path


def as_pyramid_block(path, corner, side, step):
    """Zeiss's writer makes no pyramid. A reduced block is one that covers more than it stores."""
    content = path.read_bytes()
    for axis, start in zip((b"X", b"Y"), corner, strict=True):
        stored, covering = (struct.pack("<4sii", axis, start, size) for size in (side, side * step))
        assert stored in content
        content = content.replace(stored, covering)
    path.write_bytes(content)


def write_zarr(path, levels, axes, unit=None, scale=None, version="0.4", name=None, labels=(), **options):
    zarr = pytest.importorskip("zarr")
    group = zarr.open_group(path, mode="w", zarr_format=2 if version == "0.4" else 3)
    for level, pixels in enumerate(levels):
        group.create_array(str(level), data=pixels, **options)
    kinds = {"c": {"type": "channel"}, "t": {"type": "time"}}
    space = {"type": "space"} | ({"unit": unit} if unit else {})
    scaling = [{"type": "scale", "scale": scale or [1.0] * len(axes)}]
    image = {
        "name": name,
        "axes": [{"name": axis} | kinds.get(axis, space) for axis in axes],
        "datasets": [{"path": str(level), "coordinateTransformations": scaling} for level in range(len(levels))],
    }
    stated = {"multiscales": [image], "omero": {"channels": [{"label": label} for label in labels]}}
    group.attrs.update(stated if version == "0.4" else {"ome": {"version": version} | stated})
    return path


def lif_series(name, pixels, axes, microns=None, tags=None, dyes=(), bits=None, attachment=""):
    """`axes` are in the order of storage. Rows may be padded, if `pixels` is a view of a wider array."""
    strides = dict(zip(axes, pixels.strides, strict=True))
    sizes, numbers = dict(zip(axes, pixels.shape, strict=True)), {"X": 1, "Y": 2, "Z": 3, "T": 4, "L": 5, "M": 10}
    dimensions = "".join(
        f'<DimensionDescription DimID="{numbers[axis]}" NumberOfElements="{sizes[axis]}" Origin="0" BitInc="0" '
        f'Length="{(sizes[axis] - 1) * (microns or {}).get(axis, 1e6) * 1e-6}" BytesInc="{strides[axis]}" '
        f'Unit="{"m" if axis in (microns or {}) else ""}"/>'
        for axis in axes[::-1].replace("C", "")
    )
    channels = "".join(
        f'<ChannelDescription DataType="0" ChannelTag="{tags[index] if tags else 0}" BitInc="0" Unit="" Min="0" '
        f'Max="1" Resolution="{bits or 8 * pixels.itemsize}" NameOfMeasuredQuantity="" LUTName="Gray" '
        f'IsLUTInverted="0" BytesInc="{index * strides.get("C", 0)}"><ChannelProperty><Key>DyeName</Key>'
        f"<Value>{dyes[index] if dyes else ''}</Value></ChannelProperty></ChannelDescription>"
        for index in range(sizes.get("C", 1))
    )
    description = f"<Channels>{channels}</Channels><Dimensions>{dimensions}</Dimensions>"
    data = f"<Data><Image><ImageDescription>{description}</ImageDescription>{attachment}</Image></Data>"
    return name, data, (pixels if pixels.flags.c_contiguous else pixels.base).tobytes()


def write_lif(path, *series):
    pytest.importorskip("liffile")
    elements, blocks = "", b""
    for index, (name, data, content) in enumerate(series):
        key = f"MemBlock_{index}"
        elements += f'<Element Name="{name}">{data}<Memory Size="{len(content)}" MemoryBlockID="{key}"/></Element>'
        blocks += struct.pack("<IIBQBI", 0x70, 14 + 2 * len(key), 0x2A, len(content), 0x2A, len(key))
        blocks += key.encode("utf-16-le") + content
    xml = f'<Element Name="project"><Children>{elements}</Children></Element>'
    xml = f'<LMSDataContainerHeader Version="2">{xml}</LMSDataContainerHeader>'
    path.write_bytes(struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le") + blocks)
    return path


def _variant(name, value):
    """Nikon's typed tree."""
    label = (name + "\0").encode("utf-16-le")
    if isinstance(value, dict):
        items = b"".join(_variant(*item) for item in value.items())
        kind = 11
        body = struct.pack("<IQ", len(value), len(label) + 14 + len(items)) + items + bytes(8 * len(value))
    elif isinstance(value, str):
        kind, body = 8, (value + "\0").encode("utf-16-le")
    else:
        kind, code = {bool: (1, "<?"), int: (2, "<i"), float: (6, "<d")}[type(value)]
        body = struct.pack(code, value)
    return bytes([kind, len(name) + 1]) + label + body


def _nd2_chunk(name, content):
    return struct.pack("<IIQ", 0x0ABECEDA, len(name), len(content)) + name + content


def write_nd2(path, pixels, names, microns=None, compressed=False):
    """`pixels` is (positions, z, y, x, components). A colour camera's one channel has three: blue, green, red."""
    pytest.importorskip("nd2")
    positions, depth, height, width, components = pixels.shape
    bits = 8 * pixels.itemsize
    attributes = {"uiWidth": width, "uiHeight": height, "uiWidthBytes": pixels[0, 0, 0].nbytes, "uiComp": components}
    attributes |= {"uiBpcInMemory": bits, "uiBpcSignificant": min(bits, 12), "uiSequenceCount": positions * depth}
    attributes |= {"eCompression": 0 if compressed else 2}
    plane = {"uiCompCount": components // len(names), "pFluorescentProbe": {"m_sName": ""}}
    planes = {f"a{index}": plane | {"sDescription": name} for index, name in enumerate(names)}
    picture = {"bCalibrated": bool(microns), "dCalibration": microns or 1.0}
    picture["sPicturePlanes"] = {"uiCount": len(names), "sPlaneNew": planes}
    points = {f"i{index:010}": {"dPosName": f"well {index}"} for index in range(positions)}
    stack = {"eType": 4, "uLoopPars": {"uiCount": depth, "dZStep": 2.5}}
    loops = {"eType": 2, "uLoopPars": {"Points": points}, "ppNextLevelEx": {"i0000000000": stack}}
    chunks = {
        b"ImageAttributesLV!": _variant("SLxImageAttributes", attributes),
        b"ImageMetadataLV!": _variant("SLxExperiment", loops),
        b"ImageMetadataSeqLV|0!": _variant("SLxPictureMetadata", picture),
    }
    for index, frame in enumerate(pixels.reshape(-1, height, width, components)):
        chunks[b"ImageDataSeq|%d!" % index] = bytes(8) + (zlib.compress(frame) if compressed else frame.tobytes())
    content, listing = _nd2_chunk(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0")), b""
    for name, chunk in chunks.items():
        listing += name + struct.pack("<QQ", len(content), len(chunk))
        content += _nd2_chunk(name.ljust(4072, b"\0"), chunk)  # pixels start a page after their chunk
    listing += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(content))
    path.write_bytes(content + _nd2_chunk(b"ND2 FILEMAP SIGNATURE NAME 0001!", listing))
    return path
