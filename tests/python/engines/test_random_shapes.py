"""No valid model is refused for its shapes, or wrong. TARE_RANDOM_MODELS=FIRST:END chooses the seeds."""

import contextlib
import os
import subprocess
import sys

import numpy as np
import pytest

import tare
from harness import emulated_gpu
from random_shapes import BOUND, RandomModel

FIRST, END = map(int, os.environ.get("TARE_RANDOM_MODELS", "0:200").split(":"))
BATCH = 10


def check(target, model, **options):
    options = {"dims": model.dims, "bounds": {"*": BOUND}, **options}
    built = tare.build(model.proto(), target=target.name if target.can_run else "sm_90", **options)
    if not target.can_run:
        return
    with tare.load(built, threads=1).create_context() as context:
        for inputs in model.dropped:
            with contextlib.suppress(tare.InvalidArgumentError, tare.LimitExceededError):
                context.run(inputs)
        # Twice, since a GPU replays a run whose shapes it has seen.
        for inputs, expected in (
            run for run in zip(model.runs, model.expected, strict=True) for _ in range(2)
        ):
            for name, actual in context.run(inputs).items():
                assert actual.shape == expected[name].shape, name
                scale = np.abs(expected[name]).max(initial=1)
                np.testing.assert_allclose(actual, expected[name], rtol=0, atol=1e-4 * scale, err_msg=name)


@pytest.mark.parametrize("first", range(FIRST, END, BATCH))
def test_random_models(target, first):
    if not target.can_run and first > FIRST:
        pytest.skip("one batch is compiled where there is no GPU")
    failures = []
    for seed in range(first, min(first + BATCH, END)):
        model = RandomModel(seed)
        try:
            check(target, model)
        except (tare.Error, AssertionError) as error:
            failures.append(f"seed {seed}, of {' '.join(model.motifs)}: {' '.join(str(error).split())[:300]}")
    assert not failures, "\n".join(failures)


def test_no_node_loads_from_a_tensor_that_data_has_emptied(tmp_path):
    """Only the emulator sees a load just outside the arena. This seed slices an empty axis from its end."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path}"]
    environment = {**emulated_gpu(), "TARE_RANDOM_MODELS": "130:131"}
    case = f"{__file__}::test_random_models[cuda-130]"
    done = subprocess.run(
        [*command, "--require-target=cuda", case], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout + done.stderr
