"""Tokenizes a long text on all cores, in bounded memory, and to the ids that it would get at once.

The text is cut into pieces. Around each cut lies a short **seam**, which both neighbours include. The seam is tokenized
alone, which shows a token boundary in its middle. The cut stands only if both neighbours, with their long context on
either side, agree with the seam about the tokens around that boundary. Otherwise they become one piece.
"""

import itertools
import string
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

PIECE_CHARACTERS = 1 << 15
SEAM_CHARACTERS = 1 << 9
AGREEING_TOKENS = 8
# A tokenizer takes about a hundred bytes for each character that it is given.
BATCH_CHARACTERS = 1 << 21
MOST_CHARACTERS = 1 << 24


@dataclass(frozen=True)
class Seam:
    """It spans the characters [begin, end), and has `ids`, of which the first `before` belong to the earlier piece."""

    begin: int
    end: int
    ids: list[int] = field(default_factory=list, compare=False)
    before: int = 0

    def begins(self, ids: list[int]) -> bool:
        agreeing = self.ids[: self.before + AGREEING_TOKENS]
        return ids[: len(agreeing)] == agreeing

    def ends(self, ids: list[int]) -> bool:
        agreeing = self.ids[max(self.before - AGREEING_TOKENS, 0) :]
        return ids[len(ids) - len(agreeing) :] == agreeing


def in_step_with_digits(text: str, begin: int) -> int:
    """Some tokenizers group digits by twos, threes or fours from the start of their run, which a seam may not see."""
    return begin - (begin - len(text[:begin].rstrip(string.digits))) % 12 if text[begin].isdigit() else begin


def seams_in(tokenizer: Any, text: str) -> list[Seam]:
    places = range(PIECE_CHARACTERS, len(text) - PIECE_CHARACTERS, PIECE_CHARACTERS)
    begins = [in_step_with_digits(text, place) for place in places]
    texts = [text[begin : begin + SEAM_CHARACTERS] for begin in begins]
    return [
        Seam(begin, begin + SEAM_CHARACTERS, encoded.ids, len(encoded) // 2)
        for begin, encoded in zip(begins, tokenizer.encode_batch(texts, add_special_tokens=False), strict=True)
        if len(encoded) >= 4 * AGREEING_TOKENS
    ]


def pieces_between(tokenizer: Any, text: str, seams: list[Seam]) -> tuple[list[Seam], list[list[int]]]:
    """Returns the seams that stand, and the ids of the piece that ends with each but the first."""
    known: dict[tuple[Seam, Seam], list[int]] = {}
    while True:
        pairs = list(itertools.pairwise(seams))
        new = [pair for pair in pairs if pair not in known]
        encoded = tokenizer.encode_batch_fast(
            [text[one.begin : other.end] for one, other in new], add_special_tokens=False
        )
        known.update(zip(new, (piece.ids for piece in encoded), strict=True))
        pieces = [known[pair] for pair in pairs]
        inner = zip(seams[1:-1], pieces, pieces[1:], strict=False)
        standing = [seam for seam, earlier, later in inner if seam.ends(earlier) and seam.begins(later)]
        if len(standing) == len(seams) - 2:
            return seams, pieces
        seams = [seams[0], *standing, seams[-1]]


def encode_stream(tokenizer: Any, read: Callable[[int], str]) -> Iterator[list[int]]:
    """Yields the ids of all that `read` gives, a piece at a time."""
    text, first, more = "", Seam(0, 0), read(BATCH_CHARACTERS)
    while more:
        text += more
        more = read(max(BATCH_CHARACTERS, len(text) // 2))
        seams, pieces = pieces_between(tokenizer, text, [first, *seams_in(tokenizer, text), Seam(len(text), len(text))])
        if len(text) > MOST_CHARACTERS or not first.begins(pieces[0]):
            raise ValueError("it has an unbroken run of characters that is too long to tokenize in pieces")
        # The last piece may go on in what comes next.
        done = pieces[:-1] if more else pieces
        for ids, (one, other) in zip(done, itertools.pairwise(seams), strict=False):
            yield ids[one.before : len(ids) - len(other.ids) + other.before]
        kept = seams[-2]
        text, first = text[kept.begin :], Seam(0, kept.end - kept.begin, kept.ids, kept.before)
