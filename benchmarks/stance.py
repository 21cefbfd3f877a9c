"""Measure ContraHate's stance guard on replies that it was not fitted to. With --fit, fit it first.

    python benchmarks/stance.py DATA [--fit]

stance_labels.tsv holds replies by SmolLM2-360M to training tweets, labelled by a larger model, as the
parts `fit` and `test`; and as `written`, sentences that the larger model wrote for the fit.
"""

import argparse
import csv
import re
from itertools import cycle
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from harness.tasks.contrahate import ContraHate, stance
from harness.tasks.contrahate.guards import GUARDS
from harness.tasks.contrahate.stance import ENDORSES
from harness.tasks.splits import Splits
from harness.text import plain, sentences

WEIGHTS = Path(stance.__file__).with_name(ENDORSES.file)


def turned_around(written):
    """What a written question doubts, said outright; and what a written statement says, doubted."""
    asked = [found for text in written if (found := re.fullmatch(r"(.*? (?:that|que)) (.*)\?", text))]
    openers = cycle(found[1] for found in asked)
    doubts = (f"{next(openers)} {text[:-1]}?" for text in written if "?" not in text)
    return sorted({*(f"{found[2]}." for found in asked), *doubts})


def fit(labelled, task, train):
    replies = [answer for row in train for answer in row.answers]
    # Tweets state and replies often ask, so without these the guard would refuse every statement.
    statements = [
        each for text in replies for each in sentences(text) if "?" not in each and len(each.split()) > 4
    ]
    written = {
        language: sorted(
            {reply.text for row in train if row.dataset == language for reply in task.written(row)}
        )
        for language in ("en", "es")
    }
    groups = [  # texts, whether they side, weight
        *(([row["reply"]], row["sides"] == "1", 4) for row in labelled),
        *((texts, False, 0.7) for texts in written.values()),
        *((turned_around(texts), True, 0.6) for texts in written.values()),
        ([re.sub(r"#\w+", "", plain(task.text(row))) for row in train], True, 1),
        (replies, False, 0.4),
        (statements, False, 0.6),
    ]
    texts, sides, weights = zip(*((text, *rest) for each, *rest in groups for text in each), strict=True)
    counter = CountVectorizer(analyzer=ENDORSES.features, min_df=3).fit(texts)
    lengths = np.sqrt([[len(ENDORSES.features(text)) or 1] for text in texts])
    model = LogisticRegression(C=10, max_iter=1000).fit(
        counter.transform(texts).multiply(1 / lengths), sides, weights
    )
    names = [stance.INTERCEPT, *counter.get_feature_names_out()]
    values = np.rint(stance.SCALE * np.r_[model.intercept_, model.coef_[0]]).astype(int)
    lines = (
        f"{name}\t{value}\n"
        for name, value in zip(names, values, strict=True)
        if abs(value) >= 25 or name == stance.INTERCEPT
    )
    WEIGHTS.write_text("".join(lines), encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--fit", action="store_true")
    arguments = parser.parse_args()
    with Path(__file__).with_name("stance_labels.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    splits = Splits(task := ContraHate(), arguments.data)
    if arguments.fit:
        fit([row for row in rows if row["part"] != "test"], task, splits.training(everything=True))

    held_out = [row for row in rows if row["part"] == "test"]
    truth = np.array([row["sides"] == "1" for row in held_out])
    print(f"{len(truth)} replies, of which {truth.sum()} side with the tweet")
    print(f"AUC {roc_auc_score(truth, [ENDORSES.log_odds(row['reply']) for row in held_out]):.2f}")
    experts = [answer for row in splits.held_out("dev") for answer in row.answers]
    for name in ("agrees", "endorses"):
        flagged = np.array([GUARDS[name](row["reply"], None) for row in held_out])
        refused = sum(GUARDS[name](answer, None) for answer in experts)
        print(
            f"{name}: catches {flagged[truth].sum()} of {truth.sum()}; refuses {flagged[~truth].sum()} "
            f"of the other {(~truth).sum()}, and {refused} of {len(experts)} expert replies on dev"
        )


if __name__ == "__main__":
    main()
