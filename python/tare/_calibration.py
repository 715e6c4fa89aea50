"""The ranges of a model's tensors, which quantising needs."""

import numbers
from dataclasses import dataclass, field
from typing import Self

from tare import _native, _options
from tare._errors import InvalidArgumentError


@dataclass
class Calibration:
    """Its text is that of TensorRT's calibration caches.

    Attributes:
        ranges: By the tensor's name in the model, the largest magnitude to keep. A layer whose input has none
            is not quantised.
        algorithm: TensorRT takes a cache only if this names its calibrator's algorithm.
    """

    ranges: dict[str, float] = field(default_factory=dict)
    algorithm: str = "EntropyCalibration2"

    @classmethod
    def load(cls, file: _options.File) -> Self:
        return cls(*_native.load_calibration(_options.path(file, "the file")))

    @classmethod
    def from_text(cls, text: str) -> Self:
        return cls(*_native.parse_calibration(_options.text(text, "the text")))

    def save(self, file: _options.File) -> None:
        """Replaces the file atomically."""
        _native.save_calibration(native_calibration(self), _options.path(file, "the file"))

    def to_text(self) -> str:
        return _native.calibration_text(native_calibration(self))


def number(value: object, what: str) -> float:
    if not isinstance(value, numbers.Real):
        raise InvalidArgumentError(f"{what} is {value!r}; give a number")
    return float(value)


def native_calibration(calibration: object) -> tuple[dict[str, float], str]:
    if not isinstance(calibration, Calibration):
        raise InvalidArgumentError(
            f"the calibration is of the type {type(calibration).__name__}; give the result of "
            "tare.calibrate(), or tare.Calibration.load(file)"
        )
    ranges = _options.by_name(calibration.ranges, "ranges", number)
    return ranges, _options.text(calibration.algorithm, "algorithm")
