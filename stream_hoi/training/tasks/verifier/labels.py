"""Which phrases are known to be true, and which false, of the people in each sample."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stream_hoi import english
from stream_hoi.boxes import pairwise_iou
from stream_hoi.model.verifier import Claims, Embed, Floats
from stream_hoi.queries import Query, parse_queries
from stream_hoi.training.data.dataset import Dataset, Example
from stream_hoi.training.recipe import VerifierRecipe

Mask = NDArray[np.bool_]

# Someone in a picture often does these without its label saying so.
_UNSAID = english.word_set("stand sit walk wear look")
_CAPTIONS_FOR_A_PHRASE = 5
_LOOKALIKE = 0.93  # Captions this close may both be true, as `use computer` and `work on laptop`.
_WRONG_VERB_OBJECTS = 16


@dataclass(frozen=True)
class Labels:
    """What is known of one sample's N people."""

    may_be_true: Mask  # [N, Q]. A true phrase holds for at least one of the people marked.
    false: Mask  # [Q], of all of them
    near_miss: Mask  # [Q], those of the false ones that differ from a true one in one word


class Labeller:
    """The phrases that a verifier is trained on, and their truth."""

    def __init__(self, datasets: Sequence[Dataset], recipe: VerifierRecipe, embed: Embed) -> None:
        self._implied = {verb.split()[0]: Query.action("person", verb) for verb in recipe.implied}
        by_dataset = {dataset.name: self._with_implied(_classes(dataset)) for dataset in datasets}
        rare = parse_queries(recipe.rare)
        labelled = [label for d in datasets for e in d.examples if e.complete for label in e.labels]
        objects = Counter(label.object for label in labelled).most_common(_WRONG_VERB_OBJECTS)
        wrong = [Query.label(verb, noun) for noun, _ in objects for verb in recipe.wrong_verbs]
        wrong = [query for query in wrong if query not in labelled]
        classes = [query for queries in by_dataset.values() for query in queries]
        self.queries = list(dict.fromkeys([*classes, *rare, *wrong, *recipe.rival_queries()]))
        self.claims = Claims.of(self.queries, embed)

        self._classes = {name: self._mask(queries) for name, queries in by_dataset.items()}
        self._rare, self._wrong = self._mask(rare), self._mask(wrong)
        self._words = [set(english.words_of(f"{q.verb} {q.object}")) for q in self.queries]
        self._same_object = self.claims.same_object(self.claims)
        alike = (self.claims.doing @ self.claims.doing.T > _LOOKALIKE) & ~self._same_object
        self._related = self.claims.same_meaning(self.claims) | alike
        possible = np.array([not words.isdisjoint(recipe.on_cameras) for words in self._words])
        self._not_on_cameras = ~possible | self._rare | self._wrong

    def of_camera(self, people: int) -> Labels:
        nothing = np.zeros((people, len(self.queries)), bool)
        return Labels(nothing, self._not_on_cameras, nothing[0])

    def of_picture(self, dataset: Dataset, example: Example, boxes: Floats) -> Labels:
        """For people with these boxes [N, 4], in the annotations' pixels."""
        true = self._mask(self._with_implied([*example.labels, *example.actions]))
        false = self._classes[dataset.name].copy()
        may_be_true = np.tile(true, (len(boxes), 1))
        if example.triplets:
            may_be_true[:] = False
            for triplet in example.triplets:
                matches = pairwise_iou(boxes, np.array([triplet.person_box]))[:, 0] > 0.5
                may_be_true[matches] |= self._mask(self._with_implied([triplet.query]))
            false &= self.claims.verbs != "look"
        else:
            false &= ~np.isin(self.claims.verbs, list(_UNSAID))
        rivals = (
            self._wrong if example.triplets else self._wrong | (false & self.claims.is_specific)
        )
        wrong_verb = rivals & self._same_object[true].any(axis=0)
        if not example.complete:  # Captions are taken to name every object that is used.
            said = {
                english.singular(w) for text in example.captions for w in english.words_of(text)
            }
            false &= [said.isdisjoint(query.object.split()) for query in self.queries]
            false &= self.claims.has_object
            wrong_verb[:] = False
        false = (false | self._rare | wrong_verb) & ~self._related[true].any(axis=0)
        same_verb = np.isin(self.claims.verbs, self.claims.verbs[true & self.claims.has_object])
        return Labels(may_be_true, false, false & (wrong_verb | same_verb & self.claims.has_object))

    def _with_implied(self, labels: Sequence[Query]) -> list[Query]:
        """Someone who reads a book is reading. Few labels have no object of their own."""
        verbs = (label.verb.split()[0] for label in labels)
        return [*labels, *(self._implied[verb] for verb in verbs if verb in self._implied)]

    def _mask(self, queries: Sequence[Query]) -> Mask:
        chosen = set(queries)
        return np.array([query in chosen for query in self.queries])


def _classes(dataset: Dataset) -> list[Query]:
    counts = Counter(query for e in dataset.examples for query in (*e.labels, *e.actions))
    least = 1 if dataset.examples[0].complete else _CAPTIONS_FOR_A_PHRASE
    return [query for query, count in counts.items() if count >= least]
