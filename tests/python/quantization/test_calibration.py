"""Quantising a float model, from samples or from ranges."""

import re
import struct
from pathlib import Path

import numpy as np
import onnx
import pytest

import small_models
import tare as package
from harness import onnxruntime_outputs, tare
from operator_model import Model
from quantized_models import describe, error_of, products
from trtexec_harness import built, trtexec

CPU = ["--target=cpu"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def chain(outlier=1.0, rows=16):
    """Three products, with ReLUs between. One channel of the second's input is `outlier` times too large."""
    m = Model()
    gains = np.ones(128, np.float32)
    gains[0] = outlier
    x = m.input(m.normal(rows, 128), ["batch", 128])
    for weights in (m.normal(128, 128) * gains, m.normal(128, 128) / gains[:, None]):
        x = m.add("Relu", m.add("MatMul", x, weights / 8, keep=False), keep=False)
    m.add("MatMul", x, m.normal(128, 128) / 8)
    model = m.proto()
    onnx.save(model, "m.onnx")
    np.savez("samples.npz", x0=m.normal(64, 128))
    return model, m.inputs


def build(*flags, status=0):
    return tare("build", "m.onnx", "-o", "m.tare", "--dim=batch=16", *flags, status=status).stderr


def error_on(target, model, inputs, *flags):
    engine, expected = target.build(model, *flags), onnxruntime_outputs(model, inputs)
    return max(
        error_of(actual, expected[name]) for name, actual in target.run(engine, inputs, expected).items()
    )


@pytest.mark.parametrize(
    ("precision", "codes", "limit"), [("int8", "int8 x int8", 0.03), ("fp8", "float8", 0.08)]
)
def test_calibrated_layers_are_narrow_and_near(target, precision, codes, limit):
    model, inputs = chain()
    flags = ["--dim=batch=16", f"--precision={precision}", "--calibrate=samples.npz", "--max-error=0.2"]
    info = describe(target.build(model, *flags))
    assert info["precision"] == precision
    assert info["memory"]["weights"] < 1.25 * 3 * 128 * 128
    if target.name == "cuda" or precision == "int8":
        assert sum(codes in types for types in products(info)) == 3
    assert 1e-3 < error_on(target, model, inputs, *flags) < limit


@pytest.mark.parametrize(
    "flags",
    [
        ["--precision=int8", "--calibrate=samples.npz"],
        ["--precision=fp8", "--calibrate=samples.npz"],
        ["--weights=int8"],
        ["--weights=int4"],
    ],
    ids=lambda flags: flags[0],
)
def test_weights_stay_narrow_when_a_run_chooses_the_batch(target, flags):
    m = Model()
    m.add("MatMul", m.input(m.normal(3, 5, 256), ["batch", "length", 256]), m.normal(256, 256) / 16)
    np.savez("samples.npz", **m.inputs)
    [name] = [output.name for output in m.outputs]
    engine = target.build(m.proto(), "--shape=x0=1x1x256:2x4x256:4x8x256", *flags)
    assert describe(engine)["memory"]["weights"] < 1.25 * 256 * 256
    actual = target.run(engine, m.inputs, [name])[name]
    fixed = target.run(target.build(m.proto(), "--shape=x0=3x5x256", *flags), m.inputs, [name])[name]
    assert error_of(actual, fixed) < 1e-3


@pytest.mark.parametrize("make", [small_models.residual_cnn, small_models.transformer_layer])
def test_whole_models_calibrate(target, make):
    model, inputs = make()
    np.savez("samples.npz", **inputs)
    assert 1e-3 < error_on(target, model, inputs, "--precision=int8", "--calibrate=samples.npz") < 0.05


def test_a_sensitive_layer_stays_fp16_and_is_named():
    chain(outlier=300)
    log = build(*CPU, "--precision=int8", "--calibrate=samples.npz")
    assert re.findall(r"keeping '(\w+)' in FP16", log) == ["MatMul2_0"]
    assert [types.startswith("uint8") for types in products(describe("m.tare"))] == [True, False, True]
    assert "keeping" not in build(*CPU, "--precision=int8", "--calibrate=samples.npz", "--max-error=1")


def test_check_ranks_the_layers():
    _, inputs = chain(outlier=300)
    np.save("x.npy", inputs["x0"])
    flags = ["--input=x.npy", "--precision=int8", "--calibrate=samples.npz", "--max-error=1", *CPU]
    ranking = re.findall(
        r"^  (\S+)  (MatMul\w+)$", tare("check", "m.onnx", *flags, status=1).stdout, re.MULTILINE
    )
    assert ranking[0][1] == "MatMul2_0"
    assert len(ranking) == 3
    assert float(ranking[0][0]) > 10 * float(ranking[1][0])
    tare("check", "m.onnx", *flags, "--keep-fp32=MatMul2_0")


def test_samples_in_any_form_and_the_cache_give_the_same_bytes():
    chain()
    build(*CPU, "--precision=int8", "--calibrate=samples.npz", "--calibration-cache=ranges.cache")
    first = Path("m.tare").read_bytes()
    Path("folder").mkdir()
    for index, row in enumerate(np.load("samples.npz")["x0"]):
        np.savez_compressed(f"folder/{index:02}.npz", x0=row.astype(np.float64))
    Path("folder/._00.npz").write_bytes(b"as macOS leaves them")
    Path("windows.cache").write_bytes(Path("ranges.cache").read_bytes().replace(b"\n", b"\r\n"))
    for source in ["--calibrate=folder", "--calibration-cache=ranges.cache", "--calibrate=windows.cache"]:
        build(*CPU, "--precision=int8", source)
        assert Path("m.tare").read_bytes() == first, source
    calibration = package.calibrate("m.onnx", [np.load("samples.npz")], dims={"batch": 16})
    assert calibration.to_text() == Path("ranges.cache").read_text()
    assert (
        bytes(
            package.build(
                "m.onnx", target="cpu", precision="int8", calibration=calibration, dims={"batch": 16}
            )
        )
        == first
    )


def test_caches_are_in_tensorrts_format():
    calibration = package.Calibration.from_text("TRT-8501-MinMaxCalibration\nimage:0: 3c010a14\n")
    assert calibration.algorithm == "MinMaxCalibration"
    assert calibration.ranges == {"image:0": pytest.approx(1.0002, abs=1e-4)}
    header, line = package.Calibration({"a: b": 127 / 4}).to_text().splitlines()
    assert re.fullmatch(r"TRT-\d+-EntropyCalibration2", header)
    assert line == "a: b: " + struct.pack(">f", 0.25).hex()


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"x0": np.ones((2, 127), np.float32)}, "2x127"),
        ({"x0": np.full((2, 128), np.nan, np.float32)}, "not finite"),
        ({"x0": np.ones((2, 128), np.uint8)}, "uint8"),
        ({"x0": np.ones((0, 128), np.float32)}, "no examples"),
        ({"a": np.ones(128), "b": np.ones(128)}, "x0"),
    ],
)
def test_a_bad_sample_is_refused_by_its_file(arrays, words):
    chain()
    Path("folder").mkdir()
    Path("samples.npz").rename("folder/good.npz")
    np.savez("folder/spoilt.npz", **arrays)
    message = build(*CPU, "--precision=int8", "--calibrate=folder", status=1)
    assert "spoilt.npz" in message
    assert words in message
    assert not Path("m.tare").exists()


def test_missing_ranges_are_refused():
    chain()
    Path("empty").mkdir()
    package.Calibration({"elsewhere": 1}).save("other.cache")
    for flags, words in [
        ([], "--calibrate PATH"),
        (["--calibrate=absent.npz"], "absent.npz"),
        (["--calibrate=empty"], "no .npz"),
        (["--calibration-cache=other.cache"], "another model's"),
        (["--calibration-cache=m.onnx"], "m.onnx"),
    ]:
        assert words in build(*CPU, "--precision=int8", *flags, status=1)


def test_what_a_source_of_samples_raises_stops_the_calibration():
    chain()

    def samples():
        yield np.ones((1, 128), np.float32)
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        package.calibrate("m.onnx", samples(), dims={"batch": 1})
    with pytest.raises(package.InvalidArgumentError, match=r"sample 0.*not finite"):
        package.calibrate("m.onnx", [np.full(128, np.inf)], dims={"batch": 1})


def test_fp16_keeps_what_would_overflow_in_fp32(target):
    m = Model()
    large = m.add("MatMul", m.input(300 * m.normal(8, 64)), 100 * m.normal(64, 64), keep=False)
    m.add("MatMul", m.add("Relu", large, keep=False), m.normal(64, 64) / 1e4)
    np.savez("samples.npz", **m.inputs)
    assert error_on(target, m.proto(), m.inputs, "--precision=fp16", "--calibrate=samples.npz") < 2e-3


@pytest.mark.parametrize(("weights", "size", "limit"), [("int8", 1.2, 0.02), ("int4", 0.7, 0.2)])
@pytest.mark.parametrize("rows", [3, 200])
def test_weights_alone_need_no_samples(target, weights, size, limit, rows):
    model, inputs = chain(rows=rows)
    flags = [f"--dim=batch={rows}", "--precision=fp16", f"--weights={weights}"]
    assert describe(target.build(model, *flags))["memory"]["weights"] < size * 3 * 128 * 128
    assert limit / 5 < error_on(target, model, inputs, *flags) < limit


def test_trtexec_takes_its_ranges_from_a_cache_or_its_inputs():
    chain()
    model = ["--onnx=m.onnx", "--shapes=x0:16x128"]
    build(*CPU, "--precision=int8", "--calibrate=samples.npz", "--calibration-cache=ranges.cache")
    np.load("samples.npz")["x0"][:16].tofile("x.raw")

    def narrow_layers(*flags):
        return ["int8 x" in types for types in products(built(*model, *flags))]

    for flags in (
        ["--int8", "--calib=ranges.cache"],
        ["--best", "--calib=ranges.cache"],
        ["--int8", "--loadInputs=x0:x.raw"],
    ):
        assert narrow_layers(*flags) == [True] * 3
    assert narrow_layers("--int8", "--calib=ranges.cache", "--layerPrecisions=MatMul2_0:fp16") == [
        True,
        False,
        True,
    ]
    assert built(*model, "--fp8", "--calib=ranges.cache")["precision"] == "fp8"
    assert "absent.cache" in trtexec(*model, "--int8", "--calib=absent.cache", passes=False)


def test_trtexec_saves_no_engine_with_made_up_ranges():
    chain()
    model = [
        "--onnx=m.onnx",
        "--shapes=x0:16x128",
        "--int8",
        "--dumpLayerInfo",
        "--profilingVerbosity=detailed",
    ]
    timed, saved = trtexec(*model), trtexec(*model, "--saveEngine=m.engine")
    assert "only for timing" in timed
    assert "int8 x int8" in timed
    assert "so it is FP16" in saved
    assert "int8 x int8" not in saved


@pytest.mark.parametrize("weights", ["int8", "int4"])
def test_check_simulates_narrow_weights(weights):
    chain()
    report = tare(
        "check", "m.onnx", "--dim=batch=3", "--target=sm_86", f"--weights={weights}", "--tolerance=0.2"
    ).stdout
    assert len(re.findall(r"^  \S+  MatMul", report, re.MULTILINE)) == 3
