"""Prefix trees and oneDNN against the plain form: each text alone, through transformers."""

import random

import pytest
import torch
from peft import LoraConfig, PrefixTuningConfig, get_peft_model
from torch.nn.functional import cross_entropy
from transformers import AutoConfig, AutoModelForCausalLM, TrainingArguments

import architectures
import ontarget as ot
import tiny
from ontarget.methods.loss import View
from ontarget.models.hooks import padded, padded_inputs
from ontarget.onednn import quick_frozen_layers
from ontarget.training.forward import read_views
from ontarget.training.lora import with_lora
from test_training import slow_loss

QUICK = ("llama", "gpt2", "bloom", "gemma3_text", "lfm2", "qwen2_moe")
NO_TREES = {"bloom", "mpt", "falcon-alibi", "gpt_neo", "llama4", "llama4_text", "lfm2", "falcon_h1", "jamba"}
NO_TREES |= {"granitemoehybrid", "nemotron_h", "qwen3_5", "qwen3_5_text", "qwen3_next"}


def twins(frame_length):
    """Examples and twins of 7 to 12 tokens after a common frame. One is there twice, and one extends another."""
    draw = random.Random(0)

    def text(length):
        return tuple(draw.choices(range(4, 600), k=length))

    frame = text(frame_length)
    rows = [(frame + text(a), text(b)) for a, b in [(4, 3), (5, 5), (3, 4)]]
    rows += [rows[0], (rows[0][0], rows[0][1] + text(2))]
    return [View.of(*row) for row in rows], [View.of(prompt + text(2), response) for prompt, response in rows]


def collated(views, prefix=""):
    tensors = padded_inputs([view.tokens for view in views]) | {"labels": padded([view.labels for view in views], -100)}
    return {prefix + name: tensor for name, tensor in tensors.items()}


def plain_loss(network, examples, others):
    def logits(view):
        return network(input_ids=torch.tensor([view.tokens]), use_cache=False).logits[0]

    loss_it = cross_entropy(
        torch.cat([logits(view)[:-1] for view in examples]),
        torch.cat([torch.tensor(view.labels[1:]) for view in examples]),
    )
    penalty = slow_loss([logits(view).double() for view in others], [view.labels for view in others], "sequence_mean")
    return loss_it + 1000 * penalty


def without_dropout(network):
    for module in network.modules():
        for name, value in vars(module).items():
            if isinstance(value, float) and (name == "p" or "dropout" in name):
                setattr(module, name, 0.0)
    return network


def shapes_read(network, run):
    shapes = []
    with network.get_input_embeddings().register_forward_pre_hook(lambda _, ids: shapes.append(ids[0].shape)):
        run()
    return shapes


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param(kind, marks=() if kind in QUICK else pytest.mark.slow)
        for kind in [*tiny.SHAPES, *architectures.KINDS]
    ],
)
def test_the_gradient_is_the_plain_forms_inside_and_past_a_window(kind, tmp_path):
    build = tiny.build if kind in tiny.SHAPES else architectures.build
    network = with_lora(ot.load(build(tmp_path, kind)).weights.fresh().network, ot.Recipe(rank=4), None)
    lora = [weight for weight in without_dropout(network).train().parameters() if weight.requires_grad]
    for weight in lora:
        torch.nn.init.normal_(weight, std=0.05)
    trainer = ot.PIPTrainer(network, TrainingArguments(tmp_path, use_cpu=True), pip_weight=1000)

    for frame_length in (8, 30):  # the windows are 20 and 24 tokens wide
        examples, others = twins(frame_length)
        batch = collated(examples) | collated(others, "pip_")
        expected = torch.autograd.grad(plain_loss(network, examples, others), lora, materialize_grads=True)
        network.zero_grad()
        _, count = trainer.get_batch_samples(iter([batch]), 1, "cpu")
        trainer.current_gradient_accumulation_steps = 1
        shapes = shapes_read(network, lambda batch=batch, count=count: trainer.training_step(network, batch, count))
        for weight, gradient in zip(lora, expected):
            assert (weight.grad - gradient).norm() <= 1e-3 * gradient.norm()
        if frame_length == 8:
            assert len(shapes) == (2 if kind in NO_TREES else 1)
    assert not any("forward" in vars(module) for module in network.modules() if type(module) is torch.nn.Linear)


@pytest.mark.parametrize("seed", range(4))
def test_a_large_batch_is_cut_into_rows_that_are_read_exactly(model, seed):
    draw = random.Random(seed)
    views = []
    for _ in range(24):  # with so few words, texts share beginnings of every length
        prompt = (0,) * draw.choice([1, 40]) + tuple(draw.choices([4, 5], k=draw.randrange(60)))
        views.append(View.of(prompt, tuple(draw.choices([4, 5], k=draw.randrange(30)))))
    views.append(View.of((0, 4), ()))
    found = []
    with torch.no_grad():
        ((n_rows, width),) = shapes_read(model.network, lambda: found.extend(read_views(model.network, [views], "cpu")))
        for view, logits in zip(views, found, strict=True):
            alone = model.network(torch.tensor([view.tokens])).logits[0]
            assert torch.allclose(logits, alone[view.labels.count(-100) - 1 : -1], atol=2e-4)
    assert n_rows > 1 and n_rows * width < sum(len(view.tokens) for view in views)


def test_texts_that_share_nothing_and_need_no_padding_get_no_tree(model):
    views = [View.of((token,) * 50, (5,) * 50) for token in (6, 7)]
    assert shapes_read(model.network, lambda: read_views(model.network, [views], "cpu")) == [(2, 100)]


@pytest.mark.parametrize("what", ["prefix tuning", "activated LoRA", "NEFTune", "own code", "LongRoPE", "GPT-1"])
def test_what_depends_on_the_row_gets_no_tree(model, what, tmp_path):
    network = model.weights.fresh().network
    if what == "prefix tuning":
        network = get_peft_model(network, PrefixTuningConfig(num_virtual_tokens=2, task_type="CAUSAL_LM"))
    elif what == "activated LoRA":
        network = get_peft_model(network, LoraConfig(alora_invocation_tokens=[5], task_type="CAUSAL_LM"))
    elif what == "NEFTune":
        network.get_input_embeddings().neftune_noise_alpha = 5  # as Trainer sets it
    elif what == "own code":
        network.__class__ = type("Mine", (type(network),), {"__module__": "mine"})
    elif what == "LongRoPE":  # the twins are past its switch, and the examples are not
        network = ot.load(architectures.build(tmp_path, "phi3-longrope", original_max_position_embeddings=18)).network
    else:
        network = AutoModelForCausalLM.from_config(AutoConfig.for_model("openai-gpt", vocab_size=600, **tiny.COMMON))
    assert shapes_read(network, lambda: read_views(network, twins(8), "cpu")) == [(5, 18), (5, 20)]


@pytest.mark.parametrize("shape", [(8,), (0, 8), (16, 8), (2, 3, 8), (3, 401, 8)])
def test_a_frozen_layer_has_its_values_and_gradient_even_if_its_output_is_changed_in_place(shape):
    layer, states = torch.nn.Linear(8, 5).requires_grad_(False), torch.randn(shape, requires_grad=True)

    def run():
        output = layer(states).mul_(2)
        return output, *torch.autograd.grad(output.sin().sum(), states)

    with quick_frozen_layers(layer):
        found = run()
    torch.testing.assert_close(found, run(), atol=1e-5, rtol=1e-4)
