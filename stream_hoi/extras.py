"""The extra `train`: whether it is installed, and the line that installs it."""

import json
import shlex
from importlib.metadata import distributions
from importlib.util import find_spec
from urllib.parse import urlsplit
from urllib.request import url2pathname

from stream_hoi.errors import EngineError

_TRAIN = ("torch", "torchvision", "onnxscript")


def has_train_extra() -> bool:
    return all(map(find_spec, _TRAIN))


def require_train_extra(purpose: str) -> None:
    if not has_train_extra():
        raise EngineError(f"{purpose} needs PyTorch. Install it with: {install_line('train')}")


def install_line(extras: str) -> str:
    """The package is on no index, so the line names where this copy came from, as pip noted it."""
    notes = (each.read_text("direct_url.json") for each in distributions(name="stream-hoi"))
    origin = json.loads(next(notes, None) or "{}")
    if not (url := origin.get("url")):
        return f"pip install '.[{extras}]'  # in stream-hoi's source folder"
    if vcs := origin.get("vcs_info"):
        target = f"stream-hoi[{extras}] @ {vcs['vcs']}+{url}@{vcs['commit_id']}"
    elif url.startswith("file:"):
        target = f"{url2pathname(urlsplit(url).path)}[{extras}]"
    else:
        target = f"stream-hoi[{extras}] @ {url}"
    editable = "-e " if origin.get("dir_info", {}).get("editable") else ""
    return f"pip install {editable}{shlex.quote(target)}"
