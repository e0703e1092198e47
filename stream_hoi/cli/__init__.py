"""The command line. Each command imports what it needs when it runs, so that all start quickly."""

from typer import Typer

from stream_hoi.cli.build import build
from stream_hoi.cli.cameras import cameras
from stream_hoi.cli.common import new_app, run
from stream_hoi.cli.detect import detect
from stream_hoi.cli.evaluate import evaluate
from stream_hoi.cli.events import events
from stream_hoi.cli.marks import marks
from stream_hoi.cli.serve import reload, serve
from stream_hoi.cli.train import train


def application() -> Typer:
    app = new_app("Finds who does what to which object in camera video.")
    for command in (detect, serve, events, reload, train, evaluate, build):
        app.command()(command)
    app.add_typer(cameras, name="cameras")
    app.add_typer(marks, name="marks")
    return app


def main() -> None:
    run(application())


def main_train() -> None:
    """`python -m stream_hoi.training`."""
    app = new_app()
    app.command()(train)
    run(app)
