"""The TensorRT runtime on a fake driver. This proves the order of calls, not that TensorRT ran.

As on a GPU, nothing queued on a stream happens until it is synchronised, copies need pinned
memory, and every call needs a context that is current on its own thread. As in pycuda, what is
dropped without that context is leaked.
"""

import gc
import random
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

from stream_hoi import EngineError
from stream_hoi.engine.manifest import TENSORRT, Manifest
from stream_hoi.engine.runtimes import cuda, plan
from stream_hoi.engine.runtimes.tensorrt import TensorRtRuntime
from stream_hoi.model.config import DEFAULT_MODEL, ModelConfig
from stream_hoi.video import hardware

INPUTS, OUTPUTS = ("patches", "queries"), ("scores", "negated", "doubled")
SCORES = ["scores"]


class Resource(SimpleNamespace):
    def __int__(self):
        return self.handle


class Driver:
    Error = OSError

    def __init__(self):
        self.memory, self.streams, self.pinned, self.uploads = {}, {}, [], 0
        self.thread, self.downloads = threading.local(), 0
        self.held, self.stream_flags, self.is_full = [], [], False

    def hold(self, resource, name):
        def free():
            if getattr(self.thread, "current", False):
                self.held.remove(name)

        self.held.append(name)
        weakref.finalize(resource, free)
        return resource

    def init(self):
        context = SimpleNamespace(
            push=lambda: setattr(self.thread, "current", True),
            pop=lambda: setattr(self.thread, "current", False),
        )
        self.Device = lambda _: SimpleNamespace(retain_primary_context=lambda: context)

    def Stream(self, flags=0):
        def synchronize():
            while queue:
                queue.pop(0)()

        self.stream_flags.append(flags)
        queue = self.streams[handle := len(self.streams) + 1] = []
        return self.hold(Resource(handle=handle, queue=queue, synchronize=synchronize), "stream")

    def pagelocked_empty(self, size, dtype):
        self.pinned.append(weakref.ref(array := np.zeros(size, dtype)))
        return self.hold(array, "pinned")

    def mem_alloc(self, size):
        assert self.thread.current
        if self.is_full:
            raise self.Error("out of memory")
        block = np.zeros(size // 4, np.float32)
        self.memory[id(block)] = block
        return self.hold(Resource(handle=id(block)), "device")

    def at(self, address, shape):
        return self.memory[int(address)][: np.prod(shape)].reshape(shape)

    def memcpy_htod_async(self, address, host, stream):
        self.uploads += 1
        self._queue(stream, host, lambda: np.copyto(self.at(address, host.shape), host))

    def memcpy_dtoh_async(self, host, address, stream):
        self.downloads += 1
        self._queue(stream, host, lambda: np.copyto(host, self.at(address, host.shape)))

    def _queue(self, stream, host, work):
        assert self.thread.current
        assert any(host.base is pinned() for pinned in self.pinned)
        stream.queue.append(work)


class Context:
    """Runs the plan `scores = patches @ queries.T`, negated and doubled too. Batches go up to 4."""

    def __init__(self, driver):
        self._driver, self._shapes, self._addresses = driver, {}, {}

    def set_input_shape(self, name, shape):
        self._shapes[name] = shape
        return shape[0] <= 4

    def get_tensor_shape(self, name):
        return self._shapes.get(name) or (self._shapes["patches"][0], self._shapes["queries"][0])

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return True

    def execute_async_v3(self, handle):
        at = {n: self._driver.at(a, self.get_tensor_shape(n)) for n, a in self._addresses.items()}
        queue = self._driver.streams[handle]
        queue.append(lambda: np.matmul(at["patches"], at["queries"].T, out=at["scores"]))
        queue.append(lambda: np.negative(at["scores"], out=at["negated"]))
        queue.append(lambda: np.multiply(at["scores"], 2, out=at["doubled"]))
        return True


def shuffled(seed):
    """TensorRT promises no order for a plan's tensors."""
    return random.Random(seed).sample(INPUTS + OUTPUTS, len(INPUTS + OUTPUTS))


def fake_tensorrt(driver, seed=0):
    names = shuffled(seed)
    engine = SimpleNamespace(
        num_io_tensors=len(names),
        get_tensor_name=names.__getitem__,
        get_tensor_mode=lambda name: "out" if name in OUTPUTS else "in",
        get_tensor_dtype=lambda _: np.float32,
        create_execution_context=lambda: driver.hold(Context(driver), "context"),
    )

    def runtime(logger):
        def deserialize(content):
            return engine if content == b"plan" else logger.log("error", "Wrong architecture.")

        return SimpleNamespace(deserialize_cuda_engine=deserialize)

    module = ModuleType("tensorrt")
    vars(module).update(
        __spec__=ModuleSpec("tensorrt", None),
        __version__="11.4",
        ILogger=type("ILogger", (), {"ERROR": "error", "INTERNAL_ERROR": "internal"}),
        TensorIOMode=SimpleNamespace(INPUT="in", OUTPUT="out"),
        Runtime=runtime,
        nptype=np.dtype,
    )
    return module


@pytest.fixture
def driver(monkeypatch):
    fake = Driver()
    monkeypatch.setitem(sys.modules, "pycuda.driver", fake)
    monkeypatch.setitem(sys.modules, "tensorrt", fake_tensorrt(fake))
    monkeypatch.setattr(cuda, "_first_gpu", lambda: ("Fake GPU", (8, 6)))
    monkeypatch.setattr(cuda, "is_installed", lambda: True)
    yield fake
    plan.logger.cache_clear()


def load(folder, content=b"plan"):
    (file := folder / "model.plan").write_bytes(content)
    config = ModelConfig.of(DEFAULT_MODEL)
    return TensorRtRuntime(
        file, Manifest(config=config, profile=TENSORRT, entry_width=1, builder="tensorrt 10")
    )


def numbers(*shape):
    return np.random.default_rng(shape).random(shape, np.float32)


def test_batches_of_changing_size_from_several_threads_get_their_own_results(driver, tmp_path):
    runtime = load(tmp_path)
    batches = [
        {"patches": numbers(1 + n % 4, 3), "queries": numbers(1 + n % 3, 3)} for n in range(24)
    ]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda inputs: runtime(inputs, SCORES), batches))
    for inputs, result in zip(batches, results, strict=True):
        np.testing.assert_allclose(result["scores"], inputs["patches"] @ inputs["queries"].T)


@pytest.mark.parametrize("seed", range(6))
def test_outputs_are_read_by_name_and_only_those_asked_for(driver, tmp_path, monkeypatch, seed):
    monkeypatch.setitem(sys.modules, "tensorrt", fake_tensorrt(driver, seed))
    runtime, inputs = load(tmp_path), {"patches": numbers(1, 3), "queries": numbers(2, 3)}
    assert runtime.output_names == tuple(name for name in shuffled(seed) if name in OUTPUTS)
    result, scores = (
        runtime(inputs, ["doubled", "negated"]),
        inputs["patches"] @ inputs["queries"].T,
    )
    assert (list(result), driver.downloads) == (["doubled", "negated"], 2)
    np.testing.assert_allclose(result["doubled"], 2 * scores)
    np.testing.assert_allclose(result["negated"], -scores)


def test_an_output_that_the_plan_lacks_is_named(driver, tmp_path):
    with pytest.raises(EngineError, match="no output boxes"):
        load(tmp_path)({"patches": numbers(1, 3), "queries": numbers(2, 3)}, ["scores", "boxes"])


def test_unchanged_queries_stay_on_the_device(driver, tmp_path):
    runtime, queries = load(tmp_path), numbers(2, 3)
    for _ in range(10):
        runtime({"patches": numbers(1, 3), "queries": queries}, SCORES)
    assert driver.uploads == 10 + len(driver.streams)


def test_a_refused_shape_is_an_error_and_the_runtime_goes_on(driver, tmp_path):
    runtime = load(tmp_path)
    for _ in range(3):
        with pytest.raises(EngineError, match=r"could not take \(9, 3\)"):
            runtime({"patches": numbers(9, 3), "queries": numbers(2, 3)}, SCORES)
    result = runtime({"patches": numbers(1, 3), "queries": numbers(2, 3)}, SCORES)
    assert result["scores"].shape == (1, 2)


@pytest.mark.parametrize("afterwards", [1, 4])
def test_the_runtime_goes_on_after_the_device_ran_out_of_memory(driver, tmp_path, afterwards):
    runtime = load(tmp_path)
    inputs = {count: {"patches": numbers(1, 3), "queries": numbers(count, 3)} for count in (1, 4)}
    for _ in driver.streams:
        runtime(inputs[1], SCORES)
    driver.is_full = True
    for _ in driver.streams:
        with pytest.raises(EngineError, match="out of memory"):
            runtime(inputs[4], SCORES)
    driver.is_full = False
    scores = runtime(last := inputs[afterwards], SCORES)["scores"]
    np.testing.assert_allclose(scores, last["patches"] @ last["queries"].T)


def test_streams_do_not_block_on_the_legacy_one(driver, tmp_path):
    load(tmp_path)
    assert driver.stream_flags == [1, 1]


def test_a_runtime_that_another_thread_drops_frees_everything(driver, tmp_path):
    runtimes = [load(tmp_path)]
    for batch in (1, 2, 3, 4):
        runtimes[0]({"patches": numbers(batch, 3), "queries": numbers(2, 3)}, SCORES)
    assert set(driver.held) == {"context", "stream", "pinned", "device"}
    with ThreadPoolExecutor(1) as pool:
        pool.submit(runtimes.clear).result()
    assert driver.held == []


def test_a_gpu_that_is_too_old_is_named(driver, tmp_path, monkeypatch):
    monkeypatch.setattr(cuda, "_first_gpu", lambda: ("GTX 1080", (6, 1)))
    with pytest.raises(EngineError, match=r"no kernels for this GTX 1080 \(compute capability 6.1"):
        load(tmp_path)


def test_the_nvdec_probe_is_kept_since_it_holds_the_context(monkeypatch):
    made = []

    def create(*_, hwaccel):
        made.append(weakref.ref(decoder := Resource()))
        return decoder

    monkeypatch.delenv("STREAM_HOI_NVDEC", raising=False)
    monkeypatch.setattr(hardware, "HWAccel", lambda *_, **__: "settings")
    monkeypatch.setattr(hardware.av, "CodecContext", SimpleNamespace(create=create))
    hardware._probe.cache_clear()
    try:
        assert hardware.nvdec() == hardware.nvdec() == "settings"
        gc.collect()
        assert [decoder() is not None for decoder in made] == [True]
    finally:
        hardware._probe.cache_clear()


def test_a_plan_from_elsewhere_names_the_cause_and_the_remedy(driver, tmp_path):
    expected = r"built by tensorrt 10 .* tensorrt 11.4 on this Fake GPU: Wrong architecture.* build"
    with pytest.raises(EngineError, match=expected):
        load(tmp_path, b"foreign")
