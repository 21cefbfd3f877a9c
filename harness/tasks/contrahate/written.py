"""Model-written replies to the official training tweets, which the file names only by a digest."""

import re
from collections import defaultdict
from functools import cache

from harness.example import Reference
from harness.files import digest, packaged_rows


def tweet_digest(tweet: str) -> str:
    """Of its letters and digits, so that brat and CoNLL, which space a tweet differently, agree."""
    return digest(re.sub("[^a-z0-9]", "", tweet.lower()))[:10]


def replies_to(tweet: str) -> list[Reference]:
    return _replies().get(tweet_digest(tweet), [])


@cache
def _replies() -> dict[str, list[Reference]]:
    replies = defaultdict(list)
    for tweet, strategy, text in packaged_rows(__package__, "written.tsv"):
        replies[tweet].append(Reference(text, strategy))
    return replies
