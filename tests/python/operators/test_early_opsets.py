"""The forms that operators had before opset 7."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from operator_model import Model, refusal

DATA = Path(onnx.__file__).parent / "backend/test/data"
EXPORTS = [
    "test_BatchNorm2d_eval",
    "test_PReLU_2d_multiparam",
    "test_Linear",
    "test_AvgPool2d",
    "test_Softmin",
]


@pytest.mark.parametrize("name", EXPORTS)
def test_what_pytorch_exported_at_opset_6(target, name):
    case = DATA / "pytorch-converted" / name
    model = onnx.load(case / "model.onnx")
    assert model.opset_import[0].version == 6
    x, y = (onnx.load_tensor(case / f"test_data_set_0/{kind}_0.pb") for kind in ("input", "output"))
    inputs = {model.graph.input[0].name: numpy_helper.to_array(x)}
    target.check(model, inputs, expected={model.graph.output[0].name: numpy_helper.to_array(y)})


def test_the_first_opset(target):
    m = Model(opset=1)
    x, row = m.normal(2, 3, 4, 3), m.normal(3)
    name = m.input(x)
    expected = {
        m.add("Add", name, row, broadcast=1, axis=1): x + row[:, None, None],
        m.add("Mul", name, row, broadcast=1): x * row,
        m.add("Relu", name, consumed_inputs=[0]): np.maximum(x, 0),
        m.add("Cast", name, to="INT32"): x.astype(np.int32),
        m.add("Concat", name, name): np.concatenate([x, x], 1),
        m.add("Reshape", name, shape=[0, -1]): x.reshape(2, -1),
        m.add("Pad", name, paddings=[0, 0, 1, 0, 0, 0, 0, 2]): np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 2)]),
        m.add("Tile", name, np.float32(2), np.float32(2)): np.tile(x, (1, 1, 2, 1)),
        m.add("Upsample", name, height_scale=2.0, width_scale=3.0): x.repeat(2, 2).repeat(3, 3),
        m.add("Dropout", name, is_test=1): x,
    }
    target.check(m.proto(), m.inputs, expected=expected)


def test_dropout_for_training_is_refused(tmp_path):
    m = Model(opset=6)
    m.add("Dropout", m.input(m.normal(3)))
    assert "evaluation mode" in refusal(m, tmp_path)
