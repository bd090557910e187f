"""The models of examples/ in PyTorch. Each takes lists of strings, and gives its loss."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from harness.rows import Arrays, Feed
from jobs.job_data import attend, pronounce
from jobs.torch_ragged import (
    Model,
    Packed,
    Padded,
    Symbols,
    both_ways,
    inverse,
    lengths_of,
    row_numbers,
    take,
)

Layout = type[Packed] | type[Padded]


class Pronouncer(Model):
    def __init__(self, weights: Arrays, layout: Layout) -> None:
        super().__init__(weights)
        self.layout = layout
        self.letters, self.phonemes = Symbols(pronounce.LETTERS), Symbols(pronounce.PHONEMES)
        self.table = self.parameter("embedding_0.weight")
        self.lstms = self.bilstm("lstm_0.0")
        self.classify = self.linear("linear_2")

    def forward(self, batch: Feed) -> Tensor:
        lengths = lengths_of(batch["letters"])
        x = functional.embedding(self.letters(batch["letters"]), self.table)
        scores = self.classify(both_ways(self.layout(lengths), self.lstms, x))
        frames = scores.view(2 * len(scores), -1).log_softmax(1)
        (numbers, _), _ = row_numbers(2 * lengths)
        total = functional.ctc_loss(
            take(frames, numbers.ravel()).unflatten(0, numbers.shape),
            self.phonemes(batch["phonemes"]),
            torch.from_numpy(2 * lengths),
            torch.from_numpy(lengths_of(batch["phonemes"])),
            reduction="sum",
            zero_infinity=True,
        )
        return total / len(lengths)


class Tagger(Model):
    """The characters are always packed, since a batch's longest word is many times its mean.

    The word table is dense: at its size, fused Adam on all of it is no slower than SparseAdam.
    """

    def __init__(
        self, weights: Arrays, layout: Layout, vocabularies: tuple[list[str], ...]
    ) -> None:
        super().__init__(weights)
        self.layout = layout
        self.words, self.characters, self.tags = map(Symbols, vocabularies)
        self.character_table = self.parameter("embedding_0.weight")
        self.word_table = self.parameter("embedding_1.weight")
        self.spell = self.bilstm("lstm_0.0")
        self.lower, self.upper = self.bilstm("lstm_1.0"), self.bilstm("lstm_1.1")
        self.classify = self.linear("linear_0")
        self.drop = torch.nn.Dropout(0.25)

    def forward(self, batch: Feed) -> Tensor:
        words = [word for sentence in batch["words"] for word in sentence]
        letters = functional.embedding(self.characters(words), self.character_table)
        packed = Packed(lengths_of(words))
        finals = [packed.run(lstm, letters, i)[1] for i, lstm in enumerate(self.spell)]
        spelling = take(torch.cat(finals, dim=1), inverse(packed.order))
        meaning = functional.embedding(self.words([words]), self.word_table)
        x = torch.cat([spelling, meaning * self.drop(torch.ones(len(words), 1))], dim=1)
        layout = self.layout(lengths_of(batch["words"]))
        for lstms in (self.lower, self.upper):
            x = both_ways(layout, lstms, self.drop(x))
        return functional.cross_entropy(self.classify(self.drop(x)), self.tags(batch["tags"]))


class EncoderDecoder(Model):
    """The encoder is packed, since a padded LSTM cannot give each sequence's last cell state."""

    EDGE = attend.SOUNDS.index(attend.EDGE)
    MAX_LENGTH = 32

    def __init__(self, weights: Arrays) -> None:
        super().__init__(weights)
        self.letters, self.sounds = Symbols(attend.LETTERS), Symbols(attend.SOUNDS)
        self.names = np.array(attend.SOUNDS, object)
        self.letter_table = self.parameter("embedding_0.weight")
        self.encoder = self.bilstm("lstm_0.0")
        self.sound_table = self.parameter("embedding_1.weight")
        self.w_previous = self.parameter("lstmcell_0.w_previous")
        self.w_state = self.parameter("lstmcell_0.w_state")
        self.bias = self.parameter("lstmcell_0.bias")
        self.mix, self.classify = self.linear("linear_0"), self.linear("linear_1")

    def encode(self, words: list[str]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Gives the padded memory, a mask to add to its scores, and the first h and c."""
        lengths = lengths_of(words)
        packed = Packed(lengths)
        x = functional.embedding(self.letters(words), self.letter_table)
        outputs, *finals = zip(
            *(packed.run(lstm, x, i) for i, lstm in enumerate(self.encoder)), strict=True
        )
        (numbers, _), live = row_numbers(lengths)
        halves = [
            take(half, inverse(sources)[numbers.T.ravel()])
            for half, sources in zip(outputs, packed.sources, strict=True)
        ]
        memory = torch.cat(halves, dim=1).unflatten(0, numbers.T.shape)
        mask = torch.where(torch.from_numpy(live.T.copy()), 0.0, -torch.inf)[:, None]
        h, c = (take(torch.cat(parts, dim=1), inverse(packed.order)) for parts in finals)
        return memory, mask, h, c

    def gates_by_sound(self) -> Tensor:
        """There are fewer sounds than rows, so each is multiplied only once."""
        return torch.addmm(self.bias, self.sound_table, self.w_previous)

    def cell(self, gates: Tensor, attended: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        i, f, g, o = torch.addmm(gates, torch.cat([attended, h], dim=1), self.w_state).chunk(4, 1)
        c = torch.addcmul(f.sigmoid() * c, i.sigmoid(), g.tanh())
        return o.sigmoid() * c.tanh(), c

    @staticmethod
    def attend(queries: Tensor, memory: Tensor, mask: Tensor) -> Tensor:
        return torch.baddbmm(mask, queries, memory.mT, alpha=0.5).softmax(2).bmm(memory)

    def forward(self, batch: Feed) -> Tensor:
        """The longest targets go first, so that each step leaves out those that have ended."""
        order = np.argsort(-lengths_of(batch["phonemes"]), kind="stable")
        targets = [[*batch["phonemes"][i], attend.EDGE] for i in order]
        memory, mask, h, c = self.encode([batch["letters"][i] for i in order])
        packed, ids = Packed(lengths_of(targets)), self.sounds(targets)
        # Each target ends with the edge, so one shift also puts an edge before each.
        previous, wanted = (take(x, packed.sources[0]) for x in (ids.roll(1), ids))
        attended, outputs = torch.zeros_like(h), []
        all_gates = functional.embedding(previous, self.gates_by_sound())
        for gates in all_gates.split(packed.batch_sizes.tolist()):
            if (live := len(gates)) < len(h):
                memory, mask, attended, h, c = (x[:live] for x in (memory, mask, attended, h, c))
            h, c = self.cell(gates, attended, h, c)
            context = self.attend(h[:, None], memory, mask).squeeze(1)
            attended = self.mix(torch.cat([h, context], dim=1)).tanh()
            outputs.append(attended)
        return functional.cross_entropy(self.classify(torch.cat(outputs)), wanted)

    @torch.inference_mode()
    def search(self, words: list[str]) -> tuple[list[list[list[str]]], list[list[float]]]:
        """Gives each word's n-best list and its scores.

        A word leaves the batch once all of its hypotheses have ended. The states have rows only
        for hypotheses that are going, and `slots` gives their places in the beams.
        """
        beam, classes = attend.BEAM, len(self.names)
        memory, mask, h, c = self.encode(words)
        attended, table = torch.zeros_like(h), self.gates_by_sound()
        stay = torch.where(torch.arange(classes) == self.EDGE, 0.0, -torch.inf)
        samples = torch.arange(len(words))
        slots, ids = samples * beam, torch.full_like(samples, self.EDGE)
        scores = torch.where(torch.arange(beam) == 0, 0.0, -torch.inf).repeat(len(words), 1)
        paths = torch.full((len(words), beam, self.MAX_LENGTH), self.EDGE)
        best_scores, best_paths = scores.clone(), paths.clone()
        for step in range(self.MAX_LENGTH):
            places = len(samples) * beam
            h, c = self.cell(table.index_select(0, ids), attended, h, c)
            queries = h.new_zeros(places, h.shape[1]).index_copy_(0, slots, h)
            context = self.attend(queries.unflatten(0, (-1, beam)), memory, mask).flatten(0, 1)
            attended = self.mix(torch.cat([h, context.index_select(0, slots)], dim=1)).tanh_()
            # A hypothesis that has ended has one way on: another edge, at no cost.
            options = stay.repeat(places, 1)
            options.index_copy_(0, slots, self.classify(attended).log_softmax(1))
            scores, chosen = options.add_(scores.view(-1, 1)).view(len(samples), -1).topk(beam)
            ids = chosen % classes
            parents = chosen // classes + torch.arange(0, places, beam)[:, None]
            paths = paths.flatten(0, 1).index_select(0, parents.flatten()).view_as(paths)
            paths[:, :, step] = ids
            going = (ids != self.EDGE) & (step + 1 < self.MAX_LENGTH)
            rows, ids = torch.searchsorted(slots, parents[going]), ids[going]
            attended, h, c = (x.index_select(0, rows) for x in (attended, h, c))
            kept = going.any(1).nonzero().flatten()
            if len(kept) < len(samples):
                best_scores.index_copy_(0, samples, scores)
                best_paths.index_copy_(0, samples, paths)
                if not len(kept):
                    break
                samples, scores, paths, going, memory, mask = (
                    x.index_select(0, kept) for x in (samples, scores, paths, going, memory, mask)
                )
            slots = going.flatten().nonzero().flatten()
        found = best_paths.numpy()
        spoken = found != self.EDGE
        sounds, ends = self.names[found[spoken]].tolist(), spoken.sum(axis=2).cumsum().tolist()
        ways = [sounds[start:end] for start, end in zip([0, *ends], ends, strict=False)]
        return [ways[i : i + beam] for i in range(0, len(ways), beam)], best_scores.tolist()
