import threading
import warnings
from typing import Any, Self

from tare import _call, _dlpack, _host, _host_run, _native, _options
from tare._errors import Error, InvalidArgumentError
from tare._gpu_run import GpuRuns
from tare._info import EngineInfo, Shape


class Context:
    """The memory for one run at a time. Threads that share a context take turns.

    It keeps its engine alive, and waits for its work when it is closed or dropped.
    """

    def __init__(self, native: _native.Context, info: EngineInfo, gpu: int | None) -> None:
        """Engine.create_context() makes these."""
        self._lock = threading.Lock()
        self._native: _native.Context | None = native
        self._gpu_runs = None if gpu is None else GpuRuns(native, info, gpu)
        self._info, self._gpu = info, gpu
        self._runs_in_place = _host_run.can_run_in_place(info)

    def run(self, *inputs: Any, out: Any = None, stream: Any = None) -> Any:
        """Runs the engine, as Engine.run() does."""
        values = _call.match_inputs(self._info, inputs)
        outs = _call.match_outputs(self._info, out)
        is_on_gpu = self._is_on_gpu(values, outs)
        with self._lock:
            native = self._require_open()
            if is_on_gpu and self._gpu_runs:
                results = self._gpu_runs.start(values, outs, stream)
            else:
                results = _host_run.run(native, self._info, values, outs, self._runs_in_place)
        return _call.pack_results(self._info, inputs, results)

    def set_seed(self, seed: int) -> None:
        """From now on, random operators draw fresh numbers in each run. One seed gives one series of runs."""
        with self._lock:
            self._require_open().set_seed(_options.integer(seed, "the seed", bits=64))

    def reset_states(self) -> None:
        """Empties each state that grows, and fills the others with zeros, as they were at first."""
        with self._lock:
            self._require_open().reset_states()

    def truncate_states(self, length: int) -> None:
        """Keeps the first `length` rows of each state that grows."""
        with self._lock:
            self._require_open().truncate_states(_options.integer(length, "the length"))

    def get_state(self, name: str) -> _host.Array:
        """A copy in host memory, in the model's type."""
        with self._lock:
            return _host.from_bytes(self._require_open().get_state(_call.find_state(self._info, name)))[0]

    def set_state(self, name: str, value: Any) -> None:
        """Copies it from host memory."""
        number = _call.find_state(self._info, name)
        array = _host.as_input(value, self._info.states[number], "state")
        with self._lock:
            self._require_open().set_state(number, _host.address(array), array.shape)

    def state_shape(self, name: str) -> Shape:
        with self._lock:
            return tuple(self._require_open().state_shape(_call.find_state(self._info, name)))

    def synchronize(self) -> None:
        """Waits for every run so far, lets their tensors go, and raises if one failed."""
        with self._lock:
            if self._gpu_runs:
                self._gpu_runs.finish()

    def close(self) -> None:
        """Waits for its runs, and frees its memory."""
        with self._lock:
            gpu_runs, self._gpu_runs, self._native = self._gpu_runs, None, None
            if gpu_runs:
                gpu_runs.finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def __del__(self) -> None:
        # The tensors that it holds must not go before the GPU is done with them.
        try:
            self.close()
        except InvalidArgumentError as fault:
            warnings.warn(f"a run failed, and no later call could say so: {fault}", RuntimeWarning, 1)
        except (Error, RuntimeError):
            pass  # the GPU is lost, or this is a forked child; at exit, even the Error cannot be made

    def _require_open(self) -> _native.Context:
        if self._native is None:
            raise InvalidArgumentError("this context is closed; create another")
        return self._native

    def _is_on_gpu(self, values: list[Any], outs: list[Any]) -> bool:
        on_host = on_gpu = None
        for kind, tensors, given in (
            ("input", self._info.inputs, values),
            ("`out` for", self._info.outputs, outs),
        ):
            for tensor, value in zip(tensors, given, strict=True):
                if value is None:
                    continue
                what = f"{kind} '{tensor.name}'"
                if (gpu := _dlpack.gpu_of(value, what)) is None:
                    on_host = what
                elif gpu == self._gpu:
                    on_gpu = what
                else:
                    place = "the CPU" if self._gpu is None else f"GPU {self._gpu}"
                    raise InvalidArgumentError(
                        f"{what} is on GPU {gpu}, but the engine is on {place}; move it"
                    )
        if on_host and on_gpu:
            raise InvalidArgumentError(
                f"{on_gpu} is on the GPU, but {on_host} is in host memory; put them in one place"
            )
        return on_gpu is not None
