"""A back end whose tokens come from a server."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from multiprocessing.pool import ThreadPool
from queue import SimpleQueue
from typing import Any

from eartune.core.errors import EartuneError, UsageError
from eartune.core.records import Request
from eartune.decoding.backends.builtin import TorchBackend
from eartune.decoding.backends.routes import AudioRoute, EmbeddingsRoute, Reply, Route
from eartune.decoding.backends.same_weights import PROBES, fragments, why_other_weights
from eartune.decoding.backends.server import SLOTS, Server
from eartune.decoding.backends.vllm import describe, require_exact_on_mamba
from eartune.decoding.generation import Generation, Limits, split_request
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.schema import Recipe

_PREPARED_TOGETHER = 8


class ServerBackend:
    """`local` holds the same model in this process. With `checks_weights`, a server that has another is refused."""

    def __init__(self, local: TorchBackend, server: Server, recipe: Recipe, checks_weights: bool = True) -> None:
        model, self._local, self._server = local.model, local, server
        self._described = describe(server) if server.is_vllm else {"engine": server.owner or "unknown"}
        # Mamba's layers, and those like them, have a short convolution.
        if server.is_vllm and any(name.endswith("conv1d") for name, _ in model.decoder.named_modules()):
            require_exact_on_mamba(self._described)
        self._route = _choose_route(local, server, recipe)
        # Smaller servers answer a few requests at a time, and let the rest time out or refuse them.
        asked = recipe.speed.vllm_concurrency
        self._concurrency = asked if server.is_vllm else min(asked, SLOTS)
        self._checks_weights = checks_weights
        # How many of the server's prompts were longer than the model's own, by each number of tokens.
        self.prompt_surplus: Counter[int] = Counter()

    @property
    def settings(self) -> dict[str, Any]:
        return {**self._described, "route": self._route.name, "search": "greedy"}

    def run(self, generations: Sequence[Generation]) -> Iterator[Generation]:
        self._local.model.eval()
        if self._checks_weights:
            self._require_same_weights(generations)
        for generation, reply in self._ask_all(generations, with_likeliest=False):
            generation.extend(reply.tokens)
            # The server may have less room for the answer than the cap allows.
            generation.finish_reason = generation.finish_reason or "length"
            if reply.prompt_length:
                self.prompt_surplus[reply.prompt_length - len(generation.row.prompt)] += 1
            yield generation

    def _require_same_weights(self, generations: Sequence[Generation]) -> None:
        sample = generations[:: max(1, len(generations) // PROBES)][:PROBES]
        replies = self._probe(each.request for each in sample)
        if not any(reply.likeliest for reply in replies.values()):
            replies |= self._probe(fragments(sample))
        if reason := why_other_weights(self._local, replies):
            raise EartuneError(
                f"{self._server.endpoint.url} does not compute this model: {reason}. It may hold the base model or "
                "another checkpoint. Serve this one; `eartune verify` shows how the two differ."
            )
        self._checks_weights = False

    def _probe(self, requests: Iterable[Request]) -> dict[Generation, Reply]:
        short = Limits(tokens_per_second=0, split_seconds=None)
        probes = [each for request in requests for each in split_request(request, self._local.model.processor, short)]
        return dict(self._ask_all(probes, with_likeliest=True))

    def _ask_all(self, generations: Sequence[Generation], with_likeliest: bool) -> Iterator[tuple[Generation, Reply]]:
        """Yield replies as they arrive, with a bounded number under way."""
        arrived: SimpleQueue[tuple[Generation, Reply] | BaseException] = SimpleQueue()

        def ask(generation: Generation, prepared: Any) -> tuple[Generation, Reply]:
            call = self._server.endpoint.call
            return generation, call(lambda client: self._route.ask(client, generation, prepared, with_likeliest))

        def take() -> tuple[Generation, Reply]:
            if isinstance(outcome := arrived.get(), BaseException):
                raise outcome
            return outcome

        # This pool's threads are daemons, so Ctrl-C or an error does not wait for the requests under way.
        with ThreadPool(self._concurrency) as pool:
            under_way = 0
            for start in range(0, len(generations), _PREPARED_TOGETHER):
                batch = generations[start : start + _PREPARED_TOGETHER]
                for generation, prepared in zip(batch, self._route.prepare(batch), strict=True):
                    pool.apply_async(ask, (generation, prepared), {}, arrived.put, arrived.put)
                    under_way += 1
                while under_way > self._concurrency or not arrived.empty():
                    under_way -= 1
                    yield take()
            for _ in range(under_way):
                yield take()


def usual_route(model: SpeechLM, recipe: Recipe) -> str:
    if recipe.vllm.route not in (None, *model.vllm_routes):
        raise UsageError(f"a {model.family} model reaches vLLM as {model.vllm_routes[0]} only. Leave vllm.route unset.")
    return recipe.vllm.route or model.vllm_routes[0]


def _choose_route(local: TorchBackend, server: Server, recipe: Recipe) -> Route:
    model, audio = local.model, AudioRoute(local, server)
    if usual_route(model, recipe) == "audio" or not server.is_vllm:
        return audio
    # The server may hold the LLM alone, or an export that takes audio as its users will send it.
    if not recipe.vllm.route and "audio" in model.vllm_routes and audio.takes_audio():
        return audio
    return EmbeddingsRoute(local, server)
