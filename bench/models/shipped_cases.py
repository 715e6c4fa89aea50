"""Models as people ship them, whose sizes are empty or come from data. Needs no PyTorch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import onnx

from bench.models.cases import Array, relative_error
from bench.models.whole_cases import signal

Tensors = dict[str, Array]
# Gives the inputs of each run in turn. It may call the reference, as a decoder does for its next step.
Runs = Callable[[Callable[[Tensors], Tensors]], Iterator[Tensors]]
LARGEST_BATCH = 4  # of the detector


def _largest_error(actual: Tensors, expected: Tensors) -> float:
    def error(name: str) -> float:
        if actual[name].shape != expected[name].shape:
            return float("inf")
        return relative_error(actual[name], expected[name]) if expected[name].size else 0.0

    return max(map(error, expected))


def _spectral_error(actual: Tensors, expected: Tensors) -> float:
    """For waveforms of one duration, 1 less the correlation of their log spectra over time."""

    def spectrum(wave: Array) -> Array:
        frames = np.lib.stride_tricks.sliding_window_view(wave.ravel(), 1024)[::256]
        levels: Array = np.log(np.abs(np.fft.rfft(frames * np.hanning(1024))) + 0.01)
        return levels.ravel()

    if actual["waveform"].shape != expected["waveform"].shape:
        return float("inf")
    return float(1 - np.corrcoef(spectrum(actual["waveform"]), spectrum(expected["waveform"]))[0, 1])


def _steady_source(model: onnx.ModelProto) -> None:
    """Kokoro's source sums a phase over every sample, and takes the angle of a spectrum that is mostly
    rounding errors. With a plain wave in its place, the rest of the model can be compared exactly."""
    nodes = list(model.graph.node)
    (place,) = (place for place, node in enumerate(nodes) if node.name.endswith("/generator/Concat_3"))
    source, nodes[place].output[0] = nodes[place].output[0], "chaotic"
    text = f"""g () => (float[] y) {{
        zero = Constant<value_float = 0.0>()  axis = Constant<value_int = 2>()
        ones = Pow(chaotic, zero)  times = CumSum(ones, axis)  "{source}" = Sin(times)
    }}"""
    nodes[place + 1 : place + 1] = onnx.parser.parse_graph(text).node
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)


def _detection_error(actual: Tensors, expected: Tensors) -> float:
    """Scores that are all but equal may come in either order, so each box is paired with the nearest."""
    if actual["boxes"].shape != expected["boxes"].shape or not len(expected["boxes"]):
        return float("inf")
    distances = np.abs(expected["boxes"][:, None] - actual["boxes"]).sum(2)
    order = (distances + 1e6 * (expected["labels"][:, None] != actual["labels"])).argmin(1)
    return _largest_error({name: array[order] for name, array in actual.items()}, expected)


def _piper(_: object) -> Iterator[Tensors]:
    for length in (1, 9, 60, 150):
        phonemes = np.random.default_rng(length).integers(14, 60, (1, length))
        phonemes[:, 1::2] = 0  # a pause follows each
        yield {
            "input": phonemes,
            "input_lengths": np.array([length]),
            "scales": np.array([0, 1, 0], np.float32),
        }


def _kokoro(_: object) -> Iterator[Tensors]:
    for length, speed in ((3, 1.0), (14, 1.3), (40, 0.9)):
        random = np.random.default_rng(length)
        tokens = np.pad(random.integers(43, 68, (1, length - 2)), ((0, 0), (1, 1)))
        style = (0.1 * random.standard_normal((1, 256))).astype(np.float32)
        yield {"input_ids": tokens, "style": style, "speed": np.array([speed], np.float32)}


def _images(*shapes: tuple[int, ...], brightness: float = 0) -> Runs:
    def runs(_: object) -> Iterator[Tensors]:
        for shape in shapes:
            image = signal(np.random.default_rng(shape[-1]), shape)
            yield {"image": (0.2 * image + brightness).clip(0, 1) if brightness else image}

    return runs


def _next_token(outputs: Tensors) -> Array:
    token: Array = outputs["logits"][:, -1:].argmax(2)
    return token


def _gpt2(reference: Callable[[Tensors], Tensors]) -> Iterator[Tensors]:
    for batch, prompt in ((1, 1), (2, 21)):
        tokens = np.random.default_rng(prompt).integers(1000, 30000, (batch, prompt))
        cache = {f"past.{number}": np.zeros((batch, 12, 0, 64), np.float32) for number in range(24)}
        for step in range(3):
            inputs: Tensors = {
                "input_ids": tokens,
                "attention_mask": np.ones((batch, prompt + step), np.int64),
                **cache,
            }
            yield inputs
            outputs = reference(inputs)
            tokens = _next_token(outputs)
            cache = {name: outputs[name.replace("past", "present")] for name in cache}


def _whisper(reference: Callable[[Tensors], Tensors]) -> Iterator[Tensors]:
    parts = [
        f"{layer}.{side}.{part}"
        for layer in range(4)
        for side in ("decoder", "encoder")
        for part in ("key", "value")
    ]
    for batch in (1, 2):
        heard = {"encoder_hidden_states": signal(np.random.default_rng(batch), (batch, 1500, 384))}
        tokens = np.tile([50258, 50259, 50359, 50363], (batch, 1))
        cache = {f"past_key_values.{part}": np.zeros((batch, 6, 0, 64), np.float32) for part in parts}
        for step in range(3):
            inputs = {"input_ids": tokens, "use_cache_branch": np.array([step > 0]), **heard, **cache}
            yield inputs
            outputs = reference(inputs)
            tokens = _next_token(outputs)
            cache |= {
                f"past_key_values.{part}": outputs[f"present.{part}"]
                for part in parts
                if step == 0 or "decoder" in part
            }


@dataclass(frozen=True)
class ShippedModel:
    flags: list[str]
    runs: Runs
    hub_file: tuple[str, str] | None = None  # without one, it is exported with seeded weights
    error: Callable[[Tensors, Tensors], float] = _largest_error
    tolerance: float = 1e-4
    edit: Callable[[onnx.ModelProto], None] | None = None


_PHOTOS = _images((3, 480, 640), (3, 333, 250), (3, 401, 700), brightness=0.5)
_PHOTO_FLAGS = ["--dim=height=240:480:720", "--dim=width=240:640:720"]
_KOKORO = ShippedModel(
    ["--dim=sequence_length=3:50:128", "--bound=/encoder/Range=400"],
    _kokoro,
    ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
)
MODELS = {
    "piper": ShippedModel(
        ["--dim=batch_size=1", "--dim=phonemes=1:100:400", "--bound=/Range=2000"],
        _piper,
        ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    ),
    # onnxruntime differs from itself by 0.07 once its STFT is replaced by the equal convolution.
    "kokoro": replace(_KOKORO, error=_spectral_error, tolerance=0.15),
    "kokoro_steady": replace(_KOKORO, edit=_steady_source),
    "faster_rcnn": ShippedModel(_PHOTO_FLAGS, _PHOTOS, error=_detection_error),
    "mask_rcnn": ShippedModel(_PHOTO_FLAGS, _PHOTOS, error=_detection_error),
    "swin": ShippedModel(
        ["--dim=height=256:300:512", "--dim=width=256:340:512"],
        _images((1, 3, 300, 340), (1, 3, 256, 512), (1, 3, 448, 257), (1, 3, 511, 399)),
    ),
    "gpt2": ShippedModel(
        ["--dim=batch=1:1:2", "--dim=tokens=1:1:64", "--dim=past=0:128:512", "--dim=total=1:129:576"], _gpt2
    ),
    "whisper": ShippedModel(
        [
            *("--dim=batch_size=1:1:2", "--dim=decoder_sequence_length=1:1:8"),
            *("--dim=encoder_sequence_length / 2=1500", "--dim=encoder_sequence_length_out=0:1500:1500"),
            "--dim=past_decoder_sequence_length=0:64:440",
        ],
        _whisper,
        ("Xenova/whisper-tiny", "onnx/decoder_model_merged.onnx"),
    ),
    "yolo": ShippedModel(
        [f"--dim=batch=1:2:{LARGEST_BATCH}"],
        _images(*((batch, 3, 320, 320) for batch in (2, 1, LARGEST_BATCH))),
    ),
}
