"""Finds three topics in out/train, and names their words from the vocabulary channel."""

from pathlib import Path

from sklearn.decomposition import NMF

import recordbeam as rb

counts, _ = rb.read("out/train")
vocabulary = Path("out/auxiliary/vocab.txt").read_text().split()
model = NMF(3, random_state=0).fit(counts)
topics = [[vocabulary[i] for i in weights.argsort()[:-6:-1]] for weights in model.components_]
for words in topics:
    print("Topic:", *words)
