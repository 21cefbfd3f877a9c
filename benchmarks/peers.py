"""What a user would write in place of Retort. Each reads a JSON file, and prints its seconds after loading.

python benchmarks/peers.py FUNCTION FILE.json
"""

import json
import sys
import time
from pathlib import Path


def load(path):
    import torch
    import transformers

    seq2seq = transformers.AutoConfig.from_pretrained(path).is_encoder_decoder
    family = transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM
    model = family.from_pretrained(path, dtype="float32").to("cuda" if torch.cuda.is_available() else "cpu")
    return model, transformers.AutoTokenizer.from_pretrained(path)


def generate(model, calls, batch_size=16):
    """`generate` for a call with `max_tokens`, and otherwise a forward pass for each candidate."""
    import torch

    model, tokenizer = load(model)
    seq2seq, outputs, began = model.config.is_encoder_decoder, [], time.perf_counter()
    for call in calls:
        rows = call["rows"]
        for start in range(0, len(rows), batch_size) if call["max_tokens"] else ():
            batch = rows[start : start + batch_size]
            ids = [row["prompt"] + ([] if seq2seq else row["opening"]) for row in batch]
            inputs = tokenizer.pad(
                {"input_ids": ids}, padding_side="right" if seq2seq else "left", return_tensors="pt"
            ).to(model.device)
            # It has no constraints or stop strings, so it is told where Retort's longest row ended.
            longest = max(len(row["tokens"]) for row in batch) + 1
            tokens = model.generate(
                **inputs, max_new_tokens=min(call["max_tokens"], longest), do_sample=False
            )
            outputs += tokenizer.batch_decode(
                tokens[:, 0 if seq2seq else inputs.input_ids.shape[1] :], skip_special_tokens=True
            )
        for row in () if call["max_tokens"] else rows:
            labels = row["continuations"]
            for label in (
                labels[:1] if len(labels) == 2 else labels
            ):  # one pass gives the odds of a yes and a no
                with torch.inference_mode(), model.device:
                    if seq2seq:
                        model(torch.tensor([row["prompt"]]), labels=torch.tensor([label]))
                    else:
                        model(
                            torch.tensor([row["prompt"] + row["opening"] + label]),
                            logits_to_keep=len(label) + 1,
                        )
    return {"seconds": time.perf_counter() - began, "outputs": outputs}


def vllm(arguments, calls):
    from vllm import LLM, SamplingParams, TokensPrompt

    llm, seconds = LLM(**arguments), []
    for call in calls:
        prompts, began = (
            [TokensPrompt(prompt_token_ids=row["prompt"]) for row in call["rows"]],
            time.perf_counter(),
        )
        llm.generate(prompts, SamplingParams(temperature=0, max_tokens=call["max_tokens"]), use_tqdm=False)
        seconds.append(time.perf_counter() - began)
    return {"seconds": seconds}


def dev_loss(model, pairs):
    """By token."""
    import torch

    with torch.inference_mode(), model.device:
        losses = [model(torch.tensor([a]), labels=torch.tensor([b])).loss.item() * len(b) for a, b in pairs]
    return sum(losses) / sum(len(target) for _, target in pairs)


def trainer(model, pairs, dev, bf16):
    from transformers import DataCollatorForSeq2Seq, Seq2SeqTrainer, Seq2SeqTrainingArguments

    model, tokenizer = load(model)
    settings = {"per_device_train_batch_size": 16, "learning_rate": 1e-3, "num_train_epochs": 1, "bf16": bf16}
    arguments = Seq2SeqTrainingArguments(
        "trainer", **settings, use_cpu=model.device.type == "cpu", save_strategy="no", report_to=[]
    )
    rows = [{"input_ids": prompt, "labels": target} for prompt, target in pairs]
    began = time.perf_counter()
    Seq2SeqTrainer(model, arguments, DataCollatorForSeq2Seq(tokenizer, model), rows).train()
    return {"seconds": time.perf_counter() - began, "loss": dev and dev_loss(model.eval(), dev)}


def score(rows):
    """As the organisers do: each reply and each reference is encoded alone."""
    from sacrebleu import BLEU
    from sentence_transformers import SentenceTransformer

    model, bleu = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2"), BLEU(tokenize="none")
    began, scores = time.perf_counter(), []
    for output, references in rows:
        vector = model.encode(output)
        scores.append(max(model.similarity(vector, model.encode(each)).item() for each in references))
        bleu.corpus_score([output], [[each] for each in references])
    return {"seconds": time.perf_counter() - began, "sbert": sum(scores) / len(scores)}


def with_dspy(url, instructions, shots, rows, max_tokens):
    import dspy

    class Lenient(dspy.ChatAdapter):
        """So small a model misses DSPy's markers, and DSPy would then ask again."""

        def parse(self, signature, completion):
            return {"reply": completion}

    model = dspy.LM("openai/smol", "chat", api_base=url, api_key="none", temperature=0, max_tokens=max_tokens)
    dspy.configure(lm=model, adapter=Lenient())
    shots, rows = (
        [dspy.Example(tweet=a, reply=b).with_inputs("tweet") for a, b in each] for each in (shots, rows)
    )
    answered = []
    for instruction in instructions:
        program = dspy.Predict(dspy.Signature("tweet -> reply", instruction))
        program.demos = shots
        found = dspy.Evaluate(devset=rows, metric=lambda row, said, trace=None: row.reply == said.reply)(
            program
        )
        answered.append(sum("reply" in said for _, said, _ in found.results))
    return {"answered": answered}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.loads(Path(sys.argv[2]).read_text(encoding="utf-8")))))
