"""What scripts read of tare-trtexec: its lines and its files."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import small_models
from harness import (
    FAKE_GPU,
    ROOT,
    assert_matches,
    tare,
    why_unavailable,
)
from trtexec_harness import (
    NO_GPU,
    OPEN,
    SCORES,
    STAMP,
    outputs,
    read,
    trtexec,
    write_files,
)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files()


def summary(log):
    text = re.sub(STAMP + r"\[I\] ", "", log).split("=== Performance summary ===\n")[1]
    return dict(line.split(": ", 1) for line in text.splitlines()[:8])


def statistics(line):
    return {name: float(value) for name, value in re.findall(r"([\w(.%)]+) = ([\d.]+) ms(?:, |$)", line)}


def test_build_save_load_and_run():
    ranges = ["--minShapes=features:1x32", "--optShapes=features:2x32", "--maxShapes=features:8x32"]
    first = outputs(*OPEN, *ranges, "--saveEngine=m.engine", "--loadInputs=features:x.raw")["scores"]
    assert_matches(first, SCORES, 1e-4)
    assert_matches(outputs("--loadEngine=m.engine", "--loadInputs=features:x.raw")["scores"], first, 0)
    for flags, rows in [([], 2), (["--shapes=features:7x32"], 7), (["--optShapes=features:3x32"], 3)]:
        assert outputs("--loadEngine=m.engine", *flags)["scores"].shape == (rows, 16)
    assert "8x32" in trtexec("--loadEngine=m.engine", "--shapes=features:9x32", passes=False)
    assert "[W] --fp16 makes no difference beside --loadEngine" in trtexec("--loadEngine=m.engine", "--fp16")
    assert "built by tare" in trtexec("--loadEngine=m.engine", "--getPlanVersionOnly")


@pytest.mark.parametrize(
    ("flags", "queries"),
    [
        ([], 30),
        (["--streams=2", "--exposeDMA"], 60),
        (["--infStreams=3", "--threads"], 90),
        (["--noDataTransfers", "--idleTime=0.1"], 30),
    ],
)
def test_the_summary_is_that_of_the_exported_times(flags, queries):
    log = trtexec(
        *OPEN, "--iterations=30", "--avgRuns=15", "--percentile=50,99.9", "--exportTimes=t.json", *flags
    )
    lines, times = summary(log), read("t.json")
    assert len(times) == queries
    assert log.count("Average on 15 runs - GPU latency: ") == queries // 15
    for query in times:
        query["enqueueMs"] = query["endEnqMs"] - query["startEnqMs"]
        marks = [
            query[f"{edge}{phase}Ms"] for phase in ("H2d", "Compute", "D2h") for edge in ("start", "end")
        ]
        assert marks == sorted(marks)
        assert query["latencyMs"] == pytest.approx(
            query["h2dMs"] + query["computeMs"] + query["d2hMs"], abs=3e-6
        )
    keys = {
        "Latency": "latencyMs",
        "Enqueue Time": "enqueueMs",
        "H2D Latency": "h2dMs",
        "GPU Compute Time": "computeMs",
        "D2H Latency": "d2hMs",
    }
    assert list(lines) == ["Throughput", *keys, "Total Host Walltime", "Total GPU Compute Time"]
    for label, key in keys.items():
        values = np.array([query[key] for query in times])
        expected = {
            "min": values.min(),
            "max": values.max(),
            "mean": values.mean(),
            "median": np.median(values),
        }
        expected |= {f"percentile({p}%)": np.percentile(values, p, method="inverted_cdf") for p in (50, 99.9)}
        assert list(statistics(lines[label])) == list(expected)
        assert statistics(lines[label]) == pytest.approx(expected, rel=1e-5, abs=2e-6)
        assert (values.max() == 0) == ("--noDataTransfers" in flags and label[:3] in ("H2D", "D2H"))
    wall, total = (
        float(lines[f"Total {name}"].removesuffix(" s")) for name in ("Host Walltime", "GPU Compute Time")
    )
    assert float(lines["Throughput"].removesuffix(" qps")) == pytest.approx(queries / wall, rel=2e-5)
    assert total == pytest.approx(sum(query["computeMs"] for query in times) / 1000, rel=1e-3)


def test_warm_up_is_left_out_of_the_trace():
    log = trtexec(*OPEN, "--warmUp=5", "--iterations=3", "--exportTimes=t.json")
    assert re.search(r"Warmup completed [1-9]\d* queries", log)
    assert len(read("t.json")) == 3


def test_on_the_drivers_double():
    """Its clock gives each kernel one millisecond."""
    flags = ["--infStreams=2", "--exportProfile=p.json", "--useDLACore=0", "--allowGPUFallback"]
    log = trtexec(*OPEN, "--fp16", "--saveEngine=m.engine", *flags, env=FAKE_GPU)
    engine = json.loads(tare("inspect", "m.engine", "--json").stdout)
    assert (engine["target"], engine["precision"]) == ("sm_90", "fp16")
    assert "Selected Device: Fake GPU" in log
    assert "[W] --useDLACore" in log
    assert set(statistics(summary(log)["GPU Compute Time"]).values()) == {len(engine["steps"])}
    assert [layer["averageMs"] for layer in read("p.json")[1:]] == [1] * len(engine["steps"])
    assert "no GPU 3" in trtexec(*OPEN, "--device=3", passes=False, env=FAKE_GPU)


@pytest.mark.skipif(why_unavailable("cpu") is not None, reason="CPU engines cannot run here")
def test_with_no_gpu():
    log = trtexec(*OPEN, "--fp16", "--builderOptimizationLevel=5", env=NO_GPU)
    for words in (
        "the CPU takes the GPU's place",
        "stores FP32",
        "no GPU to time kernels on",
        "inference on CPU",
    ):
        assert words in log
    trtexec(*OPEN, "--device=1", passes=False, env=NO_GPU)
    log = trtexec(*OPEN, "--hardwareCompatibilityLevel=ampere+", "--saveEngine=m.engine", env=NO_GPU)
    assert "a CPU engine is timed" in log
    tare("build", "open.onnx", "-o", "m.tare", "--shape", "4x32", "--portable", "--tf32")
    assert Path("m.engine").read_bytes() == Path("m.tare").read_bytes()


def test_exported_values_are_exact():
    net = small_models.Net()
    net.op("Identity", "x", output='a "copy"\\')
    net.op("NonZero", "ids", output="places")
    net.op("Identity", "scale", output="scalar")
    inputs = {
        "x": np.float32([np.nan, -np.inf, 1 / 3, 1e-30]),
        "ids": np.array([0, 2**62 + 1, 0]),
        "scale": np.array(True),
    }
    types = {'a "copy"\\': np.float32, "places": np.int64, "scalar": bool, "ids": np.int64}
    onnx.save(net.finish(inputs, types)[0], "m.onnx")
    np.savez("x.npz", **inputs)
    log = trtexec(
        "--onnx=m.onnx",
        "--loadInputs=x.npz",
        "--shapes=scale:scalar",
        "--exportOutput=y.json",
        "--dumpOutput",
    )
    copy, *rest = read("y.json")
    assert copy["name"] == 'a "copy"\\'
    assert_matches(np.float32(copy["values"]), inputs["x"], 0)
    assert rest == [
        {"name": "places", "dimensions": "1x1", "values": [1]},
        {"name": "scalar", "dimensions": "", "values": [1]},
        {"name": "ids", "dimensions": "3", "values": [0, 2**62 + 1, 0]},
    ]
    assert re.search(rf"ids: \(3\)\n{STAMP}\[I\] 0 {2**62 + 1} 0\n", log)


def test_layers():
    model = ROOT / "examples/lenet/lenet.onnx"
    flags = [f"--onnx={model}", "--exportLayerInfo=l.json", "--dumpLayerInfo", "--saveEngine=m.engine"]
    log = trtexec(
        *flags, "--exportProfile=p.json", "--dumpProfile", "--iterations=4", "--dumpOptimizationProfile"
    )
    engine = json.loads(tare("inspect", "m.engine", "--json").stdout)
    (count, *layers), info = read("p.json"), read("l.json")
    assert count == {"count": 4}
    assert [layer["name"] for layer in layers] == info["Layers"]
    assert len(set(info["Layers"])) == len(engine["steps"])
    assert info["Bindings"] == [tensor["name"] for tensor in engine["inputs"] + engine["outputs"]]
    assert sum(layer["percentage"] for layer in layers) == pytest.approx(100, abs=0.01)
    for layer in layers:
        assert layer["timeMs"] == pytest.approx(4 * layer["averageMs"], rel=1e-4)
        assert 0 < layer["medianMs"] < layer["timeMs"]
        assert re.search(rf"\d   {re.escape(layer['name'])}\n", log)
    assert "=== Profile (4 iterations ) ===" in log
    assert "(profile 0): min=" in log
    trtexec(
        "--loadEngine=m.engine",
        "--skipInference",
        "--exportLayerInfo=l.json",
        "--profilingVerbosity=detailed",
    )
    assert [layer["TacticName"] for layer in read("l.json")["Layers"]] == [
        step["kernel"] for step in engine["steps"]
    ]
