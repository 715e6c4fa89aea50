"""Exports one whole model to ONNX, with its dynamic dimensions named."""

import argparse
from pathlib import Path
from typing import Any

import onnx

from bench.models import light_models
from bench.models.whole_cases import MODELS


def _without_doubles(path: Path) -> None:
    """The legacy exporter writes a traced size plus a Python float as FP64, where PyTorch computes in FP32.
    Deformable DETR's sampling grid then differs in type from its features, which onnxruntime refuses."""
    model = onnx.load(path)
    for node in model.graph.node:
        for attribute in node.attribute:
            if node.op_type == "Cast" and attribute.name == "to" and attribute.i == onnx.TensorProto.DOUBLE:
                attribute.i = onnx.TensorProto.FLOAT
            elif attribute.t.data_type == onnx.TensorProto.DOUBLE:
                floats = onnx.numpy_helper.to_array(attribute.t).astype("float32")
                attribute.t.CopyFrom(onnx.numpy_helper.from_array(floats))
    onnx.save(model, path)


def _export_module(name: str, exporter: str, weights: Path | None, output: Path) -> None:
    import torch

    from bench.models import whole_modules

    model = MODELS[name]
    axes = {
        input_name: {axis: size for axis, size in enumerate(entry.shape) if isinstance(size, str)}
        for input_name, entry in model.inputs.items()
    }
    dynamic: dict[str, Any] = {"dynamic_axes": axes}
    if exporter == "dynamo":
        dynamic = {"dynamic_shapes": tuple(axes.values())} if model.ranges else {}
    torch.onnx.export(
        whole_modules.create(name, weights),
        tuple(map(torch.from_numpy, model.draw(model.opt).values())),
        output,
        input_names=list(model.inputs),
        output_names=model.outputs,
        opset_version=20,
        dynamo=exporter == "dynamo",
        **dynamic,
    )
    if (name, exporter) == ("deformable_detr", "legacy"):
        _without_doubles(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=list(MODELS))
    parser.add_argument("exporter", choices=["dynamo", "legacy", "onnx"])
    parser.add_argument("output", type=Path)
    parser.add_argument("--weights", type=Path, help="a pretrained model's folder")
    args = parser.parse_args()
    if args.exporter == "onnx":
        onnx.save(light_models.create(args.model), args.output)
    else:
        _export_module(args.model, args.exporter, args.weights, args.output)


if __name__ == "__main__":
    main()
