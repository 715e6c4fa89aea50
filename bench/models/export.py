"""Exports one benchmark model to ONNX. The benchmarks run this in parallel processes."""

import argparse
from pathlib import Path

import torch

from bench.models import speed_modules
from bench.models.cases import BERT_LARGE, EXPORTERS, INCEPTION, MATMUL, OPEN_BATCH, SEEDED, Case


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=[*SEEDED, BERT_LARGE, INCEPTION, MATMUL, "resnet18"])
    parser.add_argument("output", type=Path)
    parser.add_argument("--batch", type=int, default=1, help=f"{OPEN_BATCH} leaves it open")
    parser.add_argument("--exporter", choices=EXPORTERS, default="dynamo")
    parser.add_argument("--dtype", choices=["fp32", "fp16"], default="fp32")
    parser.add_argument("--weights", type=Path, help="the .safetensors file of resnet18")
    args = parser.parse_args()

    case = Case(args.model, 2 if args.batch == OPEN_BATCH else args.batch)
    if args.model != "resnet18":
        module = speed_modules.create(args.model)
        speed_modules.check_is_telling(module, args.model)
    elif args.weights:
        module = speed_modules.load_resnet18(args.weights)
    else:
        parser.error("resnet18 needs --weights")
    torch.onnx.export(
        module.half() if args.dtype == "fp16" else module,
        speed_modules.tensors(case, args.dtype),
        args.output,
        input_names=list(case.inputs()),
        output_names=[case.output],
        opset_version=20,
        dynamic_axes={name: {0: "batch"} for name in case.inputs()} if args.batch == OPEN_BATCH else None,
        dynamo=args.exporter == "dynamo",
    )


if __name__ == "__main__":
    main()
