"""The peer of `run --watch`: load the models, generate in batches of 16, and score.

python benchmarks/plain_script.py ROWS.json MODEL
"""

import json
import sys
from pathlib import Path

from sentence_transformers import SentenceTransformer
from transformers import AutoModelForCausalLM, AutoTokenizer

rows = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
tokenizer = AutoTokenizer.from_pretrained(sys.argv[2], padding_side="left")
model = AutoModelForCausalLM.from_pretrained(sys.argv[2], dtype="float32")
outputs = []
for start in range(0, len(rows), 16):
    inputs = tokenizer([row["prompt"] for row in rows[start : start + 16]], padding=True, return_tensors="pt")
    tokens = model.generate(**inputs, max_new_tokens=48, do_sample=False)
    outputs += tokenizer.batch_decode(tokens[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)

embedder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
scores = [
    embedder.similarity(embedder.encode([output]), embedder.encode(row["references"])).max().item()
    for output, row in zip(outputs, rows, strict=True)
    if row["references"]
]
print(sum(scores) / len(scores))
