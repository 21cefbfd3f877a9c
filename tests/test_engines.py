import json
import re
from pathlib import Path

import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DEMO, SMOL, tiny_teacher

import retort
from distill.settings import FLAN_T5_SMALL
from harness.engines import batch, exact, open_engine, prefix, scoring
from harness.engines.base import Decoding, EngineSettings, Request
from harness.engines.batch import Group
from harness.engines.codec import Turn
from harness.engines.ranking import ranked
from harness.engines.weights import load_model
from harness.prompting.front_matter import FrontMatter
from harness.store.cache import Cache

TWEETS = [example.input["text"] for example in retort.data(DEMO / "english/train", task="contrahate")]
SHOTS = [Turn("user", TWEETS[-1]), Turn("assistant", "How do you know that? It is not fair to them.")] * 2
SCHEMA = {
    "type": "object",
    "properties": {"hateful": {"type": "boolean"}, "tone": {"enum": ["calm", "angry"]}},
    "required": ["hateful", "tone"],
}
ENGINES = ["transformers", pytest.param("vllm", marks=pytest.mark.vllm)]


def engine_for(model, engine="transformers", **settings):
    return open_engine(str(model), EngineSettings(engine=engine, **settings), Cache(None))


def requests_for(engine, count, shots=SHOTS, **fields):
    codec = engine.codec
    layouts = (codec.layout([*shots, Turn("user", tweet)]) for tweet in TWEETS[:count])
    return [Request(codec.prompt(layout), codec.opening(), **fields) for layout in layouts]


@pytest.fixture(scope="module")
def smol():
    engines = {}
    yield lambda name: engines.get(name) or engines.setdefault(name, engine_for(SMOL, name))
    for engine in engines.values():
        engine.close()


def plain_model(engine):
    family = transformers.AutoModelForSeq2SeqLM if engine.codec.seq2seq else transformers.AutoModelForCausalLM
    return family.from_pretrained(engine.checkpoint.path, dtype="float32")


def assert_matches_generate(engine, requests, max_tokens):
    model = plain_model(engine)
    for request, completion in zip(requests, engine.generate(requests, Decoding(max_tokens)), strict=True):
        prompt = torch.tensor([request.prompt])
        output = model.generate(
            prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=max_tokens, do_sample=False
        )
        expected = output[0, 1 if engine.codec.seq2seq else len(request.prompt) :].tolist()
        assert [*completion.tokens, *engine.codec.ends[: completion.finished]] == expected


def assert_matches_forward(engine, requests):
    model = plain_model(engine)
    for request, scores in zip(requests, engine.score(requests), strict=True):
        for tokens, score in zip(request.continuations, scores, strict=True):
            if engine.codec.seq2seq:
                inputs, labels = request.prompt, tokens
            else:
                inputs, labels = request.prompt + tokens, (-100,) * len(request.prompt) + tokens
            loss = model(torch.tensor([inputs]), labels=torch.tensor([labels])).loss.item()
            assert score == pytest.approx(-loss * len(tokens), abs=2e-3)


@pytest.mark.both_versions
def test_real_models_decode_as_transformers_does(smol):
    assert_matches_generate(smol("transformers"), requests_for(smol("transformers"), 3), 12)
    student = engine_for(FLAN_T5_SMALL)
    assert_matches_generate(student, requests_for(student, 4, [Turn("user", "Translate to German:")]), 24)


@pytest.mark.both_versions
@pytest.mark.parametrize(
    ("family", "config"),
    [
        *((family, {}) for family in ("Llama", "Qwen2", "Qwen3", "Olmo2", "Granite", "SmolLM3", "GPT2")),
        ("Mistral", {"sliding_window": None}),
        ("Mistral", {"sliding_window": 16}),
        ("Gemma2", {"sliding_window": 16, "head_dim": 8}),
    ],
)
def test_each_family_decodes_and_scores_as_transformers_does(tmp_path, monkeypatch, family, config):
    engine = engine_for(tiny_teacher(tmp_path, family, **config))
    labels = tuple(map(engine.codec.encode, ("N", "No", "Not so", "Yes")))
    assert_matches_generate(engine, requests_for(engine, 9), 6)
    assert_matches_forward(engine, requests_for(engine, 9, continuations=labels))
    monkeypatch.setattr(exact, "NEAR_TIE", torch.inf)  # and so does every step in float64
    assert_matches_generate(engine, requests_for(engine, 2), 3)
    assert_matches_forward(engine, requests_for(engine, 2, continuations=labels))


@pytest.mark.parametrize("name", ENGINES)
def test_constraints(smol, name):
    engine = smol(name)

    def outputs(**constraint):
        found = engine.generate(
            requests_for(engine, 2, []), Decoding(40, pattern=FrontMatter(**constraint).pattern)
        )
        assert all(completion.finished for completion in found)
        return [engine.codec.decode(completion.tokens) for completion in found]

    assert set(outputs(choice=("sí (1)", "não?", "否"))) <= {"sí (1)", "não?", "否"}
    assert all(re.fullmatch(r"\d\d-[a-c]", text) for text in outputs(regex="[0-9]{2}-[a-c]"))
    assert all(
        json.loads(text).keys() == {"hateful", "tone"} for text in outputs(json_schema=json.dumps(SCHEMA))
    )


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (SMOL, "transformers"),
        (FLAN_T5_SMALL, "transformers"),
        pytest.param(SMOL, "vllm", marks=pytest.mark.vllm),
    ],
)
def test_scores_are_log_probabilities(smol, model, name):
    engine = smol(name) if model == SMOL else engine_for(model)
    continuations = tuple(map(engine.codec.encode, ("No", "How do you know?", "Yes indeed")))
    assert_matches_forward(engine, requests_for(engine, 2, continuations=continuations))


def test_prompts_that_overlap_in_any_way_score_as_they_do_alone(teacher, monkeypatch):
    monkeypatch.setattr(scoring, "TREE_TOKENS", 12)
    engine = engine_for(teacher)
    tokens = st.lists(st.integers(5, 6), min_size=1, max_size=5).map(tuple)
    labels = st.lists(tokens, min_size=1, max_size=3).map(tuple)
    requests = st.builds(Request, tokens, st.just(()), labels, st.just(0))

    @settings(max_examples=15)
    @given(st.lists(requests, min_size=1, max_size=10))
    def check(requests):
        assert_matches_forward(engine, requests)

    check()


@pytest.mark.vllm
@pytest.mark.parametrize(
    "decoding",
    [
        Decoding(24),
        Decoding(24, stop=(" the", "?")),
        Decoding(40, pattern=FrontMatter(one_sentence=True).pattern),
    ],
)
def test_both_engines_give_the_same_tokens(smol, decoding):
    requests = requests_for(smol("vllm"), 8)
    assert smol("vllm").generate(requests, decoding) == smol("transformers").generate(requests, decoding)


@pytest.mark.vllm
def test_vllm_is_chosen_by_itself_and_keeps_off_standard_output(capfd):
    [run] = retort.run("evidence/en", task="contrahate", data=DEMO, model=SMOL, limit=2)
    assert (run.manifest.settings.engine, run.manifest.promise) == ("vllm", "none")
    assert all(text.startswith("What evidence") for text in run.outputs.values())
    assert capfd.readouterr().out == ""
    assert engine_for(FLAN_T5_SMALL, "auto").name == "transformers"


@pytest.mark.parametrize("temperature", [0, 0.8])
def test_batch_size_and_order_change_nothing(teacher, temperature):
    # As in DSPy on a bfloat16 server, where a second run changed rows.
    decoding = Decoding(12, stop=("q",), temperature=temperature)
    engine = engine_for(teacher)
    requests = [each._replace(candidate=n) for each in requests_for(engine, 10) for n in range(2)]
    found = engine.generate(requests, decoding)
    assert engine_for(teacher, batch_size=3).generate(requests[::-1], decoding) == found[::-1]
    assert (found[0] != found[1]) == bool(temperature)


@pytest.mark.parametrize("settling", [True, False])
def test_a_near_tie_is_settled_in_float64(tmp_path, monkeypatch, settling):
    """Two tokens lead by far, and differ by less than float32 can tell."""
    folder = tiny_teacher(tmp_path, tie_word_embeddings=False)
    engine, model = engine_for(folder), load_model(folder).cpu()
    [request] = requests_for(engine, 1)
    with torch.no_grad():
        state = model.model(torch.tensor([request.prompt])).last_hidden_state[0, -1]
        head = model.lm_head.weight
        head[10] = head[11] = state
        head[10:12, 0] = 0
    winners = []
    monkeypatch.setattr(exact, "NEAR_TIE", exact.NEAR_TIE if settling else -1)
    for winner in (10, 11):
        with torch.no_grad():
            head[10:12, 0] = 0
            head[winner, 0] = 1e-7 / state[0]
        model.save_pretrained(folder)
        engine = engine_for(folder)
        [scores] = engine.score([request._replace(continuations=((10,), (11,)))])
        winners.append((engine.generate([request], Decoding(1))[0].tokens[0], 10 + ranked(scores)[0]))
    assert (winners == [(10, 10), (11, 11)]) == settling


@pytest.mark.both_versions
@pytest.mark.parametrize("name", [SMOL, FLAN_T5_SMALL])
@torch.inference_mode()
def test_float64_is_free_of_float32_noise_and_leaves_the_weights(name):
    engine = engine_for(name)
    model = load_model(engine.checkpoint.path)
    prefix.enable_sharing(model)
    requests = requests_for(engine, 2, SHOTS * 2)
    shared = () if engine.codec.seq2seq else requests[0].prompt[:20]
    rough = Group(model, ()).start(requests).first_logits[0]
    with exact.Float64():
        alone = Group(model, ()).start(requests[:1], exact=True).first_logits[0]
        batched = Group(model, shared).start(requests, exact=True).first_logits[0]
    assert (alone - batched).abs().max() < 1e-10
    assert 1e-8 < (alone - rough).abs().max() < exact.NEAR_TIE / 4
    assert {parameter.dtype for parameter in model.parameters()} == {torch.float32}


@pytest.mark.both_versions
@torch.inference_mode()
def test_a_t5_has_its_usual_buckets_however_a_logarithm_is_rounded(students, monkeypatch):
    offsets, log = torch.arange(-300, 301), torch.log
    model = load_model(Path(students["mt5"])).cpu()
    for stack in (model.encoder, model.decoder):
        attention = stack.block[0].layer[0].SelfAttention
        usual = type(attention)._relative_position_bucket(offsets, bidirectional=not attention.is_decoder)
        with monkeypatch.context() as patch:
            patch.setattr(torch, "log", lambda values: log(values) * (1 - 2e-7))
            assert torch.equal(attention._relative_position_bucket(offsets), usual)


def test_a_few_odd_prompts_do_not_shorten_the_shared_prefix():
    usual = [(1, 2, 3, 4, 5, 6, n) for n in range(10, 30)]
    found = list(prefix.groups([(1, 9, 9), *usual, (1, 2, 9)]))
    assert [(shared, sorted(rows)) for shared, rows in found] == [
        ((1, 2, 3, 4, 5, 6), [*range(1, 21)]),
        ((1,), [0, 21]),
    ]


@pytest.mark.parametrize("damage", ["truncated", "incomplete"])
def test_a_broken_model_is_refused(tmp_path, damage):
    from safetensors.torch import load_file, save_file

    file = tiny_teacher(tmp_path / "model") / "model.safetensors"
    if damage == "truncated":
        file.write_bytes(file.read_bytes()[:999])
    else:
        save_file({name: t.clone() for name, t in load_file(file).items() if "q_proj" not in name}, file)
    with pytest.raises(retort.InputError, match="the model in"):
        retort.run("evidence/en", task="contrahate", data=DEMO, model=str(file.parent), engine="transformers")


def test_the_attention_for_a_gpu_gives_the_same_tokens(teacher, monkeypatch):
    requests = [Request((*range(5, 40), *range(50, 50 + length))) for length in range(1, 12)]

    def decoded():
        return open_engine(teacher, EngineSettings(engine="transformers"), Cache(None)).generate(
            requests, Decoding(30)
        )

    on_cpu = decoded()
    monkeypatch.setattr(prefix, "_fused", prefix._plain)
    monkeypatch.setattr(batch, "TOKENS_AT_A_TIME", 12)
    assert decoded() == on_cpu
