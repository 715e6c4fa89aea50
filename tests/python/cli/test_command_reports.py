"""What the command prints."""

import contextlib
import json
import os
import pty
import re
import subprocess

import numpy as np
import onnx
import pytest

import small_models
from harness import BUILD, ROOT, tare


def test_inspect(target):
    engine = target.build(small_models.perceptron()[0])
    report = json.loads(tare("inspect", engine, "--json").stdout)
    assert re.fullmatch("cpu" if target.name == "cpu" else r"sm_\d+", report["target"])
    assert report["inputs"] == [{"name": "features", "type": "float32", "shape": [4, 32]}]
    assert report["outputs"] == [{"name": "scores", "type": "float32", "shape": [4, 16]}]
    assert {node for step in report["steps"] for node in step["nodes"]} == {"MatMul_0", "Add_1", "Relu_2"}
    memory = report["memory"]
    assert memory["weights"] >= 4 * 33 * 16
    assert memory["total"] == sum(memory[part] for part in ("weights", "activations", "io", "code"))

    text = tare("inspect", engine).stdout
    for part in ["features: float32 4x32", "scores: float32 4x16", "MatMul_0", report["steps"][0]["kernel"]]:
        assert part in text


def test_bench(target):
    engine = target.build(small_models.transformer_layer()[0])
    target.skip_unless_runnable()
    report = json.loads(tare("bench", engine, "--runs", 7, "--threads", 1, "--profile", "--json").stdout)
    latency = report["latency_ms"]
    in_order = [latency[key] for key in ("min", "median", "p90", "p95", "p99", "max")]
    assert report["runs"] == 7
    assert in_order == sorted(in_order)
    assert report["throughput"] * latency["mean"] == pytest.approx(1000)
    assert report["steps"][0]["ms"] > 0
    for step in report["steps"]:
        # A step that runs beside the last may add no time, and then has no rates.
        rates = [step[amount] * 1e-6 / step["ms"] if step["ms"] else 0 for amount in ("flops", "bytes")]
        assert [step["gflops_per_s"], step["gb_per_s"]] == pytest.approx(rates)

    text = tare("bench", engine, "--runs", 2, "--profile").stdout
    for part in ["Latency", "Throughput", "Memory", "GFLOP/s", report["steps"][-1]["kernel"]]:
        assert part in text


def test_run_summarises_without_output(any_target, tmp_path):
    array = np.array([[1, 5, 3], [np.inf, -2, 3]], np.float32)
    np.save(tmp_path / "x.npy", array)
    summary = tare("run", any_target.build(small_models.identity(array)[0]), "-i", tmp_path / "x.npy").stdout
    assert [" ".join(line.split()) for line in summary.splitlines()] == [
        "y: float32 2x3",
        "values 1 5 3 inf -2 3",
        "range -2 to 5, mean 2",
        "not finite 1 of 6",
        "argmax 1 0",
    ]


def test_logs_go_to_standard_error(any_target, tmp_path):
    onnx.save(small_models.perceptron()[0], tmp_path / "m.onnx")
    build = ["build", tmp_path / "m.onnx", "-o", tmp_path / "m.tare"]
    done = tare(*build)
    chosen = json.loads(tare("inspect", tmp_path / "m.tare", "--json").stdout)["target"]
    assert done.stdout == ""
    assert chosen in done.stderr.lower().split("wrote")[0], "`auto` says which target it chose"
    assert "\033" not in done.stderr
    assert tare(*build, "--quiet").stderr == ""
    assert len(tare(*build, "--verbose").stderr.splitlines()) > len(done.stderr.splitlines())


def test_progress_shows_on_a_terminal(tmp_path):
    onnx.save(small_models.perceptron()[0], tmp_path / "m.onnx")
    screen, terminal = pty.openpty()
    command = [BUILD / "bin/tare", "build", "m.onnx", "-o", "m.tare"]
    shown = b""
    with subprocess.Popen(command, cwd=tmp_path, stderr=terminal, env={**os.environ, "TERM": "xterm"}):
        os.close(terminal)
        with contextlib.suppress(OSError):  # how Linux ends a terminal's output
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    *progress, last = shown.split(b"\r\033[K")
    assert b"saving..." in progress
    assert last.startswith(b"tare: wrote m.tare")


@pytest.mark.parametrize("command", ["build", "run", "bench", "inspect"])
def test_the_manual_has_every_flag_of_the_help(command):
    assert command in tare("--help").stdout
    flags = set(re.findall(r"--[a-z][a-z0-9-]*", tare(command, "--help").stdout))
    assert "--verbose" in flags
    assert flags <= set(re.findall(r"--[a-z][a-z0-9-]*", (ROOT / "docs/command-line.md").read_text()))
