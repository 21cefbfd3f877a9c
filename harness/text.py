"""Small operations on text that readers, templates and guards share."""

import html
import re
import unicodedata

LINK_OR_HANDLE = re.compile(r"https?://\S*|\bwww\.\S+|(?<!\w)@\w+", re.IGNORECASE)


def one_line(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def plain(text: str) -> str:
    """A post without its links, handles and HTML entities, or what tokenising and CSV quoting left in it."""
    text = one_line(LINK_OR_HANDLE.sub(" ", html.unescape(text)))
    text = re.sub(r" (['’]) (s|t|d|m|re|ve|ll)\b", r"\1\2", re.sub('"+', '"', text))
    return re.sub(r" ([,.!?;])(?!\w)", r"\1", text)


def words(text: str) -> list[str]:
    """Words without case, punctuation, links or handles: what two copies of a post have in common."""
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", plain(text)).casefold())
