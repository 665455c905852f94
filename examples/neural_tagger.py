"""Train a small BiLSTM to chunk CoNLL-2000 text, once by likelihood and once for a margin.

Run it with the extra ``margrave[torch]``. docs/datasets.md says where the data comes from.
It takes a few minutes on a CPU.
"""

from collections import Counter

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

import margrave as mg
from margrave.torch import CRF

WIDTH, BATCH_SIZE = 64, 32


class Tagger(nn.Module):
    def __init__(self, n_symbols, tags):
        super().__init__()
        self.embedding = nn.Embedding(n_symbols, WIDTH)
        self.lstm = nn.LSTM(2 * WIDTH, WIDTH, batch_first=True, bidirectional=True)
        self.dropout, self.linear = nn.Dropout(0.3), nn.Linear(2 * WIDTH, len(tags))
        self.crf = CRF(len(tags), batch_first=True, labels=tags, tag_scheme="IOB2")

    def forward(self, sentences):
        """Return the emissions of a padded batch, and its mask."""
        lengths = torch.tensor(list(map(len, sentences)))
        vectors = self.dropout(self.embedding(pad_sequence(sentences, batch_first=True)).flatten(2))
        packed = pack_padded_sequence(vectors, lengths, batch_first=True, enforce_sorted=False)
        states, _ = pad_packed_sequence(self.lstm(packed)[0], batch_first=True)
        return self.linear(self.dropout(states)), torch.arange(lengths.max()) < lengths[:, None]


def train(model, loss, X, y, n_epochs):
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    for epoch in range(n_epochs):
        print(f"{loss}: epoch {epoch + 1} of {n_epochs}", flush=True)
        for batch in torch.randperm(len(X)).split(BATCH_SIZE):
            emissions, mask = model([X[k] for k in batch])
            given = emissions, pad_sequence([y[k] for k in batch], batch_first=True), mask, "mean"
            optimiser.zero_grad()
            (model.crf.hinge(*given) if loss == "hinge" else -model.crf(*given)).backward()
            optimiser.step()


def main(n_sentences=None, n_epochs=5):
    X, y = (own[:n_sentences] for own in mg.datasets.load_conll2000("train"))
    X_test, y_test = (own[:n_sentences] for own in mg.datasets.load_conll2000("test"))
    # A token is a word and its part of speech. Rare ones share the number 0.
    counts = Counter(
        cell for sentence in X for word, pos in sentence for cell in (word.lower(), pos)
    )
    numbers = {cell: k for k, cell in enumerate((c for c in counts if counts[c] > 1), 1)}
    tags = sorted({tag for own in y for tag in own})

    def encode(sentence):
        return torch.tensor([[numbers.get(w.lower(), 0), numbers.get(p, 0)] for w, p in sentence])

    truth, scores = [torch.tensor(list(map(tags.index, own))) for own in y], {}
    for loss in "likelihood", "hinge":
        torch.manual_seed(0)
        model = Tagger(1 + len(numbers), tags)
        train(model, loss, list(map(encode, X)), truth, n_epochs)
        with torch.no_grad():
            paths = model.crf.decode(*model.eval()(list(map(encode, X_test))))
        predicted = [[tags[k] for k in path] for path in paths]
        scores[loss] = mg.metrics.tagging_report(y_test, predicted)["f1"]
        print(f"{loss}: F1 {scores[loss]:.2%}")
    return scores


if __name__ == "__main__":
    main()
