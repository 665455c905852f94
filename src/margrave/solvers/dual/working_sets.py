"""Store each example's cached outputs with their dual variables.

An example's *block* lists the parts in which any of its outputs differs from the truth, and holds
each output as a row of amounts over them. It also holds the Gram matrix of those differences, so
that its duals can be optimised without touching the weights. Blocks lie in one arena; a block that
gains an output is written anew at the arena's end.
"""

from typing import Any, NamedTuple

import numpy as np

from margrave._core import checks
from margrave._core.contract import Features, Workspace
from margrave._core.hashing import mix
from margrave._core.scratch import copy
from margrave._jit import Floats, Ints, Parts, Record, fresh, helper, inline, kernel, resize
from margrave._jit.arrays import Float64s, Int32s, Int64s, signed, unsigned
from margrave._jit.simd import LANES, choose, dot, prefetch, span
from margrave.solvers.state import keys

_MOST_OUTPUTS = 40
_NO_PART = 2**62
_LEAST_LIMIT, _MOST_SPARE = 2**13, 2**23  # numbers
_N_COLUMNS = 4  # of one number an output, in a block


class Block(NamedTuple):
    duals: Float64s
    losses: Float64s
    idle: Float64s  # visits since the output's dual was last positive
    signatures: Float64s  # equal for equal outputs
    gram: Float64s  # outputs × outputs
    parts: Float64s
    amounts: Float64s  # outputs × parts


class WorkingSets(Record):
    members: Int64s  # the examples whose blocks are in this arena
    starts: Int64s  # of each block in the arena
    n_outputs: Int32s
    n_parts: Int32s
    budget: int  # in numbers
    patience: int  # idle visits after which an output is dropped
    most_outputs: int = _MOST_OUTPUTS  # in a block; lowered to meet the budget
    arena: Floats = fresh(Floats)
    limit: int = 0  # of the arena's size, at which its gaps are closed
    # Scratch, with a number for each part of one block:
    ids: Ints = fresh(Ints)
    sources: Ints = fresh(Ints)
    amounts: Floats = fresh(Floats)
    overlaps: Floats = fresh(Floats)

    checkpoint_keys = keys("starts", "n_outputs", "n_parts", "most_outputs", "arena")

    @classmethod
    def empty(cls, n_examples: int, budget_bytes: float, patience: int) -> "WorkingSets":
        return cls(
            members=np.arange(n_examples),
            starts=np.zeros(n_examples, np.int64),
            n_outputs=np.zeros(n_examples, np.int32),
            n_parts=np.zeros(n_examples, np.int32),
            budget=int(budget_bytes / 8),
            patience=patience,
        )

    def split(self, groups: list[Int64s]) -> list["WorkingSets"]:
        """Copy each group's blocks to an arena of its own. The copies share their other arrays."""
        whole = self.but(starts=self.starts.copy())
        own = {"budget": self.budget // len(groups)}
        shards = [whole._emptied(members=members, **own) for members in groups]
        for shard in shards:
            _copy_blocks(self, shard, shard.members)
        return shards

    @classmethod
    def joined(cls, shards: list["WorkingSets"]) -> "WorkingSets":
        """Copy the blocks of all shards into one arena."""
        n_examples, budget = len(shards[0].starts), sum(shard.budget for shard in shards)
        starts = np.zeros(n_examples, np.int64)
        whole = shards[0]._emptied(members=np.arange(n_examples), starts=starts, budget=budget)
        for shard in shards:
            _copy_blocks(shard, whole, shard.members)
        return whole

    def _emptied(self, **changes: Any) -> "WorkingSets":
        scratch = {"ids": Ints(), "sources": Ints(), "amounts": Floats(), "overlaps": Floats()}
        return self.but(arena=Floats(), limit=0, **scratch, **changes)

    def check(self, features: Features, n_examples: int) -> None:
        """Refuse blocks from a file that would lead a kernel astray."""
        for name in "starts", "n_outputs", "n_parts":
            setattr(self, name, getattr(self, name).reshape(n_examples))
            checks.indices("its working sets", getattr(self, name), self.arena.size + 1)
        checks.integer("the size of a working set", self.most_outputs, least=2)
        if not _is_sound(self, features, np.argsort(self.starts), Workspace()):
            raise ValueError("its working sets do not fit the data")

    def make_room(self, size: int) -> None:
        """Close the gaps that rewritten blocks left, and allow for half as much again."""
        self.arena.size = 0
        owners = self.members[self.n_outputs[self.members] > 0]
        _copy_blocks(self, self, owners[np.argsort(self.starts[owners])])
        used = self.arena.used()
        self.limit = max(3 * (len(used) + size) // 2, _LEAST_LIMIT)
        if self.limit + LANES > len(self.arena.data):
            # What is never written takes no memory, and each move holds the blocks twice.
            spare = min(64 * self.limit, self.budget, max(self.limit, _MOST_SPARE))
            self.arena.data = np.zeros(self.limit + spare + LANES)
            self.arena.data[: len(used)] = used

    def enforce_budget(self) -> None:
        """Allow fewer outputs a block if the blocks are too large; they merge as they next grow."""
        if 4 * self.arena.size + 8 * len(self.members) <= self.budget:  # even once they have grown
            return
        outputs, parts = self.n_outputs[self.members].astype(np.int64), self.n_parts[self.members]
        while self.most_outputs > 2:
            allowed = np.minimum(outputs + 1, self.most_outputs)
            if (allowed * (_N_COLUMNS + allowed + parts) + parts).sum() <= self.budget:
                break
            self.most_outputs -= 1


@inline
def _size_of(n_outputs: int, n_parts: int) -> int:
    return n_outputs * (_N_COLUMNS + n_outputs + n_parts) + n_parts


@inline
def _block_at(arena: Float64s, at: int, n_outputs: int, n_parts: int) -> Block:
    parts_at = at + n_outputs * (_N_COLUMNS + n_outputs)
    return Block(
        span(arena, at, n_outputs),
        span(arena, at + n_outputs, n_outputs),
        span(arena, at + 2 * n_outputs, n_outputs),
        span(arena, at + 3 * n_outputs, n_outputs),
        span(arena, at + _N_COLUMNS * n_outputs, n_outputs * n_outputs),
        span(arena, parts_at, n_parts),
        span(arena, parts_at + n_parts, n_outputs * n_parts),
    )


@inline
def block_of(sets: WorkingSets, example: int) -> Block:
    n_outputs, n_parts = signed(sets.n_outputs[example]), signed(sets.n_parts[example])
    return _block_at(sets.arena.data, sets.starts[example], n_outputs, n_parts)


@inline
def row_of(block: Block, output: int) -> tuple[Float64s, Float64s]:
    """Return an output's amounts, and its row of the Gram matrix."""
    n_outputs, n_parts = len(block.duals), len(block.parts)
    amounts = span(block.amounts, output * n_parts, n_parts)
    return amounts, span(block.gram, output * n_outputs, n_outputs)


@kernel
def _copy_blocks(source: WorkingSets, target: WorkingSets, examples: Int64s) -> None:
    """Append blocks to the target's arena. Within one arena, they must be in order."""
    for example in examples:
        size, at = _size_of(source.n_outputs[example], source.n_parts[example]), target.arena.size
        new = span(resize(target.arena, at + size), at, size)
        old = span(source.arena.data, source.starts[example], size)
        for k in range(size):
            new[k] = old[k]
        target.starts[example] = at if size else 0


@inline
def prefetch_place(sets: WorkingSets, example: int) -> None:
    """Start fetching what says where a block is."""
    prefetch(sets.starts, example)
    prefetch(sets.n_outputs, example)
    prefetch(sets.n_parts, example)


@inline
def prefetch_block(sets: WorkingSets, example: int) -> None:
    first, size = sets.starts[example], _size_of(sets.n_outputs[example], sets.n_parts[example])
    for at in range(first, first + min(size, 512), 8):
        prefetch(sets.arena.data, at)


@helper
def gather_block(sets: WorkingSets, features: Features, example: int, work: Workspace) -> None:
    """Have the features gather a block's parts, and leave them in ``sets.ids``."""
    parts = block_of(sets, example).parts
    copy(parts, resize(sets.ids, len(parts)), len(parts))
    features.gather(example, sets.ids, work)


@kernel
def _is_sound(sets: WorkingSets, features: Features, order: Int64s, work: Workspace) -> bool:
    end = 0
    for example in order:
        size = _size_of(sets.n_outputs[example], sets.n_parts[example])
        if size and not end <= sets.starts[example] <= sets.arena.size - size:
            return False
        end = sets.starts[example] + size if size else end
        block = block_of(sets, example)
        for values in block.duals, block.parts:
            for value in values:
                if not 0 <= value < 2.0**53:
                    return False
        copy(block.parts, resize(sets.ids, len(block.parts)), len(block.parts))
        features.expand(example, sets.ids, work.vectors)
        for index in span(work.vectors.indices.data, 0, work.vectors.indices.size):
            if not 0 <= index < features.n_weights:
                return False
    return True


@helper
def admit(sets: WorkingSets, features: Features, example: int, work: Workspace) -> int:
    """Cache the output in ``work.difference`` with a dual of 0, unless the block has it already.

    Return its place in the block (-1 for the truth), and leave the block gathered.
    """
    ids, amounts = work.difference.ids, work.difference.amounts.data
    signature = work.loss
    for k in range(ids.size):
        signature += amounts[k] * (mix(ids.data[k] + 1) >> 24)
    known, place = block_of(sets, example).signatures, -1
    for output in range(len(known)):
        if known[output] == signature:
            place = output
    is_new = place < 0 and (ids.size > 0 or work.loss > 0)
    if is_new:
        _rewrite(sets, example, work, signature)
    gather_block(sets, features, example, work)
    if is_new:
        place = sets.n_outputs[example] - 1
        _extend_gram(sets, features, block_of(sets, example), work)
    return place


@helper
def _thin(sets: WorkingSets, block: Block) -> int:
    """Make room for an output: mark those to drop with a negative idle count; count the rest."""
    n_kept = 0
    for output in range(len(block.duals)):
        if block.duals[output] == 0 and block.idle[output] >= sets.patience:
            block.idle[output] = -1
        n_kept += block.idle[output] >= 0
    while n_kept >= sets.most_outputs:
        lightest = _lightest(block)
        block.idle[lightest] = -1
        if block.duals[lightest] > 0:
            _merge(block, lightest, _lightest(block))
        n_kept -= 1
    return n_kept


@helper
def _lightest(block: Block) -> int:
    """Return the kept output with the smallest dual and, of those, the longest idle."""
    lightest, least = -1, np.inf
    for output in range(len(block.duals)):
        weight = block.duals[output] if block.duals[output] > 0 else -block.idle[output]
        if block.idle[output] >= 0 and (lightest < 0 or weight < least):
            lightest, least = output, weight
    return lightest


@helper
def _merge(block: Block, source: int, target: int) -> None:
    """Replace ``target`` by the dual-weighted mean of both outputs, which keeps the dual point."""
    block.duals[target] += block.duals[source]
    share, n_outputs = block.duals[source] / block.duals[target], len(block.duals)
    block.losses[target] += share * (block.losses[source] - block.losses[target])
    block.signatures[target] = np.nan
    for pair in zip(row_of(block, source), row_of(block, target)):  # noqa: B905
        for k in range(len(pair[0])):
            pair[1][k] += share * (pair[0][k] - pair[1][k])
    for row in range(0, n_outputs * n_outputs, n_outputs):
        block.gram[row + target] += share * (block.gram[row + source] - block.gram[row + target])


@helper
def _rewrite(sets: WorkingSets, example: int, work: Workspace, signature: float) -> None:
    """Copy a block to the arena's end, without idle outputs or unused parts, and with a new one."""
    ids, n_kept = work.difference.ids, _thin(sets, block_of(sets, example))
    most_parts = sets.n_parts[example] + ids.size
    if sets.arena.size + _size_of(n_kept + 1, most_parts) > sets.limit:
        sets.make_room(_size_of(n_kept + 1, most_parts))
    old = block_of(sets, example)

    uses = span(resize(sets.amounts, len(old.parts)), 0, len(old.parts))
    uses[:] = 0.0
    for output in range(len(old.duals)):
        amounts = row_of(old, output)[0]
        for column in range(len(uses) if old.idle[output] >= 0 else 0):
            uses[column] += abs(amounts[column])

    # Merge the parts that stay with the new ones, in order, so that those of a token are together.
    # Release 0.1 kept no order, so its blocks may come to list a part twice, which does no harm.
    _sort(work.difference)
    parts, sources = resize(sets.ids, most_parts), resize(sets.sources, most_parts)
    n_parts = column = k = 0
    while column < len(old.parts) or k < ids.size:
        kept = signed(old.parts[unsigned(column)]) if column < len(old.parts) else _NO_PART
        added = ids.data[unsigned(k)] if k < ids.size else _NO_PART
        parts[unsigned(n_parts)] = min(kept, added)
        sources[unsigned(n_parts)] = choose(kept <= added, column, -1)
        is_used = (added <= kept) | (sets.amounts.data[unsigned(column)] != 0)
        n_parts, column, k = n_parts + is_used, column + (kept <= added), k + (added <= kept)

    at = sets.arena.size
    sets.arena.size += _size_of(n_kept + 1, n_parts)
    sets.starts[example], sets.n_outputs[example], sets.n_parts[example] = at, n_kept + 1, n_parts
    new = block_of(sets, example)
    _copy_kept(old, new, span(sources, 0, n_parts))
    new.duals[n_kept], new.idle[n_kept] = 0.0, 0.0
    new.losses[n_kept], new.signatures[n_kept] = work.loss, signature
    amounts, k = row_of(new, n_kept)[0], 0
    for column in range(n_parts):
        is_added = k < ids.size and ids.data[k] == parts[column]
        new.parts[column] = parts[column]
        amounts[column] = work.difference.amounts.data[k] if is_added else 0.0
        k += is_added


@inline
def _sort(parts: Parts) -> None:
    """Sort by Shell's method, which is quick on a few parts, and on the many of a long example."""
    ids, amounts, gap = parts.ids.data, parts.amounts.data, 1
    while gap < parts.ids.size // 9:
        gap = 3 * gap + 1
    while gap:
        for k in range(gap, parts.ids.size):
            part, amount, at = ids[k], amounts[k], k
            while at >= gap and ids[unsigned(at - gap)] > part:
                ids[unsigned(at)], amounts[unsigned(at)] = (
                    ids[unsigned(at - gap)],
                    amounts[unsigned(at - gap)],
                )
                at -= gap
            ids[unsigned(at)], amounts[unsigned(at)] = part, amount
        gap //= 3


@inline
def _copy_kept(old: Block, new: Block, sources: Int64s) -> None:
    kept = 0
    for output in range(len(old.duals)):
        if old.idle[output] < 0:
            continue
        new.duals[kept], new.losses[kept] = old.duals[output], old.losses[output]
        new.idle[kept], new.signatures[kept] = old.idle[output], old.signatures[output]
        (old_amounts, old_gram), (amounts, gram) = row_of(old, output), row_of(new, kept)
        for column in range(len(sources)):
            source = sources[column]
            amounts[column] = old_amounts[unsigned(source)] if source >= 0 else 0.0
        n_copied = 0
        for other in range(len(old.duals)):
            gram[n_copied] = old_gram[other]
            n_copied += old.idle[other] >= 0
        kept += 1


@helper
def _extend_gram(sets: WorkingSets, features: Features, block: Block, work: Workspace) -> None:
    """Multiply the last output's difference with every output's, by way of the parts' vectors."""
    last = len(block.duals) - 1
    amounts, gram = row_of(block, last)
    copy(amounts, resize(sets.amounts, len(amounts)), len(amounts))
    features.overlap_gathered(sets.amounts, sets.overlaps, work)
    for output in range(last + 1):
        other_amounts, other_gram = row_of(block, output)
        gram[output] = other_gram[last] = dot(other_amounts, sets.overlaps.data)
