"""PyTorch's side of the GPU benchmarks, one process for each case.

It compiles, prints a line and then leaves the GPU alone. Given a line, it times the model, compiled and
eager, and prints JSON.
"""

import argparse
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torch._inductor.config

from bench.models import speed_modules, whole_modules, zoo
from bench.models.cases import Case
from bench.models.whole_cases import MODELS, SPEED_SIZES
from bench.models.zoo_cases import ZOO

WARM_UP_SECONDS = 0.2  # as `tare bench` does


def median_ms(run: Callable[[], object], runs: int) -> float:
    deadline = time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < deadline:
        run()
        torch.cuda.synchronize()
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(runs)]
    for start, end in events:
        start.record()
        run()
        end.record()
    torch.cuda.synchronize()
    return float(statistics.median(start.elapsed_time(end) for start, end in events))


def waits_for_the_gpu(run: Callable[[], object]) -> bool:
    """Such a model cannot be captured in a graph, and trying would spoil the stream."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        run()
    except RuntimeError:
        return True
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return False


class Contender:
    """One way to run the model: from a CUDA graph, if it can be captured."""

    def __init__(self, run: Callable[[], object]) -> None:
        stream = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for _ in range(3):
                run()
            torch.cuda.synchronize()
            torch.cuda.reset_peak_memory_stats()
            resident = torch.cuda.memory_allocated()
            self.output = run()
            self.activations = torch.cuda.max_memory_allocated() - resident
            self.has_graph = not waits_for_the_gpu(run)
        self.run = run
        if self.has_graph:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=stream):
                self.output = run()
            self.run = graph.replay
        torch.cuda.synchronize()


def prepare(name: str, batch: int | None, precision: str) -> tuple[torch.nn.Module, list[torch.Tensor]]:
    if name in ZOO:
        module, inputs = zoo.create(name), [torch.from_numpy(zoo.draw(name))]
    elif batch is None:
        module = whole_modules.create(name, None)
        inputs = [torch.from_numpy(x) for x in MODELS[name].draw(SPEED_SIZES[name]).values()]
    else:
        module, inputs = speed_modules.create(name), list(speed_modules.tensors(Case(name, batch)))
    dtype = torch.float16 if precision == "fp16" else torch.float32
    inputs = [x.to("cuda", dtype if x.is_floating_point() else x.dtype) for x in inputs]
    has_convolutions = any(isinstance(part, torch.nn.modules.conv._ConvNd) for part in module.modules())
    layouts = {4: torch.channels_last, 5: torch.channels_last_3d} if has_convolutions else {}
    inputs = [x.contiguous(memory_format=layouts.get(x.dim(), torch.contiguous_format)) for x in inputs]
    layout = layouts.get(inputs[0].dim(), torch.channels_last)
    return module.to("cuda", dtype).to(memory_format=layout), inputs


def contenders(name: str, batch: int | None, precision: str) -> tuple[Contender, Contender]:
    """Eager and compiled."""
    torch.set_grad_enabled(False)
    module, inputs = prepare(name, batch, precision)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision != "fp32"
    torch._inductor.config.freezing = True
    compiled_module = torch.compile(module)
    return Contender(lambda: module(*inputs)), Contender(lambda: compiled_module(*inputs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("output", type=Path, help="for the model's first output")
    parser.add_argument(
        "--batch", type=int, help="without it, the model is one of the whole models, or of the zoo"
    )
    parser.add_argument("--precision", choices=["fp16", "tf32", "fp32"], required=True)
    parser.add_argument("--runs", type=int, required=True)
    args = parser.parse_args()
    # Libraries print too, so the replies get the real standard output to themselves.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    eager, compiled = contenders(args.model, args.batch, args.precision)
    print("ready", file=replies, flush=True)

    if sys.stdin.readline():
        result = {
            "eager_ms": median_ms(eager.run, args.runs),
            "compiled_ms": median_ms(compiled.run, args.runs),
            "activations": compiled.activations,
            "has_graph": compiled.has_graph,
        }
        output = compiled.output[0] if isinstance(compiled.output, tuple) else compiled.output
        np.save(args.output, torch.as_tensor(output).cpu().numpy())
        print(json.dumps(result), file=replies, flush=True)
    os._exit(0)  # PyTorch's own shutdown takes seconds


if __name__ == "__main__":
    main()
