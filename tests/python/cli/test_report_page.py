"""The page that `tare report` writes, as a browser shows it."""

import itertools
import json
import re

import numpy as np
import onnx
import pytest

import small_models
from browser import evaluate
from harness import FAKE_GPU, ROOT, Target, tare

GPU_ENGINE = ROOT / "tests/fixtures/format1/sm_90.tare"


@pytest.fixture
def cpu(tmp_path):
    return Target("cpu", tmp_path)


def write_report(engine, folder, *flags, **options):
    tare("report", engine, "-o", folder / "report.html", *flags, **options)
    return folder / "report.html"


def describe(engine):
    return json.loads(tare("inspect", engine, "--json").stdout)


def data_of(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page.read_text(), re.DOTALL)[1])


def test_it_draws_the_arena_the_weights_and_the_nodes(cpu, tmp_path):
    engine = cpu.build(small_models.residual_cnn()[0])
    page, info = write_report(engine, tmp_path), describe(engine)
    assert not re.search(r"\b(src|href)=\"(?!data:)|url\(|@import", page.read_text())
    seen = evaluate(
        page,
        """
        const seen = {
          blocks: all(".block").map((block) => block.getBBox()).map((b) => [b.x, b.y, b.width, b.height]),
          peak: [state.profile.peak, state.profile.steps[state.profile.peak].alive],
          label: one(".peak-label").textContent, lit: all(".block.alive").length,
          listed: texts("#inspector .chosen .name"), layers: texts("#weights .name"),
          nodes: all("tbody tr").map((row) => texts(`[data-step="${row.dataset.step}"] .chips .name`)),
        };
        one("#filter").value = "CONV_0";
        one("#filter").dispatchEvent(new Event("input"));
        return {...seen, found: texts("tbody .chips .name")};
        """,
    )
    profile = data_of(page)["profiles"][0]
    assert len(seen["blocks"]) == len(profile["arena"]) > 3
    for (x, y, width, height), (left, top, across, down) in itertools.combinations(seen["blocks"], 2):
        assert min(x + width - left, left + across - x, y + height - top, top + down - y) < 1, (
            "blocks overlap"
        )

    step, alive = seen["peak"]
    assert alive == info["memory"]["lower_bound"]
    assert seen["label"].endswith(f"at step {step}")
    makers = [
        buffer["name"] for buffer in profile["arena"] if buffer["first_step"] <= step <= buffer["last_step"]
    ]
    assert sorted(seen["listed"]) == sorted(makers)
    assert seen["lit"] == len(makers)

    assert seen["nodes"] == [step["nodes"] for step in info["steps"]]
    largest = max(profile["weights"], key=lambda buffer: buffer["bytes"])
    assert seen["layers"][0] == info["steps"][largest["first_step"]]["nodes"][0]
    assert (
        0
        <= info["memory"]["weights"] - sum(w["bytes"] for w in profile["weights"])
        < 256 * len(profile["weights"])
    )
    assert "Conv_0" in seen["found"]
    assert len(seen["found"]) < sum(map(len, seen["nodes"]))


def test_names_stay_text_in_a_narrow_dark_window(cpu, tmp_path):
    names = [
        "</script><img src=x onerror=document.title=1>",
        "<!--<script>\"'&amp;`${1}`\\u003c{{data}}",
        "é中\u2028\u202e" + "long" * 80,
        "bad####",
    ]
    net, x = small_models.Net(), names[0]
    for name in names:
        x = net.op("MatMul", x, net.normal(64, 64), output=name + "!")
        net.nodes[-1].name = name
    model, _ = net.finish({names[0]: net.input(64, 64)}, {x: np.float32})
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString().replace(b"####", b"\xff\x00\xc3("))
    engine = cpu.build(tmp_path / "m.onnx").rename(tmp_path / "<b>&.tare")
    seen = evaluate(
        write_report(engine, tmp_path),
        """return {nodes: texts("tbody .chips .name"), input: texts("#tensors .name")[0],
                   title: document.title, strays: all("img, h1 b").length,
                   width: [document.documentElement.scrollWidth, innerWidth],
                   paper: getComputedStyle(document.body).backgroundColor};""",
        width=500,
        dark=True,
    )
    assert seen["nodes"] == [*names[:3], "bad\ufffd\0\ufffd("]
    assert seen["input"] == names[0]
    assert seen["title"].startswith("<b>&.tare")
    assert seen["strays"] == 0
    assert seen["width"][0] <= seen["width"][1]
    assert max(map(int, re.findall(r"\d+", seen["paper"]))) < 64


def test_each_profile_is_timed_and_may_have_an_empty_arena(cpu, tmp_path):
    array = np.ones((1, 8), np.float32)
    engine = cpu.build(small_models.identity(array, shape=["batch", 8])[0], "--dim", "batch=1/2:8:32")
    page = write_report(engine, tmp_path, "--profile", "--runs", 2)
    seen = evaluate(
        page,
        """const first = one("#tensors").textContent;
           all("#profiles button")[1].click();
           return [first, ...texts("#tensors, #timeline, #steps-note, thead")];""",
    )
    assert "float32 1\u00d78" in seen[0]
    assert "timed at 8\u00d78" in seen[1]
    assert "The arena is empty" in seen[2]
    assert "Floors need a GPU" in seen[3]
    assert "Time" in seen[4]

    [timing] = data_of(write_report(engine, tmp_path, "--profile", "--runs", 2, "--dim", "batch=5"))[
        "timings"
    ]
    assert (timing["profile"], timing["inputs"][0]["shape"]) == (1, [5, 8])


def test_thousands_of_steps_can_be_zoomed_and_chosen(cpu, tmp_path):
    net, x = small_models.Net(), "x"
    weights = net.normal(4, 4)
    for _ in range(2000):
        x = net.op("MatMul", x, weights)
    engine = cpu.build(net.finish({"x": net.input(4, 4)}, {x: np.float32})[0])
    page = write_report(engine, tmp_path)
    seen = evaluate(
        page,
        """
        const timeline = one("#timeline");
        const point = (type, step) => timeline.dispatchEvent(new PointerEvent(type, {bubbles: true,
          clientX: timeline.getBoundingClientRect().left + axisOf(state.view).x(step + 0.5)}));
        const seen = {steps: state.profile.steps.length, rows: all("tbody tr").length};
        point("pointerdown", 1500), point("pointermove", 1520), point("pointerup", 1549);
        seen.view = [state.view.from, state.view.to, all(".block").length];
        point("pointerdown", 1510), point("pointerup", 1510);
        timeline.dispatchEvent(new KeyboardEvent("keydown", {key: "ArrowRight"}));
        one("#steps > .more").click(), one("#zoom-all").click();
        return {...seen, chosen: texts("#inspector h2, #inspector .chips"), more: all("tbody tr").length,
                whole: state.view.to - state.view.from};
        """,
    )
    assert seen["steps"] == seen["whole"] == 2000
    assert (seen["rows"], seen["more"]) == (200, 700)
    arena = data_of(page)["profiles"][0]["arena"]
    in_view = sum(buffer["last_step"] >= 1500 and buffer["first_step"] < 1550 for buffer in arena)
    assert seen["view"] == [1500, 1550, in_view]
    assert seen["chosen"] == ["Step 1511", "MatMul_1511"]


def test_a_gpus_times_stand_beside_their_floors(tmp_path):
    seen = evaluate(
        write_report(GPU_ENGINE, tmp_path, "--profile", "--runs", 1, env=FAKE_GPU),
        """all("th button").find((button) => button.textContent === "Traffic").click();
           return {order: all("tbody tr").map((row) => Number(row.dataset.step)), rows: texts("tbody tr"),
                   bars: one("path.floor").getAttribute("d"), inspector: one("#inspector").textContent};""",
    )
    traffic = [step["bytes"] for step in describe(GPU_ENGINE)["steps"]]
    assert [traffic[step] for step in seen["order"]] == sorted(traffic, reverse=True)
    assert all(re.search(r"1 ms[\d.]+ .s (arithmetic|bandwidth)", row) for row in seen["rows"])
    assert seen["bars"].count("M") == len(traffic)
    assert "Arithmetic floor" in seen["inspector"]


def test_a_failure_leaves_every_file_as_it_was(tmp_path):
    engine, page = tmp_path / "m.tare", tmp_path / "report.html"
    engine.write_bytes(GPU_ENGINE.read_bytes()[:-1])
    page.write_text("old")
    assert "m.tare" in tare("report", engine, "-o", page, status=1).stderr
    assert "destroy" in tare("report", engine, "-o", engine, status=2).stderr
    assert "tare build" in tare("report", tmp_path / "m.onnx", "-o", page, status=2).stderr
    assert "--profile" in tare("report", engine, "-o", page, "--runs", 3, status=2).stderr
    assert page.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == [engine, page]


def test_it_draws_what_is_resident_and_what_streams(tmp_path):
    net = small_models.Net()
    x = "x"
    for _ in range(8):
        x = net.op("Tanh", net.linear(x, 256, 256))
    # With this many rows, each layer is a step of its own.
    onnx.save(net.finish({"x": net.input(512, 256)}, {x: np.float32})[0], tmp_path / "model.onnx")
    tare("build", tmp_path / "model.onnx", "-o", tmp_path / "model.tare", "--target=sm_90")
    page = write_report(tmp_path / "model.tare", tmp_path, "--weight-budget=1.3M")
    streamed = [step["streamed"] > 0 for step in data_of(page)["profiles"][0]["steps"]]
    seen = evaluate(
        page,
        """return {bars: one("path.streamed").getAttribute("d").split("M").length - 1,
                   legend: texts(".legend > span"), columns: texts("th")};""",
    )
    assert 0 < seen["bars"] == sum(streamed) < len(streamed)
    assert seen["legend"][1].startswith("Staging") and "Streamed" in seen["columns"]
