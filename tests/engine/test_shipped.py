"""The graphs that ship with the package, and what works and is said without torch."""

import json
import lzma
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

from stream_hoi import extras
from stream_hoi.engine.architecture import SHIPPED_GRAPHS, Index, fits_shipped_graphs
from stream_hoi.engine.assembly import assemble
from stream_hoi.engine.editing import save_mappable
from stream_hoi.engine.loading import _gpu_runtime
from stream_hoi.engine.manifest import CPU, TENSORRT
from stream_hoi.engine.runtimes import cuda
from stream_hoi.engine.runtimes.onnxruntime import OnnxRuntime
from stream_hoi.engine.runtimes.pytorch import TorchRuntime
from stream_hoi.engine.shipped import shipped_blueprint
from stream_hoi.model.config import CONFIG_FILE, DEFAULT_MODEL, FROZEN_FILE, HEAD_FILE
from stream_hoi.model.networks import CaptionNetwork

STALE = "Run 'python -m stream_hoi.engine.shipped'."

WITHOUT_TORCH = """
import sys
sys.modules.update(dict.fromkeys(["torch", "torchvision", "onnxscript", "onnx_ir", "h5py"]))
"""


def without_torch(code, *arguments):
    command = [sys.executable, "-c", WITHOUT_TORCH + code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def retrained(tmp_path_factory):
    """The default model with other weights, so that any left in a shipped graph is found."""
    folder = shutil.copytree(DEFAULT_MODEL, tmp_path_factory.mktemp("shipped") / "model")
    random = np.random.default_rng(0)
    for file in (folder / HEAD_FILE, folder / FROZEN_FILE):
        stored = load_file(file)
        for values in stored.values():
            values *= random.uniform(0.8, 1.2, values.shape)
        if file.name == FROZEN_FILE:
            stored["tuned.output_norm.bias"] = random.normal(0, 0.1, 768).astype(np.float32)
        save_file(stored, file)
    return folder


@pytest.fixture(scope="module")
def definition(retrained):
    return assemble(retrained, CPU)


def random_inputs(name, network):
    """Of the shapes that it is traced with, except that a batch has one item."""
    random, inputs = np.random.default_rng(0), {}
    for key, (example, axes) in network.example().items():
        values = example.detach().numpy()[: 1 if axes[0] == "batch" else None]
        if key == "positions":
            values = np.arange(values.size, dtype=values.dtype)[None]
        elif key == "cache.positions":
            values = 200 + np.arange(values.size, dtype=values.dtype)[None]
        elif values.dtype.kind in "iu":
            most = {"uses": 5, "wanted": 100}.get(key, 256)
            values = random.integers(most, size=values.shape).astype(values.dtype)
        elif key == "visible":
            values = np.ones_like(values)
        elif key != "regions.boxes":
            values = (values + random.uniform(0, 0.1, values.shape)).astype(values.dtype)
        inputs[key] = values
    if name == "queries":
        inputs["texts"][:, -1] = network.tower.words.num_embeddings - 1  # Where a text is read.
    return inputs


@pytest.mark.parametrize("name", [*Index.shipped().graphs, "queries", "captions"])
def test_a_shipped_graph_computes_what_pytorch_does(retrained, definition, name, tmp_path):
    assert fits_shipped_graphs(retrained, CPU), STALE
    blueprint = shipped_blueprint(retrained, CPU)
    assert blueprint.manifest == definition.manifest, STALE
    if name == "captions":
        network = CaptionNetwork(definition.manifest.config.verifier.encoder)
    else:
        network = (definition.networks | {"queries": definition.queries})[name]
    np.testing.assert_equal(blueprint.ranges.get(name, {}), network.ranges)

    save_mappable(blueprint.graph(name), file := tmp_path / "graph.onnx", half=False)
    shipped, names = OnnxRuntime(file), network.output_names
    with torch.no_grad():
        inputs = random_inputs(name, network)
    assert shipped.output_names == names, STALE
    ours, theirs = shipped(inputs, names), TorchRuntime(network)(inputs, names)
    for output in set(names) - {"objects"} if name == "detector" else names:  # Ties may swap.
        tolerance = 2e-3 * float(np.abs(theirs[output]).max())
        assert tolerance > 0
        message = f"{output}. {STALE}"
        np.testing.assert_allclose(ours[output], theirs[output], 0, tolerance, err_msg=message)
    (tmp_path / "graph.onnx.data").unlink()


def test_the_shipped_graphs_hold_no_weights_and_no_paths():
    graphs = [lzma.decompress(file.read_bytes()) for file in SHIPPED_GRAPHS.glob("*.xz")]
    assert len(graphs) == 6
    assert sum(map(len, graphs)) < 1.5e6
    assert not any(re.search(rb"site-packages|\w/\w+\.py", graph) for graph in graphs)


def changed(folder, **settings):
    folder = shutil.copytree(DEFAULT_MODEL, folder)
    config = json.loads((folder / CONFIG_FILE).read_text())
    for key, value in settings.items():
        config[key] = config[key] | value if isinstance(value, dict) else value
    (folder / CONFIG_FILE).write_text(json.dumps(config))
    return folder


def test_they_fit_a_model_with_other_phrases_but_not_another_design_or_a_gpu(tmp_path):
    assert fits_shipped_graphs(changed(tmp_path / "a", vocabulary=["pet:cat"], threshold=0.2), CPU)
    assert not fits_shipped_graphs(changed(tmp_path / "b", design={"context": False}), CPU)
    assert not fits_shipped_graphs(DEFAULT_MODEL, TENSORRT)


def test_only_training_and_exporting_import_torch():
    done = without_torch("""
import importlib, pkgutil, stream_hoi
light = "cli server pipeline training.data training.evaluation engine.compiler".split()
for module in pkgutil.walk_packages(stream_hoi.__path__, "stream_hoi.", lambda _: None):
    if module.name.startswith(tuple(f"stream_hoi.{name}" for name in light)):
        print(importlib.import_module(module.name).__name__)""")
    assert done.returncode == 0, done.stderr
    assert "stream_hoi.server.marks.fitting" in done.stdout


@pytest.mark.parametrize(
    ("command", "purpose"),
    [
        ("train --data {0} --output {0}/out", "Training"),
        ("serve --port 0 --data {0}/data --runtime pytorch", "The runtime pytorch"),
        ("build {0}/own --output {0}/a.onnx", "differs from the default model in design"),
        ("serve --port 0 --data {0}/data --engine {0}/own", "differs from the default model"),
        ("build --output {0}/a.onnx --profile {0}/gpu.toml", "an engine for TensorRT"),
    ],
)
def test_a_command_that_needs_torch_names_the_line_to_type(own_cache, tmp_path, command, purpose):
    changed(tmp_path / "own", design={"context": False})
    (tmp_path / "gpu.toml").write_text('target = "tensorrt"\nprecision = "float16"')
    words = [word.format(tmp_path) for word in command.split()]
    done = without_torch("from stream_hoi.cli import main; main()", *words)
    assert done.returncode == 1
    assert re.fullmatch(rf"Error: .*{purpose}.*: pip install .*\[train\].*\n", done.stderr)


def test_a_gpu_is_left_for_the_cpu_without_torch(monkeypatch, caplog):
    monkeypatch.setattr(cuda, "gpu_name", lambda: "RTX 4060")
    monkeypatch.setitem(sys.modules, "torch", None)
    assert _gpu_runtime() is None
    assert re.search(r"To use this RTX 4060: pip install .*\[train\]", caplog.text)


@pytest.mark.parametrize(
    ("origin", "target"),
    [
        (None, "'.[train]'  # in stream-hoi's source folder"),
        ({"url": "file:///my%20code/a.whl"}, "'/my code/a.whl[train]'"),
        ({"url": "file:///code", "dir_info": {"editable": True}}, "-e '/code[train]'"),
        (
            {"url": "https://example.org/a.git", "vcs_info": {"vcs": "git", "commit_id": "1f"}},
            "'stream-hoi[train] @ git+https://example.org/a.git@1f'",
        ),
    ],
)
def test_the_line_names_where_the_package_came_from(monkeypatch, origin, target):
    installed = SimpleNamespace(read_text=lambda _: origin and json.dumps(origin))
    monkeypatch.setattr(extras, "distributions", lambda name: iter([installed]))
    assert extras.install_line("train") == f"pip install {target}"
