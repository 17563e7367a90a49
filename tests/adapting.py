"""Ways to open, train and probe a tiny model."""

import torch
from running import answer_logits, recipe_with, row_for, tone

from eartune.core.records import SAMPLE_RATE, TRANSCRIBE, Request
from eartune.data.general_audio import Spoken
from eartune.decoding.waves import WaveDecoder
from eartune.finetuning.anchoring import anchor_rows
from eartune.models.adapt.parts import adapt, trainable
from eartune.models.audio_encoder import AudioEncoder, EncoderInput
from eartune.models.loading import compose_model, load_model
from eartune.recipe.resolved import Resolved
from eartune.training.anchor import Anchor
from eartune.training.backward import accumulate
from eartune.training.batches import make_batch
from eartune.training.defaults import choose_parts
from eartune.training.optimizer import make_optimizer

WAVES, TEXTS = [tone(9_000, 0), tone(5_000, 1)], ["one two", "no"]
# A run derives these from its training set.
SCHEDULE = {"train.epochs": 1, "train.tokens_per_step": 512, "train.warmup_steps": 0, "connector.align_epochs": 0}


def adapted(*folders, **settings):
    """One folder is a speech model, and two are an encoder and an LLM. `llm_train` stands for `llm.train`."""
    dotted = {name.replace("_", ".", 1): value for name, value in settings.items()}
    recipe = recipe_with({"lora.rank": 4, "lora.targets": "all"} | dotted)
    model = load_model(*folders, recipe) if len(folders) == 1 else compose_model(*folders, recipe)
    recipe = choose_parts(model, recipe, acoustic=False, transcribes=True).with_defaults(SCHEDULE)
    recipe = Resolved.from_flat(recipe.flat())
    torch.manual_seed(0)
    adapt(model, recipe)
    return model, recipe


def backward(model, recipe):
    torch.manual_seed(1)
    rows = [row_for(model, wave, text) for wave, text in zip(WAVES, TEXTS, strict=True)]
    batch = make_batch(model, rows, [EncoderInput(torch.from_numpy(wave)) for wave in WAVES])
    return float(accumulate(model, batch, AudioEncoder(model), recipe, 1.0).mean())


def anchor_for(model):
    """Made as a run makes it, on `WAVES`, and all of it in each step."""
    base = WaveDecoder(model, Request("", (), TRANSCRIBE), training=True)
    rows = anchor_rows(base, [Spoken(wave, "en", None) for wave in WAVES], SAMPLE_RATE, seed=0)
    return Anchor(model, rows, sum(model.processor.cost(each.row) for each in rows), weight=1.0, seed=0)


def anchor_loss(model, recipe, anchor):
    model.zero_grad()
    # Taken to be in training already, it stays without the dropout that some families have of their own.
    model.eval().training = True
    batch = anchor.batch(model, anchor.samples(0))
    return float(accumulate(model, batch, AudioEncoder(model, training=True), recipe, anchor.position_weight).mean())


def gradient_norm(module):
    return float(torch.nn.utils.get_total_norm([each.grad for each in module.parameters() if each.grad is not None]))


def train(model, recipe, steps, backward=backward):
    optimizer, losses = make_optimizer(model, recipe), []
    for group in optimizer.param_groups:
        group["lr"] = group["peak_lr"]
    for _ in range(steps):
        optimizer.zero_grad()
        losses.append(backward(model, recipe))
        optimizer.step()
    model.eval()
    return losses


def disturb(model):
    """Stands in for training where only what happens to trained weights is tested."""
    for parameter in trainable(model).values():
        parameter.data = parameter.data + 0.03 * torch.randn_like(parameter)
    return model


@torch.no_grad()
def logits(model):
    return torch.cat(answer_logits(model, WAVES, TEXTS))


def snapshot(module):
    return {name: tensor.clone() for name, tensor in module.state_dict().items()}


def moved(module, before):
    return {name for name, tensor in module.state_dict().items() if not torch.equal(tensor, before[name])}
