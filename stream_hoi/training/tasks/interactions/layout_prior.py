"""Learning how people and objects lie to each other from annotations that have no images."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from stream_hoi.model import geometry
from stream_hoi.model.heads.layout import Layout
from stream_hoi.queries import Query
from stream_hoi.results import Box
from stream_hoi.training.data.dataset import Dataset, Example, long_side
from stream_hoi.training.tasks.interactions import losses
from stream_hoi.training.tasks.lexicon import ANY_VERB, Lexicon

_PAIRS = 256  # Annotated pairs in each step. As many again are made up.
_JITTER = 0.05
_FROM_AFAR = {"look at"}


def layout_queries(datasets: Sequence[Dataset]) -> list[Query]:
    queries = [query for dataset in datasets for query in dataset.queries]
    return queries + [Query(ANY_VERB, query.object) for query in queries]


class LayoutPrior:
    """The loss of a head's `layout` on pairs of annotated boxes.

    Every person of an image is paired with every object in it, and labelled with all verbs.
    The annotations hold only objects that someone uses. Bystanders and idle objects are made up,
    by moving a pair's object somewhere else around its person.
    """

    def __init__(self, datasets: Sequence[Dataset], lexicon: Lexicon) -> None:
        queries = layout_queries(datasets)
        by_verb = {query.verb: query for query in queries}
        by_noun = {query.object: query for query in queries}
        self._verbs = lexicon.of(list(by_verb.values())).verbs
        self._nouns = lexicon.of(list(by_noun.values())).nouns
        nouns = {noun: row for row, noun in enumerate(by_noun)}

        rows = []
        for dataset in datasets:
            listed = {query.verb for query in dataset.queries} | {ANY_VERB}
            for example in dataset.examples:
                for boxes, noun, done in _pairs(example):
                    known = listed if example.complete else done
                    flags = [[verb in group for verb in by_verb] for group in (done, known)]
                    rows += [(boxes, nouns[noun], flags)] if known else []
        device = self._verbs.device
        self._boxes, self._kinds, self._flags = (
            torch.tensor(column, device=device) for column in zip(*rows, strict=True)
        )

    def loss(self, layout: Layout) -> Tensor:
        picked = torch.randint(len(self._boxes), (_PAIRS,), device=self._boxes.device)
        people, things = _shaken(self._boxes[picked]).unbind(1)
        done, known = self._flags[picked].float().unbind(1)
        nouns, which = self._kinds[picked].unique(return_inverse=True)

        codes = layout.combine(self._verbs[None], self._nouns[nouns, None])[which]
        pairs = layout(people[:, None], torch.stack([things, _moved(people, things)], dim=1))
        truth = torch.stack([done, torch.zeros_like(done)], dim=1)
        return (losses.classification(pairs @ codes.mT, truth) * known[:, None]).sum() / _PAIRS


def _pairs(example: Example) -> Iterator[tuple[list[list[float]], str, set[str]]]:
    """Both boxes on the canvas, the object's name, and the verbs that hold between the two."""
    verbs: dict[tuple[Box, Box], set[str]] = defaultdict(set)
    nouns = {}
    for triplet in example.triplets or ():
        verbs[triplet.person_box, triplet.object_box].add(triplet.query.verb)
        nouns[triplet.object_box] = triplet.query.object
    side = long_side(box for pair in verbs for box in pair)
    for person in dict.fromkeys(person for person, _ in verbs):
        for thing, noun in nouns.items():
            done = verbs.get((person, thing), set()) if person != thing else set()
            done = done | {ANY_VERB} if done - _FROM_AFAR else done
            yield [[value / side for value in box] for box in (person, thing)], noun, done


def _shaken(boxes: Tensor) -> Tensor:
    """Pairs [N, 2, 4] as a detector would find them, from a little nearer or further away."""
    noise = torch.randn_like(boxes) * _JITTER * geometry.sides(boxes).repeat(1, 1, 2)
    return (boxes + noise) * torch.empty_like(boxes[:, :1, :1]).uniform_(0.5, 1.1)


def _moved(people: Tensor, things: Tensor) -> Tensor:
    reach = geometry.sides(people) + geometry.sides(things)
    centres = geometry.centres(people) + torch.randn_like(reach) * reach * 0.7
    half = geometry.sides(things) / 2 * (0.6 * torch.randn_like(reach[:, :1]) - 0.2).exp()
    return torch.cat([centres - half, centres + half], dim=-1)
