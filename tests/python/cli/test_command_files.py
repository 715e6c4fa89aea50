"""Inputs as .npz archives, ONNX tensors and raw bytes, and names whose accents are written either way."""

import io
import json
import pickle
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import small_models
from harness import assert_matches, tare

MODEL, INPUTS = small_models.sum_and_difference()
LEFT, RIGHT = INPUTS.values()


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(MODEL, "two.onnx")


def subtract(*flags, model="two.onnx"):
    """Checks the answer, and returns the log."""
    log = tare("run", model, *flags, "-o", "difference=y.npy").stderr
    assert_matches(np.load("y.npy"), LEFT - RIGHT, 0)
    return log


def copy(array, *flags, shape=None, status=0):
    """Runs a model that copies an input like `array` to y.npy. Returns the log."""
    onnx.save(small_models.identity(array, shape=shape)[0], "copy.onnx")
    return tare("run", "copy.onnx", *flags, "-o", "y.npy", status=status).stderr


def archive(members, **options):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", **options) as zip_file:
        for name, content in members.items():
            zip_file.writestr(name, content)
    return file.getvalue()


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("is_zip64", [False, True])
def test_one_archive_gives_several_inputs(any_target, monkeypatch, save, is_zip64):
    if is_zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)  # as for a file of over 4 GiB
    save("x.npz", labels=np.array(["cat", "dog"]), right=np.asfortranarray(RIGHT), left=LEFT.astype(">f4"))
    assert (b"PK\x06\x06" in Path("x.npz").read_bytes()) == is_zip64
    assert "labels" not in subtract("-i", "x.npz")
    subtract("-i", "x.npz", model=any_target.build(MODEL))


def test_an_array_larger_than_a_chunk():
    array = small_models.Net().input(300, 301)
    np.savez_compressed("x.npz", any_name=array)
    copy(array, "-i", "x.npz")
    assert_matches(np.load("y.npy"), array, 0)


def test_choosing_from_archives():
    np.savez("both.npz", left=LEFT, right=0 * RIGHT)
    np.savez("one.npz", RIGHT)
    subtract("-i", "left=both.npz", "-i", "right=one.npz")
    subtract("-i", "both.npz", "--constant", "right=one.npz")
    np.savez("unnamed.npz", LEFT, RIGHT)
    assert "in order to 'left', 'right'" in subtract("-i", "unnamed.npz")


def test_a_misnamed_array_gets_the_nearest_match():
    np.savez("x.npz", left=LEFT, rigth=RIGHT)
    log = tare("bench", "two.onnx", "--runs", 1, "-i", "x.npz").stderr
    assert "warning: x.npz: the array 'rigth' is no input, and is left out; did you mean 'right'?" in log
    assert "did you mean 'rigth'" in tare("run", "two.onnx", "-i", "right=x.npz", status=1).stderr
    np.savez("x.npz", lefft=LEFT)
    assert "did you mean 'left'" in tare("run", "two.onnx", "-i", "x.npz", status=1).stderr


@pytest.mark.parametrize("dtype", ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"])
def test_tensor_protos_and_raw_bytes_of_every_type(dtype):
    array = np.array([[0, 1], [100, -1]]).astype(dtype)
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    onnx.save_tensor(numpy_helper.from_array(array, "another"), "raw.pb")
    onnx.save_tensor(helper.make_tensor("", kind, array.shape, array.flatten()), "typed.pb")
    array.tofile("x.bin")
    for file in ("raw.pb", "typed.pb", "x.bin"):
        copy(array, "-i", file)
        assert_matches(np.load("y.npy"), array, 0)


def test_tensor_protos_find_their_inputs():
    onnx.save_tensor(numpy_helper.from_array(LEFT, "left"), "input_1.pb")
    onnx.save_tensor(numpy_helper.from_array(RIGHT, "right"), "b.pb")
    subtract("-i", "b.pb", "-i", "input_1.pb")
    onnx.save_tensor(numpy_helper.from_array(LEFT), "input_0.pb")
    onnx.save_tensor(numpy_helper.from_array(RIGHT), "input_1.pb")
    assert "by its number" in subtract("-i", "input_1.pb", "-i", "input_0.pb")
    subtract("-i", "left=input_0.pb", "--constant", "b.pb")


def test_raw_inputs_and_constants():
    LEFT.tofile("left")
    RIGHT.tofile("right.txt")
    assert "read left as raw float32 2x3" in subtract("-i", "left=left", "--constant", "right=right.txt")
    assert "NAME=" in tare("run", "two.onnx", "-i", "left", status=1).stderr


def test_the_shape_of_raw_bytes(any_target):
    array = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    array.tofile("x.raw")
    for shape, flags in [
        (["n", 3, 4], []),
        (["n", "m", 4], ["--shape", "2x3x4"]),
        (["n", "m", 4], ["--dim", "n=2", "--dim", "m=3"]),
    ]:
        copy(array, "-i", "x.raw", *flags, shape=shape)
        assert_matches(np.load("y.npy"), array, 0)
    assert "add --shape 'x=SHAPE'" in copy(array, "-i", "x.raw", shape=["n", "m", 4], status=1)
    assert "a multiple of 80" in copy(array, "-i", "x.raw", shape=["n", 5, 4], status=1)

    model = small_models.identity(array, shape=["n", "m", 4])[0]
    engine = any_target.build(model, "--shape", "1x1x4:2x2x4:6x6x4")
    tare("run", engine, "-i", "x.raw", "--shape", "6x1x4", "-o", "y.npy")
    assert_matches(np.load("y.npy"), array.reshape(6, 1, 4), 0)
    np.save("x.npy", array)
    assert "has the shape 2x3x4" in tare("run", engine, "-i", "x.npy", "--shape", "6x1x4", status=2).stderr


@pytest.mark.parametrize("start", [b"<", b"PK", b"\x80\x02", b"\xff\xd8\xff", b"\x1f\x8b"])
def test_raw_pixels_may_start_like_another_format(start):
    array = np.frombuffer(start.ljust(16, b"a"), np.uint8)
    array.tofile("x.raw")
    copy(array, "-i", "x.raw")
    assert_matches(np.load("y.npy"), array, 0)


STORED = archive({"x.npy": npy(LEFT)})
PROTO = numpy_helper.from_array(LEFT).SerializeToString()
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
PAGE = b"\xef\xbb\xbf\n<!DOCTYPE html>\n<html>"
CHECKPOINT = archive({"model/data.pkl": b"\x80\x02", "model/data/0": b""})


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.npz", b"", "empty"),
        ("x.npz", STORED[:-30], "truncated"),
        ("x.npz", STORED.replace(LEFT.tobytes(), RIGHT.tobytes()), "damaged"),
        ("x.npz", archive({"x.npy": npy(LEFT)}, compression=zipfile.ZIP_LZMA), "kind of compression"),
        ("x.npz", archive({"x.npy": npy(np.array([{}]))}), "array 'x': it holds pickled"),
        ("x.npz", archive({"notes.txt": b""}), "no .npy file"),
        ("x.npz", POINTER, "git lfs pull"),
        ("x.npy", PAGE, "HTML page"),
        ("x.bin", CHECKPOINT, "PyTorch"),
        ("x.pt", pickle.dumps([1.0]), "PyTorch"),
        ("x.pb", b"", "empty"),
        ("x.pb", PROTO[:-1], "truncated"),
        ("x.pb", PROTO.replace(b"\x08\x03", b"\x08\x04", 1), "2x4 tensor needs 32"),
        ("x.pb", MODEL.SerializeToString(), "no ONNX TensorProto"),
        ("x.pb", numpy_helper.from_list([LEFT]).SerializeToString(), "no ONNX TensorProto"),
        ("x.pb", numpy_helper.from_array(np.array(["a"])).SerializeToString(), "element type 8"),
        ("x.raw", LEFT.astype(np.float64).tobytes(), "as if each element had 8 bytes and not 4"),
        ("x.raw", b"", "it has 0 bytes"),
        ("x.raw", b"\x89PNG\r\n\x1a\n".ljust(LEFT.nbytes), "an image"),
        ("x.JPG", LEFT.tobytes(), "an image"),
        ("x.txt", b"1 2 3\r\n4 5 6".ljust(LEFT.nbytes), "this is text"),
        ("x.csv", b"1,2,3\n4,5,6".ljust(LEFT.nbytes), "this is text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(name, content, cause):
    Path(name).write_bytes(content)
    log = copy(LEFT, "-i", name, status=1)
    assert f"{name}: " in log
    assert cause in log


@pytest.mark.parametrize(
    ("content", "cause"),
    [(POINTER, "LFS"), (PAGE, "HTML"), (CHECKPOINT, "PyTorch")],
    ids=["pointer", "page", "checkpoint"],  # an archive holds the time, and workers must agree on names
)
@pytest.mark.parametrize("name", ["model.onnx", "model.pt"])
def test_other_files_given_as_the_model(name, content, cause):
    Path(name).write_bytes(content)
    assert cause in tare("bench", name, status=1).stderr


@pytest.mark.parametrize(("stored", "typed"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_accents_match_however_they_are_written(any_target, stored, typed):
    names = ["entrée/한글:0", "coût=é", "durée"]
    own_input, own_output, own_dim = (unicodedata.normalize(stored, name) for name in names)
    name, output, dim = (unicodedata.normalize(typed, name) for name in names)
    model = small_models.identity(LEFT, own_input, own_output, shape=[own_dim, 3])[0]
    np.save("x.npy", LEFT)
    np.savez("x.npz", **{name: LEFT, "other": RIGHT})
    for flag in (["--shape", f"{name}=1x3:2x3:4x3"], ["--dim", f"{dim}=1:2:4"]):
        engine = any_target.build(model, *flag)
    assert json.loads(tare("inspect", engine, "--dim", f"{dim}=3", "--json").stdout)["inputs"][0][
        "shape"
    ] == [3, 3]
    for source in (engine, "model.onnx"):
        for file in (f"{name}=x.npy", "x.npz"):
            Path("y.npy").unlink(missing_ok=True)
            tare("run", source, "-i", file, "-o", f"{output}=y.npy")
            assert_matches(np.load("y.npy"), LEFT, 0)
