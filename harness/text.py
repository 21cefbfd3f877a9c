"""Small operations on text that readers, templates and guards share."""

import html
import re
import unicodedata

LINK_OR_HANDLE = re.compile(r"https?://\S*|\bwww\.\S+|(?<!\w)@\w+", re.IGNORECASE)
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, kana and Han
TERM = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+")

LANGUAGES = {
    "en": "English",
    "es": "Spanish",
    "fr": "French",
    "de": "German",
    "it": "Italian",
    "pt": "Portuguese",
}
LANGUAGES |= {
    "zh": "Chinese",
    "ko": "Korean",
    "ja": "Japanese",
    "hi": "Hindi",
    "enhi": "Hindi mixed with English",
}


def language_name(code: str) -> str:
    """Any other language goes by its name."""
    return LANGUAGES.get(code, code.capitalize())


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


def terms(text: str) -> list[str]:
    """Like `words`, but a script without spaces gives a term for each character."""
    return TERM.findall(unicodedata.normalize("NFKC", text).casefold())


def sentences(text: str) -> list[str]:
    """Pieces that join to give the text again."""
    return [piece for piece in re.split(r"(?<=[.?!]\s)(?=\s*[^\sa-z])|(?<=[。？！\n])", text) if piece]
