"""A prompt and its answer, as token ids."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class TokenRow:
    """`target` ends in one terminator, and is empty when decoding. `samples` has the length of each clip.

    `forced` names the tokens that an answer must have at certain places, counted from its start.
    """

    prompt: list[int]
    samples: tuple[int, ...]
    target: list[int] = field(default_factory=list)
    forced: dict[int, int] = field(default_factory=dict)
    # For Whisper: whether the answer has timestamps, and how many tokens of previous text open the prompt.
    timed: bool = False
    context: int = 0

    @property
    def inputs(self) -> list[int]:
        return self.prompt + self.target[:-1]

    def from_start(self) -> "TokenRow":
        """With all that follows Whisper's start token as the target, which then covers the choice of language."""
        split = self.context + 1
        return replace(self, prompt=self.prompt[:split], target=self.prompt[split:] + self.target)
