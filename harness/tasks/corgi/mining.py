"""Finding likely biased sentences in raw Chinese text, in two stages as CORGI-PM's were found."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from harness.engines.embedder import Embedder
from harness.engines.ranking import ranked
from harness.text import UNSPACED

MULTILINGUAL = (
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2@e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
)
PAIRS = (
    ("她", "他"),
    ("女人", "男人"),
    ("女孩", "男孩"),
    ("母亲", "父亲"),
    ("妻子", "丈夫"),
    ("姐妹", "兄弟"),
)
# Words with these are gendered by their meaning, which is no bias.
GENDERED = re.compile("[她他女男母父妈爸妻夫姐妹兄弟哥娘爷妇婆]")
WORD_SHARE = 0.1
SENTENCE_SHARE = 0.5
MOST_FOR_A_WORD = 20


def mine(sentences: Sequence[str], embedder: Embedder) -> list[str]:
    """Those that hold a word which leans female or male, and that lean furthest themselves, best first."""
    direction = np.subtract(*(embedder(list(side)).mean(0) for side in zip(*PAIRS, strict=True)))

    def by_lean(texts: Sequence[str], share: float) -> list[str]:
        order = ranked(abs(embedder(list(texts)) @ direction)) if texts else []
        return [texts[place] for place in order[: round(share * len(texts)) or 1]]

    words = {
        sentence: [word for word in embedder.pieces(sentence) if re.fullmatch(f"[{UNSPACED}]{{2,}}", word)]
        for sentence in sentences
    }
    vocabulary = sorted({word for own in words.values() for word in own if not GENDERED.search(word)})
    rank_of = {word: rank for rank, word in enumerate(by_lean(vocabulary, WORD_SHARE))}
    keywords = {
        s: min(found, key=rank_of.__getitem__) for s, own in words.items() if (found := rank_of.keys() & own)
    }

    mined = []
    taken: Counter[str] = Counter()
    for sentence in by_lean(list(keywords), SENTENCE_SHARE):
        taken[keywords[sentence]] += 1
        if taken[keywords[sentence]] <= MOST_FOR_A_WORD:
            mined.append(sentence)
    return mined
