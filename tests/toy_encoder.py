"""A sentence encoder without weights: a bag of words, in which a few German and French words equal English ones."""

import re
import zlib
from types import SimpleNamespace

import numpy as np

ENGLISH = {
    **{"er": "he", "wurde": "was", "einem": "a", "kleinen": "small", "großen": "big", "dorf": "village"},
    **{"geboren": "born", "im": "in", "jahr": "year", "schloss": "castle", "begraben": "buried", "mit": "with"},
    **{"deutschland": "germany", "kindern": "children", "drei": "three", "vier": "four", "und": "and", "die": "the"},
    **{"le": "the", "chat": "cat", "noir": "black", "dort": "sleeps", "dans": "in", "jardin": "garden"},
}


class ToyEncoder:
    max_seq_length = 40

    def __init__(self):
        self.read = []

    def modules(self):
        return []

    def tokenizer(self, text, **_):
        return SimpleNamespace(input_ids=re.findall(r"\w+", text))

    def encode(self, texts, **_):
        self.read += texts
        vectors = np.full((len(texts), 4096), 1e-6)
        for vector, text in zip(vectors, texts):
            for word in re.findall(r"\w+", text.lower())[: self.max_seq_length]:
                vector[zlib.crc32(ENGLISH.get(word, word).encode()) % len(vector)] += 1
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
