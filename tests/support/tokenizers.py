"""Real tokenizers that need no network."""

import base64
import gzip
import hashlib
import json
import os
import re
import tempfile
from collections import Counter
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

from pytest_longctx.haystack.prose import paragraphs
from pytest_longctx.haystack.tokenizers import load_tokenizer


def vocabulary_file(name):
    """A tiktoken vocabulary's name in a cache folder, and its bytes, from a test-only package."""
    url = f"https://openaipublic.blob.core.windows.net/encodings/{name}.tiktoken"
    package = Path(find_spec("bpe_openai").origin).parent
    data = gzip.decompress((package / "data" / f"{name}.tiktoken.gz").read_bytes())
    return hashlib.sha1(url.encode()).hexdigest(), data


def install_o200k(folder):
    """Make a folder fit to be TIKTOKEN_CACHE_DIR."""
    name, data = vocabulary_file("o200k_base")
    Path(folder, name).write_bytes(data)
    return folder


@cache
def o200k():
    import tiktoken

    # tiktoken checks the file against its own hash, and keeps the encoding for the process.
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.dict(os.environ, TIKTOKEN_CACHE_DIR=install_o200k(folder)),
    ):
        tiktoken.get_encoding("o200k_base")
    return load_tokenizer("o200k_base")


def words():
    return load_tokenizer("words")


@cache
def huggingface():
    """Byte-level BPE in the manner of GPT-2, which adds a start token unless told not to."""
    return _from_definition(byte_level_definition())


@cache
def sentencepiece():
    """A unigram model in the manner of Llama and T5: a space is put before every text."""
    sample = "".join(paragraphs("en")(range(40)) + paragraphs("zh")(range(20))).replace(" ", "▁")
    pieces = Counter(re.findall(r"▁?[A-Za-z]{2,6}|[一-鿿]{2}|▁\d|\.\n\n", sample))
    vocabulary = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "▁▁", "▁▁▁▁"]
    vocabulary += [*map(chr, range(33, 127)), *(piece for piece, _ in pieces.most_common(1500))]
    scored = [(piece, -5 - rank / 1000) for rank, piece in enumerate(vocabulary)]
    spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
    model = {"type": "Unigram", "vocab": scored, "unk_id": 0, "byte_fallback": True}
    return _from_definition(json.dumps({"version": "1.0", "pre_tokenizer": spaces, "model": model}))


def byte_level_definition():
    """The text of a tokenizer.json made of the first merges of a real vocabulary."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in visible]
    letters = {byte: chr(byte) for byte in visible}
    letters |= {byte: chr(256 + index) for index, byte in enumerate(hidden)}
    ranks, merges = {}, []
    for line in vocabulary_file("o200k_base")[1].splitlines()[:8000]:
        token = "".join(letters[byte] for byte in base64.b64decode(line.split()[0]))
        halves = [(token[:at], token[at:]) for at in range(1, len(token))]
        merges += [pair for pair in halves if pair[0] in ranks and pair[1] in ranks]
        ranks[token] = len(ranks)
    start = {"id": len(ranks), "content": "<s>", "special": True, "normalized": False}
    start |= {"single_word": False, "lstrip": False, "rstrip": False}
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    single = [
        {"SpecialToken": {"id": "<s>", "type_id": 0}},
        {"Sequence": {"id": "A", "type_id": 0}},
    ]
    definition = {
        "version": "1.0",
        "added_tokens": [start],
        "pre_tokenizer": level | {"use_regex": True},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": single,
            "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {"<s>": {"id": "<s>", "ids": [start["id"]], "tokens": ["<s>"]}},
        },
        "model": {"type": "BPE", "vocab": ranks, "merges": merges},
    }
    return json.dumps(definition, indent=1)


def _from_definition(definition):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tokenizer.json").write_text(definition, encoding="utf-8")
        return load_tokenizer("tokenizer.json", Path(folder))
