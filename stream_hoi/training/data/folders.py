"""A folder of folders, each named for what happens in its clips."""

import mimetypes
import re
from pathlib import Path

from stream_hoi import english
from stream_hoi.errors import InputError
from stream_hoi.language.words import parts_of_speech
from stream_hoi.queries import Query
from stream_hoi.training.data.dataset import Dataset, Example
from stream_hoi.training.data.folder_names import read_name
from stream_hoi.video.folder import is_shown, media_files

NOTHING = "none"

# Each is a verb too, but names a part of a data set.
_NOT_ACTIONS = english.word_set(
    "train test validate clip video image picture photograph frame film sample label output record "
    "background"
)


def read_folders(root: Path) -> Dataset:
    folders = sorted(path for path in root.iterdir() if path.is_dir() and is_shown(path.name))
    if not folders:
        raise InputError(
            f"{root} has no folders. Put clips in folders named like ride_bicycle, or give a CSV."
        )
    examples, notes = [], []
    for folder in folders:
        labels = _labels(folder)
        files = media_files(folder)
        reading = " and ".join(map(reading_of, labels))
        notes.append(f"{folder.name}/ ({len(files)} files): {reading or 'nothing happens'}")
        actions = tuple(label for label in labels if label.is_action)
        examples += [
            Example(
                file, () if actions else labels, group=_source_of(file, folder), actions=actions
            )
            for file in files
        ]
    if loose := [path.name for path in media_files(root, "*")]:
        notes.append(f"Left out, since they are in no folder: {', '.join(sorted(loose)[:10])}")
    return Dataset.of(root.resolve().name, examples, notes)


def reading_of(label: Query) -> str:
    """How a label was read, for the user to check."""
    noun = "no object" if label.is_action else f"object '{label.object}'"
    return f"verb '{label.verb}', {noun}"


def unlabelled_footage(path: Path) -> list[Path]:
    """A video or an image, or those of a folder with no folders in it. Else there are none."""
    if not path.is_dir():
        kind = mimetypes.guess_type(path)[0] or ""
        return [path] if path.exists() and kind.startswith(("video/", "image/")) else []
    files = media_files(path)
    return files if all(file.parent == path for file in files) else []


def _labels(folder: Path) -> tuple[Query, ...]:
    name = folder.name.strip()
    if name.lower() == NOTHING:
        return ()
    if ":" in name:
        return (Query.parse_label(name).canonical(),)
    verb, noun = read_name(name if re.search("[_ ]", name) else name.replace("-", " "))
    if not verb and len(words := english.split(name)) > 1:
        verb, noun = english.clause(words)  # Any word is a verb once it opens a folder's name.
    if noun:
        return (Query.label(verb, noun),)
    if not verb or verb in _NOT_ACTIONS or "VERB" not in parts_of_speech(verb.split()[0]):
        raise InputError(
            f"The folder {folder} does not name a verb. Name it like ride_bicycle, "
            f"pour_from_bottle or sit_down, or put its clips in '{NOTHING}' if nothing happens."
        )
    return (Query.action_label(verb),)


def _source_of(file: Path, folder: Path) -> str:
    """Clips of one video share a subfolder, or a name that ends like `_clip2` or `-part03`."""
    if file.parent != folder:
        return str(file.parent)
    stem, cuts = re.subn(r"[-_ .](clip|part|seg|segment|scene|c)[-_ ]?\d+$", "", file.stem.lower())
    return stem if cuts else str(file)
