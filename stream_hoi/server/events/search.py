"""Which queries the words typed into a search box stand for."""

from functools import lru_cache

from stream_hoi import english
from stream_hoi.paraphrases import usual_word
from stream_hoi.results import short_form


class SearchText:
    """What was typed. Each word must be in a query: in any form, as a synonym, or as a beginning.

    So `riding bikes` finds `ride:bicycle`, and `pack` finds `carry:package`.
    """

    def __init__(self, text: str) -> None:
        self._words = set(english.words_of(text)) - english.DETERMINERS - english.AUXILIARIES
        self._forms = _forms(text)

    def finds(self, query: str, actor: str, verb: str, noun: str) -> bool:
        """Whether it stands for a stored query, which has that actor, verb and object."""
        # Release 0.1.0 kept only the short form, which the whole phrase must still find.
        is_short = query == short_form(actor, verb, noun)
        if is_short and self._forms.issuperset(map(usual_word, english.words_of(query))):
            return True
        known = _forms(f"{query} {actor} {verb} {noun}")
        return all(
            usual_word(word) in known or any(form.startswith(word) for form in known)
            for word in self._words
        )


@lru_cache(maxsize=4096)
def _forms(text: str) -> frozenset[str]:
    words = {*english.words_of(text), *english.words_of(text.replace("-", " "))}
    return frozenset(words | set(map(usual_word, words)))
