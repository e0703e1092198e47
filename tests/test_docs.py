"""The documented commands and programs, run as they are written, on generated footage."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from typer.main import get_command

import media
from programs import free_port, installed, is_listening, json_lines
from stream_hoi.cli import application
from stream_hoi.server.config import DEFAULT_PORT, Config

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}

NOT_RUN = {
    "pip install": "it needs the network or a GPU",
    "ray start": "it needs other machines",
    "--data DATA": "it needs the public data sets and half an hour",
    "torchrun": "test_training covers torchrun, and test_batch_work the features on a cluster",
    "--data actions.csv": "test_training runs the same, with fewer steps",
}

# `serve` goes on in the background until the next one, as it would in a second terminal.
SHELL = """set -euo pipefail
stop() { [ -z "${server:-}" ] || { kill "$server"; wait "$server"; server=; }; }
trap stop EXIT
stream-hoi() {
    [ "$1" = serve ] || { python -m stream_hoi "$@"; return; }
    stop; : >serve.log
    python -m stream_hoi "$@" 2>>serve.log & server=$!
    until grep -q Listening serve.log; do kill -0 $server || { cat serve.log >&2; exit 1; }; sleep 0.2; done
}
"""  # noqa: E501


def blocks(page, *languages):
    found = re.findall(r"```(\w+)\n(.*?)```", PAGES[page].read_text(), re.DOTALL)
    return [(language, text) for language, text in found if language in languages]


@pytest.fixture(scope="module")
def run(detector, rtsp, clip, tmp_path_factory):
    """Runs a page's blocks in order, in a folder with the files that they name."""
    if is_listening(DEFAULT_PORT):
        pytest.skip(f"Port {DEFAULT_PORT} is in use, and the commands would reach that server.")
    folder = tmp_path_factory.mktemp("docs")
    (folder / "archive").mkdir()
    for name in ("door.mp4", "park.mp4", "street.mp4", "archive/1.mp4", "archive/2.mp4"):
        shutil.copy(clip, folder / name)
    media.write_image(folder / "street.jpg", media.photograph())
    for light in (1, 2, 3):
        media.write_image(folder / f"clips/aim_camera/{light}.jpg", media.photograph() // light)
        media.write_image(folder / f"clips/none/{light}.jpg", media.photograph()[:40] // light)
    (folder / "test.csv").write_text("file,verb,object\nstreet.jpg,aim,camera")
    ours = {
        r"rtsp://\S*?\.local/live": rtsp,
        r"server\.local": "localhost",
        r"--host 0\.0\.0\.0": "--host 127.0.0.1",
        r"print\(event\..*": r"\g<0>; break",
        r"--engine my-model(?=\s)": r"\g<0> --runtime pytorch",  # It spares a second build.
        # The README has trained this model by then, with the same command.
        r"(?m)^(python -m stream_hoi\.training --data clips)": r"test -d my-model || \1",
    }

    def page(name, first=""):
        script = SHELL + first
        for language, text in blocks(name, "sh", "python"):
            if not any(mark in text for mark in NOT_RUN):
                script += f"python - <<'END'\n{text}END\n" if language == "python" else text
        if name != "README.md":  # Some wait for an event, so they ask for what the clip shows.
            script = script.replace("carrying a package", "photographing with a camera")
        for pattern, replacement in ours.items():
            script = re.sub(pattern, replacement, script)
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        own = {"PATH": path, "XDG_DATA_HOME": str(folder / f"data-{free_port()}")}
        how = {"cwd": folder, "env": os.environ | own, "text": True, "timeout": 900}
        done = subprocess.run(["bash", "-c", script], capture_output=True, **how)
        assert done.returncode == 0, done.stderr
        return done.stdout

    page.folder = folder
    return page


@pytest.mark.slow
def test_the_readme_from_detecting_to_serving_a_new_model(run):
    """`test_footage.py` asks its query of someone who does carry a package."""
    lines = json_lines("\n".join(re.findall(r"(?m)^\{.*", run("README.md"))))
    assert [(line["frame"], line["interactions"]) for line in lines] == [(n, []) for n in range(12)]
    assert (run.folder / "out.mp4").stat().st_size
    assert (run.folder / "my-model.onnx.files").is_dir()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "first", "said"),
    [
        ("detect.md", "", "Interaction(verb='photograph with'"),
        ("actions.md", "", '"actions": ['),
        ("cameras.md", "", "min_duration 2"),
        ("api.md", "stream-hoi serve\n", "door start photograph with:camera"),
        ("training.md", "", "aim:camera"),
        ("evaluating.md", "", "aim:camera"),
    ],
)
def test_a_page_s_commands(run, page, first, said):
    installed("grpcurl"), installed("openssl")
    assert said in run(page, first)


@pytest.mark.slow
def test_the_cluster_page_s_commands(run):
    run("cluster.md")
    assert "archive/2.mp4" in (run.folder / "results.jsonl").read_text()


@pytest.mark.parametrize("page", PAGES)
def test_every_command_has_real_options_and_every_link_a_target(page):
    text = "".join(text for _, text in blocks(page, "sh"))
    text = re.sub(r"-m stream_hoi\.training", "stream-hoi train", text)
    for line in re.findall(r"\bstream-hoi (.*)", text):
        command, words = get_command(application()), shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(None, words)

    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        file = PAGES[page].parent / target if target else PAGES[page]
        assert file.exists()
        titles = re.findall(r"(?m)^#+ (.*)", file.read_text()) if heading else [""]
        assert heading in [re.sub(r"[^\w-]", "", t.lower().replace(" ", "-")) for t in titles]


def test_the_configurations_are_valid():
    texts = [text for page in PAGES for _, text in blocks(page, "toml")]
    assert len([Config.checked(tomllib.loads(text), text) for text in texts]) >= 4
