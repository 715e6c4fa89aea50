"""--dim, several profiles, and the memory for a shape."""

import json

import numpy as np
import onnx
import pytest

import small_models
from harness import assert_matches, onnxruntime_outputs, tare
from small_models import Net


def inspect(engine, *flags):
    return json.loads(tare("inspect", engine, "--json", *flags).stdout)


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def compare(target, engine, model, inputs, tolerance=1e-4):
    expected = onnxruntime_outputs(model, inputs)
    for name, actual in target.run(engine, inputs, expected).items():
        assert_matches(actual, expected[name], tolerance, name)


def refusal(tmp_path, model, *flags, status=1):
    onnx.save(model, tmp_path / "refused.onnx")
    flags = ["-o", tmp_path / "refused.tare", "--target", "cpu", *flags]
    return tare("build", tmp_path / "refused.onnx", *flags, status=status).stderr


def run_refusal(engine, **inputs):
    flags = []
    for name, array in inputs.items():
        np.save(engine.with_name(f"{name}.npy"), array)
        flags.append(f"--input={name}={engine.with_name(f'{name}.npy')}")
    return tare("run", engine, *flags, status=1).stderr


def joined(first, second, op="Concat"):
    """Two inputs with these declared shapes."""
    net = Net()
    net.op(op, "a", "b", output="y", **({"axis": 0} if op == "Concat" else {}))
    return net.finish({"a": noise(1), "b": noise(1)}, {"y": np.float32}, {"a": first, "b": second})[0]


def small_cnn():
    net = Net()
    x = net.op("Relu", net.conv_norm("image", 3, 32, 3, stride=2))
    x = net.op("Relu", net.conv_norm(x, 32, 32, 3, group=32))
    x = net.op("Relu", net.conv_norm(x, 32, 96, 3))
    x = net.op("Flatten", net.op("GlobalAveragePool", net.op("Identity", x, output="features")))
    net.op("Relu", net.linear(x, 96, 200), output="scores")
    outputs = {"features": np.float32, "scores": np.float32}
    return net.finish({"image": noise(1)}, outputs, {"image": ["batch", 3, "height", "width"]})[0]


def halved_and_doubled(times):
    net = Net()
    x = "image"
    for _ in range(times):
        x = net.op("MaxPool", x, kernel_shape=[2, 1], strides=[2, 1])
    x = net.op("Resize", x, "", net.constant([1, 1, 2**times, 1]))
    net.op("Concat", "image", x, axis=1, output="y")
    return net.finish({"image": noise(1)}, {"y": np.float32}, {"image": [1, 2, "height", "width"]})[0]


def test_dim_gives_every_axis_of_that_name_its_range(target):
    model = joined(["rows", "width"], [2, "width"])
    engine = target.build(model, "--dim", "rows=1:3:9", "--dim", "width=2:4:70")
    a, b = inspect(engine)["inputs"]
    assert (a["range"]["max"], b["range"]["min"], a["dim_names"]) == ([9, 70], [2, 2], ["rows", "width"])
    for rows, width in [(1, 2), (9, 70), (4, 33)]:
        compare(target, engine, model, {"a": noise(rows, width), "b": noise(2, width)})


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("", 1, "--dim rows=MIN:OPT:MAX --dim width=MIN:OPT:MAX"),
        ("--dim rows=2", 1, "that is --dim width=MIN:OPT:MAX"),
        ("--dim rowz=2", 1, "no dimension 'rowz'; did you mean 'rows'"),
        ("--dim rows=4:2:8 --dim width=1", 1, "'rows' is given as 4:2:8, but a range needs"),
        ("--dim rows=1:2:8 --shape a=2x5", 1, "its shape gives 'rows' as 2, but --dim gives it as 1:2:8"),
        ("--dim rows=2 --dim width=5/3:1:2", 1, "profile 1: the dimension 'width'"),
        ("--dim rows=2 --dim rows=3", 2, "already has a size"),
        ("--dim rows=2x3", 2, "cannot read"),
        ("--dim 2", 2, "cannot read"),
        ("--dim rows=2/", 2, "cannot read"),
        ("--dim rows=1/2 --dim width=1/2/3", 2, "has 3 profiles, but another flag has 2"),
    ],
)
def test_a_wrong_range_is_named(tmp_path, flags, status, words):
    assert words in refusal(tmp_path, joined(["rows", "width"], [2, "width"]), *flags.split(), status=status)


@pytest.mark.parametrize(
    ("formula", "size"), [("2*s0", 10), ("s0 + 1", 6), ("(s0//2)*3 - 1", 5), ("s0*s0 - s0 % 3", 23)]
)
def test_a_formula_follows_its_names(any_target, formula, size):
    model = joined([formula], ["s0"])
    engine = any_target.build(model, "--dim", "s0=2:3:8")
    assert inspect(engine, "--dim", "s0=5")["inputs"][0]["shape"] == [size]
    compare(any_target, engine, model, {"a": noise(size), "b": noise(5)})
    assert "'a'" in run_refusal(engine, a=noise(size + 2), b=noise(5))


def test_a_name_that_only_formulas_use(any_target, tmp_path):
    model = joined(["4*s0 + 1"], ["2*s0"])
    assert "that is --dim s0=MIN:OPT:MAX" in refusal(tmp_path, model)
    engine = any_target.build(model, "--dim", "s0=1:2:8")
    compare(any_target, engine, model, {"a": noise(13), "b": noise(6)})
    assert "takes 5 to 33 in steps of 4" in run_refusal(engine, a=noise(14), b=noise(6))
    assert "size of 's0', which only formulas" in refusal(
        tmp_path, joined(["s0//2"], [1]), "--dim", "s0=2:4:8"
    )


@pytest.mark.parametrize("name", ["batch-size", "s0 + 1", "Max(1, s0)"])
def test_a_name_with_a_range_of_its_own_is_a_label(any_target, name):
    model = joined([name], ["s0"])
    engine = any_target.build(model, "--dim", "s0=1:2:8", "--dim", f"{name}=1:5:20")
    compare(any_target, engine, model, {"a": noise(17), "b": noise(3)})


def test_a_range_is_narrowed_to_the_steps_that_the_model_needs(target):
    model = halved_and_doubled(2)
    engine = target.build(model, "--dim", "height=24:48:96", "--dim", "width=24:48:96")
    assert "in steps of 1x1x4x1" in tare("inspect", engine, "--dim", "height=26", status=1).stderr
    for height, width in [(24, 96), (28, 25), (92, 31)]:
        compare(target, engine, model, {"image": noise(1, 2, height, width)})

    # The ends of this range are no multiples, so each shape is checked as it comes.
    engine = target.build(model, "--dim", "height=23:48:97", "--dim", "width=2")
    compare(target, engine, model, {"image": noise(1, 2, 28, 2)})
    with pytest.raises(AssertionError, match="two sizes to be equal, but they are 24 and 26"):
        target.run(engine, {"image": noise(1, 2, 26, 2)}, [])


def test_unnamed_sizes_are_tied_only_where_the_model_needs_it(any_target):
    flags = ["--shape", "a=1x1:2x2:8x8", "--shape", "b=1x1:2x2:8x8"]
    model = joined([None, None], [None, None])
    engine = any_target.build(model, *flags)
    compare(any_target, engine, model, {"a": noise(3, 5), "b": noise(7, 5)})
    assert "'a[1]' is 5 in input 'a'" in run_refusal(engine, a=noise(3, 5), b=noise(3, 4))


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_profiles_share_one_copy_of_the_weights(target, precision):
    model = small_cnn()
    ranges = {
        "batch": ["1", "2:8:16", "32"],
        "height": ["8", "5:24:40", "56"],
        "width": ["8", "5:24:40", "56"],
    }
    flags = ["--precision", precision]
    alone = inspect(target.build(model, *flags, *(f"--dim={name}={r[1]}" for name, r in ranges.items())))
    engine = target.build(model, *flags, *(f"--dim={name}={'/'.join(r)}" for name, r in ranges.items()))
    info = inspect(engine)
    assert info["memory"]["weights"] == alone["memory"]["weights"] > 100_000 / (1 + (precision == "fp16"))
    assert engine.stat().st_size < info["memory"]["code"] + 1.5 * alone["memory"]["weights"]
    assert info["memory"]["activations"] == max(p["memory"]["activations"] for p in info["profiles"])
    if (target.name, precision) == ("cuda", "fp16") and info["target"] == "sm_90":
        tactics = [{s["kernel"] for s in p["steps"] if "hopper" in s["kernel"]} for p in info["profiles"]]
        assert tactics[0] != tactics[2]
    for profile, shape in [(0, [1, 3, 8, 8]), (1, [3, 3, 37, 5]), (2, [32, 3, 56, 56])]:
        assert inspect(engine, "--shape", shape)["profile"] == profile
        if target.can_run:
            compare(target, engine, model, {"image": noise(*shape)}, 1e-2 if precision == "fp16" else 1e-4)


def test_profiles_share_their_kernels(target):
    model = small_models.perceptron("batch")[0]
    alone = inspect(target.build(model, "--dim", "batch=1:4:8"))
    assert (
        inspect(target.build(model, "--dim", "batch=1:4:8/1:4:16"))["memory"]["code"]
        == alone["memory"]["code"]
    )


def test_the_memory_for_a_shape_is_near_a_fixed_engines(target):
    model, sizes = small_cnn(), ["--dim=batch=4", "--dim=height=200", "--dim=width=120"]
    fixed = inspect(target.build(model, *sizes))["memory"]
    engine = target.build(model, "--dim=batch=1:8:32", "--dim=height=8:64:512", "--dim=width=8:64:512")
    whole, sized = inspect(engine)["memory"], inspect(engine, *sizes)["memory"]
    assert sized["io"] == fixed["io"]
    assert (
        sized["lower_bound"] <= sized["activations"] <= 1.1 * fixed["activations"] < whole["activations"] / 50
    )
    assert inspect(engine, "--dim=batch=4")["inputs"][0]["shape"] == [4, 3, 512, 512]
    assert "did you mean 'batch'" in tare("inspect", engine, "--dim=bach=4", status=1).stderr


def test_every_command_takes_several_profiles(any_target):
    engine = any_target.build(
        joined(["rows", "width"], [2, "width"]), "--dim=rows=1/4:8:9", "--dim=width=3/5:6:7"
    )
    assert tare("inspect", engine).stdout.count("Profile ") == 2
    assert "they fit" in tare("doctor", engine).stdout
    report = json.loads(tare("bench", engine, "--dim=rows=5", "--runs=2", "--profile", "--json").stdout)
    assert (report["profile"], [entry["shape"] for entry in report["inputs"]]) == (1, [[5, 6], [2, 6]])
    assert "no one profile takes" in run_refusal(engine, a=noise(1, 3), b=noise(2, 5))


def test_the_memory_limit_bounds_every_profile(any_target, tmp_path):
    model, flags = small_cnn(), ["--dim=batch=1/16/24", "--dim=height=48", "--dim=width=48"]
    del model.graph.output[0]
    whole = inspect(any_target.build(model, *flags))["memory"]
    limit = whole["total"] - whole["activations"] // 2
    engine = any_target.build(model, *flags, "--memory-limit", limit)
    assert inspect(engine)["memory"]["total"] <= limit
    for batch in (1, 16, 24):
        compare(any_target, engine, model, {"image": noise(batch, 3, 48, 48)})
    least = int(refusal(tmp_path, model, *flags, "--memory-limit=1").split("would do is ")[1].split()[0])
    assert inspect(any_target.build(model, *flags, "--memory-limit", least))["memory"]["total"] <= least


def test_ten_thousand_changes_of_shape_and_address_grow_nothing(target):
    engine = target.build(small_models.perceptron("batch")[0], "--dim", "batch=1:8:100/101:500:3000")
    target.skip_unless_runnable()
    assert "No growth" in tare("soak", engine, "--vary-shapes", "--threads=1", "--cycles=10000").stdout
