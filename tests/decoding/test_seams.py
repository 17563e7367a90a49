"""A rule, a search or a back end can be put in without touching the others."""

from dataclasses import replace

import numpy as np
import pytest
import tones

from eartune import EartuneError
from eartune.audio.decode import write_audio
from eartune.core.records import SAMPLE_RATE, AudioRef, Request
from eartune.decoding.backends.builtin import TorchBackend
from eartune.decoding.decoder import Decoder
from eartune.decoding.generation import Limits, split_request
from eartune.decoding.search import GreedySearch

LIMITS = Limits(tokens_per_second=10, split_seconds=3)


def decode(model, examples, drafts=("",), **options):
    requests = [Request(each.id, each.audio, "Go.") for each in examples]
    pieces = [piece for request in requests for piece in split_request(request, model.processor, LIMITS)]
    for piece, draft in zip(pieces, drafts, strict=False):
        piece.draft = draft
    list(TorchBackend(model, **options).run(pieces))
    return [piece.tokens for piece in pieces]


def no_repeats(logits, histories):
    for index, history in enumerate(histories):
        logits[index, history.tokens] = -np.inf
    return logits


def test_a_rule_sees_each_rows_history_with_and_without_drafts(build, examples_of):
    model, examples = build()[0], examples_of(0.5, 0.9, 1.3)
    free = decode(model, examples)
    assert any(len(set(tokens)) < len(tokens) for tokens in free)
    ruled = decode(model, examples, rules=[no_repeats], search=GreedySearch(drafts=False))
    assert all(len(set(tokens)) == len(tokens) > 5 for tokens in ruled)
    for earlier in (free, ruled):
        drafts = [chr(0x10FFFF) + "".join(map(chr, tokens)) for tokens in earlier]
        assert decode(model, examples, drafts, rules=[no_repeats]) == ruled


def test_a_search_decides_the_tokens(build, examples_of):
    class EndsAtThree(GreedySearch):
        def accept(self, generation, proposed, best):
            super().accept(generation, proposed, best)
            if len(generation.tokens) == 3:
                generation.finish_reason = "stop"

    model, examples = build()[0], examples_of(0.5, 0.9)
    assert decode(model, examples, search=EndsAtThree(drafts=False)) == [own[:3] for own in decode(model, examples)]


def test_a_model_that_runs_its_own_generate_refuses_what_it_would_ignore(build):
    model, _ = build()
    model.unpackable = "it has other layers"
    for options in ({"rules": [no_repeats]}, {"search": GreedySearch(name="beam")}):
        with pytest.raises(EartuneError, match="only greedily"):
            TorchBackend(model, **options)


def test_any_back_end_gets_pieces_and_gives_joined_text_with_its_times(build, tmp_path):
    processor, rng, pause = build()[0].processor, np.random.default_rng(0), np.zeros(2 * SAMPLE_RATE)

    class Counting:
        def run(self, generations):
            for word, generation in reversed(list(zip(tones.PITCHES, generations, strict=False))):
                generation.extend([*processor.tokenize(word), processor.terminator])
                yield generation

    write_audio(
        tmp_path / "two.wav", np.concatenate([pause, tones.speak(["one"], rng, 1), pause, tones.speak(["two"], rng, 1)])
    )
    write_audio(tmp_path / "silent.wav", pause)
    decoder = Decoder(Counting(), processor, LIMITS)
    request = Request("two", (AudioRef(str(tmp_path / "two.wav")),), "Go.", timed=True)
    silent, timed = decoder.generate(
        [request, replace(request, id="silent", audio=(AudioRef(str(tmp_path / "silent.wav")),))]
    )
    assert (silent.text, silent.segments, timed.text) == ("", [], "one two")
    times = [segment[edge] for segment in timed.segments for edge in ("start", "end")]
    assert times == pytest.approx([2, 3, 5, 6], abs=0.05)
    (untimed,) = decoder.generate([replace(request, timed=False)])
    assert untimed.text.startswith("one two") and not untimed.segments
