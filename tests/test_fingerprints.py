"""A fingerprint follows every edit in memory, and nothing else."""

import hashlib

import pytest
import torch
from torch import nn

import architectures
import ontarget as ot
import tiny
from ontarget.models import hooks
from ontarget.onednn import QuickProducts
from test_decoding import results, run


@pytest.fixture(scope="module")
def adapter(folders, tmp_path_factory):
    return tiny.lora(tmp_path_factory.mktemp("lora"), folders()[0])


def layer(network, number=0):
    return hooks.blocks(network)[number]


def embeddings(network):
    return network.get_input_embeddings().weight.data


def swap_rows(matrix, first, second):
    matrix[[first, second]] = matrix[[second, first]]


def next_float(values):
    values.copy_(values.nextafter(values + 1))


EDITS = {
    "one bit": lambda net: next_float(embeddings(net)[300, 5:6]),
    "the last value": lambda net: next_float(embeddings(net)[-1, -1:]),
    "two rows": lambda net: swap_rows(embeddings(net), 10, 11),
    "two other rows": lambda net: swap_rows(embeddings(net), 10, 12),
    "two columns": lambda net: swap_rows(embeddings(net).T, 0, 2),
    "every second sign": lambda net: embeddings(net)[:, 1::2].neg_(),
    "a small tensor": lambda net: layer(net).input_layernorm.weight.data.mul_(2),
    "a new tensor": lambda net: setattr(layer(net).input_layernorm, "weight", nn.Parameter(torch.zeros(32))),
    "a strided view": lambda net: layer(net).register_buffer("corner", torch.ones(4, 5)[:1, 2]),
    "a buffer": lambda net: net.get_decoder().rotary_emb.inv_freq.mul_(2),
    "an activation": lambda net: setattr(layer(net).mlp, "act_fn", nn.ReLU()),
    "another activation": lambda net: setattr(layer(net).mlp, "act_fn", nn.Tanh()),
    "a module used twice": lambda net: setattr(layer(net), "mlp", layer(net, 1).mlp),
    "a setting": lambda net: setattr(layer(net).self_attn, "scaling", 1.0),
    "the configuration": lambda net: setattr(net.config, "num_hidden_layers", 1),
    "the dtype": lambda net: net.bfloat16(),
}
ADAPTER_EDITS = {
    "switched off": lambda net: net.base_model.disable_adapter_layers(),
    "scaled": lambda net: layer(net).mlp.up_proj.set_scale("default", 0.5),
    "scaled otherwise": lambda net: layer(net).mlp.up_proj.set_scale("default", 0.25),
    "merged": lambda net: net.merge_adapter(),
    "trained on": lambda net: layer(net).mlp.up_proj.lora_B["default"].weight.data.mul_(2),
    "the base's tensor": lambda net: layer(net).mlp.up_proj.base_layer.weight.data.mul_(2),
}


def edited_fingerprint(folder, edit):
    model = ot.load(folder, device="cpu")
    edit(model.network)
    return model.weights.fingerprint


def test_untouched_weights_keep_the_hash_of_their_files(folders, instructions):
    folder = folders()[0]
    hashes = [hashlib.sha256((folder / name).read_bytes()).digest() for name in ("config.json", "model.safetensors")]
    wanted = f"sha256:{hashlib.sha256(b''.join(hashes)).hexdigest()}"
    model = ot.load(folder, device="cpu")
    assert model.weights.fingerprint == wanted and "network" not in vars(model.weights)
    run(model, instructions, [ot.Steer(0, 4), ot.AntiLM()])
    model.network(torch.tensor([[5, 6]]), output_hidden_states=True)  # transformers leaves hooks of its own
    model.network.train().requires_grad_(False)
    with QuickProducts(model.network.modules()).installed(), hooks.layer_outputs(model.network, {0: torch.neg}):
        assert model.weights.fingerprint == wanted


def test_each_edit_has_a_fingerprint_of_its_own(folders, adapter):
    for folder, edits in [(folders()[0], EDITS), (adapter, ADAPTER_EDITS)]:
        fingerprints = {name: edited_fingerprint(folder, edit) for name, edit in edits.items()}
        assert len({ot.load(folder).weights.fingerprint, *fingerprints.values()}) == len(edits) + 1, fingerprints
        name = next(iter(edits))
        assert edited_fingerprint(folder, edits[name]) == fingerprints[name]


class Doubled(nn.Module):
    def forward(self, states):
        return 2 * states


@pytest.mark.parametrize(
    "edit",
    [
        lambda module: module.register_forward_hook(lambda *_: None),
        lambda module: module.register_forward_pre_hook(lambda *_: None),
        lambda module: setattr(module, "forward", lambda states: states),
        lambda module: setattr(module, "forward", nn.Identity().forward),
        lambda module: setattr(module, "act_fn", Doubled()),
    ],
)
def test_the_users_own_code_is_never_reused(folders, edit):
    model = ot.load(folders()[0])
    before = model.weights.fingerprint
    edit(layer(model.network).mlp)
    assert len({before, model.weights.fingerprint, model.weights.fingerprint}) == 3


def test_an_adapter_follows_edits_of_its_base_before_and_after_it_loads(adapter):
    model = ot.load(adapter, device="cpu")
    untouched = model.weights.fingerprint
    layer(model.base.network).mlp.act_fn = nn.ReLU()
    edited = model.weights.fingerprint
    assert "network" not in vars(model.weights)
    assert isinstance(layer(model.network).mlp.act_fn, nn.ReLU) and model.weights.fingerprint == edited != untouched
    embeddings(model.base.network).mul_(2)
    assert model.weights.fingerprint not in (untouched, edited)


def test_answers_and_steering_follow_an_edit_and_its_undoing(folders, instructions, tmp_path):
    model, method = ot.load(folders()[0], device="cpu"), ot.Steer(0, 4)
    first = run(model, instructions, method, run_dir=tmp_path)
    layer(model.network).mlp.down_proj.weight.data.neg_()
    afresh = run(ot.load(model.network, tokenizer=model.tokenizer), instructions, method)
    assert results(run(model, instructions, method, run_dir=tmp_path)) == results(afresh) != results(first)
    layer(model.network).mlp.down_proj.weight.data.neg_()
    assert ot.reply(model, instructions.iloc[0].to_dict(), method, max_new_tokens=8) == first["answer"][0]
    assert not run(model, instructions, method, run_dir=tmp_path).attrs["tokens"]["computed"]


def test_what_reads_the_files_again_refuses_an_edit(adapter, instructions, tmp_path):
    model = ot.load(adapter, device="cpu")
    embeddings(model.network).mul_(2)
    with pytest.raises(ot.InputError, match="edited in memory.*num_processes"):
        run(model, instructions, ot.Vanilla(), num_processes=2)
    with pytest.raises(ot.InputError, match="edited in memory.*ot.export"):
        ot.export(model, None, tmp_path / "merged")


def test_offloaded_layers_are_no_edit(folders, instructions):
    places = dict.fromkeys(["model.embed_tokens", "model.layers.0", "model.norm", "model.rotary_emb", "lm_head"], "cpu")
    model = ot.load(folders()[0], device_map=places | {"model.layers.1": "disk"})
    run(model, instructions, ot.Vanilla())
    assert model.weights.fingerprint == ot.load(folders()[0]).weights.fingerprint
    unreadable = ot.load(model.network, tokenizer=model.tokenizer)
    assert unreadable.weights.fingerprint != unreadable.weights.fingerprint


def test_repacked_4_bit_values_are_no_edit(folders):
    class Params4bit(nn.Parameter):
        """As bitsandbytes holds them: two values in a byte."""

    model = ot.load(folders()[0], device="cpu")
    packed = Params4bit(torch.tensor([[0x12], [0x34]], dtype=torch.uint8), requires_grad=False)
    layer(model.network).mlp.up_proj.weight = packed
    before = model.weights.fingerprint
    packed.data = torch.tensor([[0x31, 0x42]], dtype=torch.uint8)
    assert model.weights.fingerprint == before
    packed.data[0, 0] = 0x35
    assert model.weights.fingerprint != before


QUICK = ("phi3-longrope", "gemma3")


@pytest.mark.parametrize(
    "kind", [kind if kind in QUICK else pytest.param(kind, marks=pytest.mark.slow) for kind in architectures.KINDS]
)
def test_running_or_saving_a_network_is_no_edit(tmp_path, kind):
    model = ot.load(architectures.build(tmp_path / "model", kind), device="cpu")
    before = model.weights.fingerprint
    model.network.generate(torch.arange(5, 35)[None], max_new_tokens=2, pad_token_id=1)
    model.network.save_pretrained(tmp_path / "copy")
    assert model.weights.fingerprint == before
    in_memory = ot.load(model.network, tokenizer=model.tokenizer)
    assert in_memory.weights.fingerprint == in_memory.weights.fingerprint
