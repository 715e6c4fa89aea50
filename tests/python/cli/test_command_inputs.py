"""Shapes, names and .npy files as people type and save them."""

import io
import json

import numpy as np
import onnx
import pytest

import small_models
from harness import assert_matches, onnxruntime_outputs, tare

ARRAY = np.arange(24, dtype=np.float32).reshape(2, 3, 4) / 4


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def npy_with_header(header):
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + ARRAY.tobytes()


def pass_through(target, declared, content, status=0):
    """Gives the file to a model that copies an input like `declared` to y.npy. Returns the log."""
    (target.folder / "x.npy").write_bytes(content)
    engine = target.build(small_models.identity(declared)[0])
    return tare("run", engine, "-i", "x.npy", "-o", "y.npy", status=status).stderr


@pytest.mark.parametrize(
    "content",
    [
        npy(ARRAY, (1, 0)),
        npy(ARRAY, (2, 0)),
        npy(ARRAY, (3, 0)),
        npy(np.asfortranarray(ARRAY)),
        npy(ARRAY.astype(">f4")),
        npy(np.asfortranarray(ARRAY.astype(">f8"))),
        npy_with_header('{"shape":(2,3,4,),"fortran_order":False,"descr":"=f4"}\n'),
    ],
    ids=["v1", "v2", "v3", "fortran", "big-endian", "all-at-once", "another-writer"],
)
def test_npy_forms(any_target, content):
    pass_through(any_target, ARRAY, content)
    assert_matches(np.load("y.npy"), ARRAY, 0)


@pytest.mark.parametrize("dtype", ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"])
def test_every_type_comes_back(any_target, dtype):
    array = np.array([0, 1, 100, -1]).astype(dtype)
    assert pass_through(any_target, array, npy(array)) == ""
    assert_matches(np.load("y.npy"), array, 0)


@pytest.mark.parametrize("shape", [(), (1,), (0, 3)])
def test_scalar_and_empty_arrays(any_target, shape):
    array = np.full(shape, 2.5, np.float32)
    pass_through(any_target, array, npy(array))
    assert_matches(np.load("y.npy"), array, 0)


@pytest.mark.parametrize(
    ("given", "wanted"),
    [("float64", "float32"), ("float64", "float16"), ("int32", "int64"), ("int64", "int32")],
)
def test_conversion_comes_with_a_note(any_target, given, wanted):
    array = np.array([-7.1, 0, 1234.5]).astype(given)
    assert f"converted from {given} to {wanted}" in pass_through(any_target, array.astype(wanted), npy(array))
    assert_matches(np.load("y.npy"), array.astype(wanted), 0)


@pytest.mark.parametrize(("value", "wanted"), [(1e39, "float32"), (7e4, "float16"), (2**31, "int32")])
def test_conversion_refuses_a_value_that_does_not_fit(any_target, value, wanted):
    log = pass_through(any_target, np.zeros(2, wanted), npy(np.array([0, value])), status=1)
    assert "element 1" in log
    assert f"{wanted} cannot hold" in log


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (npy(ARRAY)[:4], "truncated"),
        (npy(ARRAY)[:40], "truncated"),
        (npy(ARRAY)[:-1], "truncated"),
        (npy(ARRAY) * 2, "one array"),
        (npy(ARRAY).replace(b"\n", b"\r\n"), "binary mode"),
        (b"1,2,3\n", "not a .npy file"),
        (npy(ARRAY).replace(b"NUMPY\x01", b"NUMPY\x09"), "version 9"),
        (npy(np.array([{}])), "Python objects"),
        (npy(np.zeros(2, "f4,i4")), "named fields"),
        (npy(ARRAY.astype(np.complex64)), "'<c8'"),
        (npy_with_header("{'descr': '<f4', 'shape': (24,)}"), "damaged"),
        (npy_with_header("{'descr': '<f4', 'fortran_order': False, 'shape': (-24,)}"), "damaged"),
        (npy_with_header(f"{{'descr': '<f4', 'fortran_order': True, 'shape': ({2**62}, 8)}}"), "overflows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_npy(tmp_path, content, cause):
    (tmp_path / "x.npy").write_bytes(content)
    log = tare("run", "never-opened.tare", "-i", "x.npy", status=1).stderr
    assert "x.npy" in log
    assert cause in log


@pytest.mark.parametrize("text", ["x=2x3x4", "x=2X3X4", "x=2,3,4", "x=[2, 3, 4]", "[2,3,4]", "x=(2, 3, 4,)"])
def test_shape_forms(any_target, text):
    engine = any_target.build(small_models.identity(ARRAY, shape=["a", 3, "b"])[0], "--shape", text)
    assert json.loads(tare("inspect", engine, "--json").stdout)["inputs"][0]["shape"] == [2, 3, 4]


@pytest.mark.parametrize("name", ["input:0", "/encoder/in put", "entrée", "a=b", "{}"])
def test_names(any_target, name):
    model, _ = small_models.identity(ARRAY, name, f"{name}=out", shape=["n", 3, 4])
    engine = any_target.build(model, "--shape", f"{name}=2x3x4")
    np.save("lr=1.npy", ARRAY)
    tare("run", engine, "-i", f"{name}=lr=1.npy", "-o", f"{name}=out=lr=2.npy")
    assert_matches(np.load("lr=2.npy"), ARRAY, 0)


@pytest.mark.parametrize("argument", ["x.npy", "features=x.npy"])
def test_run_takes_open_shapes_from_its_inputs(any_target, argument):
    model, inputs = small_models.perceptron("batch")
    onnx.save(model, "open.onnx")
    np.save("x.npy", inputs["features"])
    tare("run", "open.onnx", "--target", any_target.name, "-i", argument, "-o", "y.npy")
    assert_matches(np.load("y.npy"), onnxruntime_outputs(model, inputs)["scores"], 1e-4)


def test_one_engine_serves_a_range_of_shapes(target):
    model, _ = small_models.perceptron("batch")
    engine = target.build(model, "--shape", "features=1x32:4x32:9x32")
    for batch in (1, 5, 9):
        inputs = {"features": small_models.Net().input(batch, 32)}
        actual = target.run(engine, inputs, ["scores"])["scores"]
        assert_matches(actual, onnxruntime_outputs(model, inputs)["scores"], 1e-4)
    report = json.loads(tare("bench", engine, "--shape", "7x32", "--runs", 2, "--json").stdout)
    assert report["inputs"][0]["shape"] == [7, 32]
