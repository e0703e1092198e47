import json

import pytest

from stream_hoi import InputError
from stream_hoi.files import staged
from stream_hoi.model.config import CONFIG_FILE, DEFAULT_MODEL, ModelConfig


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (target := tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), staged(target) as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    stored = json.loads((DEFAULT_MODEL / CONFIG_FILE).read_text())
    assert stored["format"] == ModelConfig.FORMAT
    (file := tmp_path / CONFIG_FILE).write_text(
        json.dumps(stored | {"format": ModelConfig.FORMAT + 1})
    )
    with pytest.raises(InputError, match="Upgrade stream-hoi"):
        ModelConfig.read(file)


def test_the_shipped_model_is_small():
    assert sum(file.stat().st_size for file in DEFAULT_MODEL.iterdir()) < 15e6
