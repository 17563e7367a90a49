"""For each case that `diagnose` names: what can help, cheapest first, and what cannot."""

from typing import NamedTuple


class Remedies(NamedTuple):
    can_work: tuple[str, ...]
    cannot_work: tuple[str, ...]


REMEDIES = {
    "not listening": Remedies(
        (
            "Listen to a few training rows: each row's audio and text must belong together. `eartune data check` "
            "finds silent clips and texts too long for their audio.",
            "See that no prompt gives the answer away.",
            "Give a new connector more time with --epochs, or adapt a published model with --model.",
            "If the answer lies in the sound and not in the words, --set encoder.train=full.",
        ),
        (
            "Other prompts, averaging and voting: they rearrange answers that do not depend on the audio.",
            "A larger lora.rank: it helps the LLM to guess from the text.",
        ),
    ),
    "loops": Remedies(
        (
            "Read the rows. If they are right but cut short, raise decode.tokens_per_second. If they repeat, lower it, "
            "which limits what a loop costs.",
            "Train on clips as long as those that loop, and on some with long pauses.",
            "Train for more --epochs: a model learns last when to stop.",
            "Vote with `eartune ensemble`, since models seldom loop on the same row.",
        ),
        (
            "Dropping those rows from dev or test: the score improves and the model does not.",
            "Choosing a checkpoint by its loss, which is computed on the reference and never sees a loop.",
        ),
    ),
    "wrong script": Remedies(
        (
            "Name the language with --language, or with `lang` in each row.",
            "Name the language and its script in the prompt. `eartune prompts` tries such prompts.",
            "See that the training references are in the script that dev expects.",
        ),
        (
            "Another --normalizer: none transliterates.",
            "More epochs, if the training references are themselves in the other script.",
        ),
    ),
    "style mismatch": Remedies(
        (
            "Write train and dev in one convention for case, punctuation and numbers.",
            "To keep the base's style, blend in a corpus that has it: --train mine.json:0.7 --train general.json:0.3. "
            "Leave data.fold_case on.",
            "To serve several conventions, state each in the prompt with `eartune conventions`.",
            "If the style does not matter to you, score English with --normalizer english.",
        ),
        ("More epochs, capacity or rows of the same kind: each teaches the training style more firmly.",),
    ),
    "memorising": Remedies(
        (
            "Average checkpoints with `eartune average`.",
            "Vary the audio: --set augment.speed=true --set augment.noise=true --set augment.specaugment=true.",
            "Add recordings that the model has not heard, above all from new speakers.",
            "Train with several values of --seed, and vote with `eartune ensemble`.",
            "Label unheard audio with that vote, and train one model on it with `eartune distill`.",
        ),
        (
            "More epochs, a larger lora.rank or llm.train=full: the training rows are learnt already.",
            "Relabelling, filtering or distilling the training rows: the model repeats the labels that it was given.",
        ),
    ),
    "underfitting": Remedies(
        (
            "Train for more --epochs, or raise llm.lr and connector.lr.",
            "Open more of the model: --set encoder.train=full, --set lora.targets=all, or a larger lora.rank.",
            "Listen to the worst training rows. No model fits references that are wrong.",
            "Start from a larger model, or one that knows the language.",
        ),
        (
            "Augmentation, lora.dropout and train.weight_decay: they make the training rows harder still.",
            "Averaging or voting: every member has the same gaps.",
        ),
    ),
    "text on silence": Remedies(
        (
            'Add clips of your own silence and background noise to train, with "text": "". Put some in dev too.',
            "Cut silence out before decoding.",
        ),
        ("More speech, or more epochs: a model that has never been shown an empty answer has no reason to give one.",),
    ),
}
