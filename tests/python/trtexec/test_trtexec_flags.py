"""Each flag of tare-trtexec works, gets a note, or fails and says what to do."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import small_models
from harness import FAKE_GPU, ROOT, assert_matches, onnxruntime_outputs, tare
from operator_model import parse
from trtexec_harness import INPUTS, MODEL, OPEN, PROGRAM, SCORES, built, outputs, read, trtexec, write_files


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files()


def same_as_tare_build(flags, tare_flags):
    """On the driver's double, which is an sm_90."""
    built(*OPEN, *flags, env=FAKE_GPU)
    tf32 = [] if "--no-tf32" in tare_flags else ["--tf32"]  # which is TensorRT's default
    tare("build", "open.onnx", "-o", "m.tare", "--shape", "4x32", *tf32, *tare_flags, env=FAKE_GPU)
    return Path("m.engine").read_bytes() == Path("m.tare").read_bytes()


def flag_groups():
    """From --help: the heading, the flags and the text of each group."""
    text = subprocess.run([PROGRAM, "--help"], capture_output=True, text=True, check=True).stdout
    for heading, body in re.findall(r"^=== (.*) ===\n((?: .*\n)+)", text, re.MULTILINE):
        for forms, lines in re.findall(r"((?:^  -.*\n)+)((?:^      .*\n)+)", body, re.MULTILINE):
            yield heading, forms.split(), " ".join(lines.split())


@pytest.mark.parametrize(
    ("flags", "tare_flags"),
    [
        (["--best"], ["--precision=fp16"]),
        (["--bf16"], ["--precision=bf16"]),
        (["--fp16", "--stronglyTyped"], []),
        (["--noTF32"], ["--no-tf32"]),
        (["--fp16", "--layerPrecisions=*:fp16,Mat*:fp32"], ["--precision=fp16", "--keep-fp32=MatMul_0"]),
        (
            ["--fp16", "--layerOutputTypes=*:fp32,MatMul_0:fp16"],
            ["--precision=fp16", "--keep-fp32=Add_1", "--keep-fp32=Relu_2"],
        ),
    ],
)
def test_build_flags_reach_the_builder(flags, tare_flags):
    assert same_as_tare_build(flags, tare_flags)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--shapes=a:0:2x3,'b, c':2x3"], ([2, 3], [2, 3], [2, 3])),
        (["--shapes=*:9x3, a*:2X3, 'b, c':[2, 3]"], ([2, 3], [2, 3], [2, 3])),
        (["--shapes", "'a:0':2,3", ""], ([2, 3], [2, 3], [2, 3])),
        (["--minShapes=*:1x3", "--maxShapes=*:8x3"], ([1, 3], [8, 3], [8, 3])),
        (["--optShapes=*:2x3", "--maxShapes=*:8x3"], ([2, 3], [2, 3], [8, 3])),
        (["--minShapes=a*:1x3", "--optShapes=a*:4x3", "--shapes=*:2x3"], ([1, 3], [4, 3], [4, 3])),
        ([], ([1, 3], [1, 3], [1, 3])),
    ],
)
def test_shapes(flags, expected):
    net = small_models.Net()
    net.op("Add", "a:0", "b, c", output="y")
    inputs = dict.fromkeys(["a:0", "b, c"], net.input(2, 3))
    onnx.save(net.finish(inputs, {"y": np.float32}, {name: ["n", 3] for name in inputs})[0], "m.onnx")
    for tensor in built("--onnx=m.onnx", *flags)["inputs"]:
        sizes = tensor.get("range", dict.fromkeys(["min", "opt", "max"], tensor["shape"]))
        assert (sizes["min"], sizes["opt"], sizes["max"]) == expected


@pytest.mark.parametrize("strategy", ["static", "profile", "runtime"])
def test_profiles(strategy):
    profiles = [
        "--profile=1",
        "--minShapes=*:2x32",
        "--maxShapes=*:64x32",
        "--profile=0",
        "--optShapes=*:4x32",
    ]
    assert len(built("--onnx=open.onnx", "--noTF32", *profiles)["profiles"]) == 2
    load = ["--loadEngine=m.engine", f"--allocationStrategy={strategy}"]
    assert "Using profile 1" in trtexec(*load, "--shapes=*:9x32")
    assert outputs(*load, "--useProfile=1")["scores"].shape == (64, 16)
    assert_matches(outputs(*load, "--useProfile=1", "--loadInputs=x.raw")["scores"], SCORES, 1e-4)


def test_io_formats():
    half = INPUTS["features"].astype(np.float16)
    half.tofile("half.raw")
    formats = ["--inputIOFormats=fp16:chw", "--outputIOFormats=fp16:chw+chw2"]
    trtexec(
        *OPEN,
        *formats,
        "--noTF32",
        "--loadInputs=features:half.raw",
        "--dumpRawBindingsToFile",
        "--saveEngine=m.engine",
    )
    expected = onnxruntime_outputs(MODEL, {"features": half.astype(np.float32)})["scores"].astype(np.float16)
    assert_matches(np.fromfile("scores.output.4.16.fp16.raw", np.float16).reshape(4, 16), expected, 1e-3)
    assert Path("features.input.4.32.fp16.raw").read_bytes() == half.tobytes()
    trtexec("--loadEngine=m.engine", *formats)
    assert "build it again" in trtexec("--loadEngine=m.engine", "--inputIOFormats=fp32:chw", passes=False)
    assert "4 bytes and not 2" in trtexec(
        "--loadEngine=m.engine", "--loadInputs=features:x.raw", passes=False
    )


def test_formats_for_ids_beside_floats():
    net = small_models.Net()
    net.op("Gather", "table", "ids", output="y")
    onnx.save(net.finish({"table": net.input(5), "ids": np.arange(3)}, {"y": np.float32})[0], "m.onnx")
    for formats, types in [("fp16:chw", ["float16", "int64"]), ("fp32:chw,int32:chw", ["float32", "int32"])]:
        assert [
            tensor["type"] for tensor in built("--onnx=m.onnx", f"--inputIOFormats={formats}")["inputs"]
        ] == types
    assert "[W] --inputIOFormats: 'ids' stays int64" in trtexec("--onnx=m.onnx", "--inputIOFormats=fp16:chw")


def test_a_tensorrt_timing_cache_is_left_alone():
    foreign = b"\xe8\x00\x00\x00" + bytes(range(256))
    Path("old.cache").write_bytes(foreign)
    assert "Tare's is old.cache.tare.json" in trtexec(*OPEN, "--timingCacheFile=old.cache", "--skipInference")
    assert Path("old.cache").read_bytes() == foreign
    assert read("old.cache.tare.json")["layers"] == {}


def test_a_high_level_tunes():
    flags = [*OPEN, "--fp16", "--timingCacheFile=t.cache", "--skipInference"]
    trtexec(*flags, "--builderOptimizationLevel=3", env=FAKE_GPU)
    assert not read("t.cache")["layers"]
    trtexec(*flags, "--builderOptimizationLevel=4", env=FAKE_GPU)
    assert read("t.cache")["layers"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--fp61", "did you mean '--fp16'"),
        ("--saveengine=m", "did you mean '--saveEngine'"),
        ("\N{EN DASH}verbose", "did you mean '--verbose'"),
        ("open.onnx", "--onnx=model.onnx"),
        ("--fp16=false", "takes no value"),
        ("--saveEngine", "needs a value"),
        ("--saveEngine=./open.onnx", "destroy"),
        ("--saveEngine=absent/m.engine", "create it first"),
        ("--timingCacheFile=absent/t.cache", "create it first"),
        ("--loadInputs=features:x.raw --exportOutput=./x.raw", "destroy"),
        ("--exportTimes=t.json --exportOutput=t.json", "another flag's file"),
        ("--loadEngine=a --saveEngine=b", "cannot go with"),
        ("--loadEngine=plan", "TensorRT plan"),
        ("--plugins=plugin.so", "TensorRT plugin"),
        ("--shapes=featrues:4x32", "did you mean 'features'"),
        ("--shapes=features:-1x32", "is no shape"),
        ("--shapes=features:4x33", "fixes it at 32"),
        ("--shapes='features:4x32'", "around the name alone"),
        ("--shapes=features:2x32 --loadInputs=features:x.raw", "has 512 bytes"),
        ("--loadInputs=featrues:x.raw", "did you mean 'features'"),
        ("--profile=1 --optShapes=*:4x32", "profile 0 has no shapes"),
        ("--useProfile=1", "no profile 1"),
        ("--memPoolSize=workspce:1", "did you mean 'workspace'"),
        ("--memPoolSize=workspace:lots", "is no size"),
        ("--inputIOFormats=fp16:hwc8", "use fp16:chw"),
        ("--inputIOFormats=int8:chw", "cannot make int8"),
        ("--outputIOFormats=fp16:chw,fp16:chw", "has 2 formats"),
        ("--fp16 --layerPrecisions=Matmul_0:fp32", "the nearest is 'MatMul_0'"),
        ("--layerPrecisions=*:fp16", "give --fp16"),
        ("--fp16 --layerPrecisions=*:int8 --precisionConstraints=obey", "cannot be int8"),
        ("--useDLACore=0", "--allowGPUFallback"),
        ("--sparsity=force", "prune"),
        ("--batch=8", "--shapes"),
        ("--iterations=1.5", "whole number"),
        ("--percentile=90,101", "from 0 to 100"),
        ("--duration=nan", "not a number"),
        ("--noDataTransfers --includeDataTransfers", "keep one"),
    ],
)
def test_failures_say_what_to_do(line, words):
    Path("plan").write_bytes(b"ftrt" + bytes(64))
    Path("plugin.so").write_bytes(b"\x7fELF libnvinfer.so.10")
    assert words in trtexec("--onnx=open.onnx", *line.split(), passes=False)
    assert onnx.load("open.onnx") == MODEL
    assert Path("x.raw").read_bytes() == INPUTS["features"].tobytes()


def test_every_flag_that_does_not_work_is_answered():
    for wanted, passes in [("Accepted, with a note", True), ("Fails", False)]:
        groups = [(forms, text) for heading, forms, text in flag_groups() if heading == wanted]
        assert groups
        log = trtexec(*OPEN, *(form for forms, _ in groups for form in forms), passes=passes)
        for forms, text in groups:
            for name in (form.split("=")[0] for form in forms):
                assert (f"[I] {name} makes no difference. {text}" if passes else f"[E] {name}: {text}") in log


def test_the_rest_of_the_working_flags():
    """A flag that is listed as working, and that nothing reads, is an internal error."""
    flags = "--workspace=64 --memPoolSize=workspace:1.5g,dlaSRAM:1 --noBuilderCache --timingCacheFile=t"
    flags += " --sparsity=enable --maxBatch=1"
    flags += " --nvtxMode=verbose --buildOnly --timeDeserialize --verbose --saveEngine=/dev/null"
    log = trtexec(*OPEN, *flags.split())
    assert "Engine deserialized in" in log
    assert "[V]" in log
    assert "Throughput" not in log
    assert not Path("t").exists()


def test_the_table_in_the_docs_lists_every_flag():
    """TARE_UPDATE_DOCS=1 rewrites it."""
    rows = "".join(
        f"| {' '.join(f'`{form}`' for form in forms)} | {heading} | {text} |\n"
        for heading, forms, text in flag_groups()
    )
    page = ROOT / "docs/migrating-from-tensorrt.md"
    text = page.read_text()
    table = re.search(r"\| Flags \| Here \|.*\n\|[-|]+\n((?:\|.*\n)*)", text)
    if os.environ.get("TARE_UPDATE_DOCS"):
        page.write_text(text[: table.start(1)] + rows + text[table.end(1) :])
    else:
        assert table[1] == rows


def test_the_shape_flags_give_the_values_of_a_shape_tensor():
    text = """g (int64[2] size) => (float[?,?] y) { y = ConstantOfShape<value = float[1] {7}>(size) }"""
    onnx.save(parse(text), "filled.onnx")
    assert "--minShapes" in trtexec("--onnx=filled.onnx", passes=False)
    ranges = ["--minShapes=size:1x1", "--optShapes=size:2x3", "--maxShapes=size:4x5"]
    assert outputs("--onnx=filled.onnx", *ranges, "--saveEngine=f.engine")["y"].tolist() == [[7] * 3] * 2
    assert outputs("--loadEngine=f.engine", "--shapes=size:4x1")["y"].tolist() == [[7]] * 4
    assert "'size'" in trtexec("--loadEngine=f.engine", "--shapes=size:5x1", passes=False)
