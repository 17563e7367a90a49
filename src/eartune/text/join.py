"""Transcripts of consecutive pieces of audio as one text."""

from collections.abc import Iterable

from eartune.text.scripts import count_unspaced

_EDGE_CHARACTERS = 2


def join_pieces(pieces: Iterable[str]) -> str:
    """With a space at each cut, except within a script that is written without spaces."""
    joined: list[str] = []
    for piece in filter(None, pieces):
        if joined and not (count_unspaced(joined[-1][-_EDGE_CHARACTERS:]) and count_unspaced(piece[:_EDGE_CHARACTERS])):
            joined.append(" ")
        joined.append(piece)
    return "".join(joined)
