"""Expand templates on numbered strings, without building a string.

Each tuple of values that a template reads, a *gram*, gets an exact number: that of its last value
joined to the gram of those before. Templates that differ only by a shift share one *stream* of
grams, so most of them cost one array look-up a token. A stream holds a *block* of sequences,
each with its paddings on both sides.
"""

from margrave._core.hashing import mix
from margrave._jit import EMPTY, Ids, Ints, Record, append, fresh, helper, inline, kernel, resize
from margrave._jit.arrays import Int32s, Int64s, signed, unsigned
from margrave._jit.simd import span
from margrave.features.rows import Rows
from margrave.features.vocabulary import KeyTable, number_key, prefetch_key

GRAM_BITS = 31
GRAM_MASK = (1 << GRAM_BITS) - 1
_BLOCK = 256  # places; enough for their look-ups to wait for memory together


class Source(Record):
    """The stream of one view of one column."""

    column: int
    view_index: int
    paddings: Int32s  # the values before a sequence, then as many after it
    is_fixed: bool  # every token reads the one at `position`
    position: int  # from 1, or from -1 at the end


class Join(Record):
    """The stream of grams that extend those of stream ``left`` by a value of stream ``right``."""

    left: int
    right: int
    shift: int
    grams: KeyTable  # shared by all joins of this length


class Pattern(Record):
    """A template: where it reads its gram, and where that gram's attribute is noted."""

    stream: int
    shift: int
    attributes: Ids  # attribute + 1, for each gram × skeleton or for each hash bucket
    n_skeletons: int
    skeleton: int  # templates with the same literal text share attributes, as in CRF++


class Expansion(Record):
    """The templates of tokens, or of edges."""

    patterns: tuple[Pattern, ...]
    first_token: int  # an edge belongs to its second token
    origins: Ints = fresh(Ints)  # of each attribute: its pattern above its gram, or ~its bucket


class ExpansionPlan(Record):
    """All of a model's templates, in the form that `expand` runs."""

    sources: tuple[Source, ...]
    joins: tuple[Join, ...]  # numbered after the sources, each after its own inputs
    expansions: tuple[Expansion, ...]
    n_columns: int
    n_views: int
    most_patterns: int  # in an expansion
    bucket_mask: int  # 0 when attributes are exact
    reach: int  # the places on each side of a sequence that templates can read
    values: Int32s = EMPTY  # of each known cell under each view


@kernel
def expand(
    plan: ExpansionPlan,
    starts: Int64s,
    cells: Int32s,
    new_values: Int32s,
    learn: bool,
    scratch: Ids,
    token_rows: Rows,
    edge_rows: Rows,
) -> None:
    """Fill rows that have room for every template. Cell -1 - k has row k of ``new_values``."""
    n_streams, n_edges, first = len(plan.sources) + len(plan.joins), 0, 0
    while first < len(starts) - 1:
        last, stride = first, 0
        while last < len(starts) - 1 and stride < _BLOCK:
            last, stride = last + 1, stride + starts[last + 1] - starts[last] + 2 * plan.reach
        block = span(starts, first, last - first + 1)
        streams = resize(scratch, stride * (n_streams + plan.most_patterns))
        for k in range(len(plan.sources)):
            _read_source(plan, plan.sources[k], block, cells, new_values, streams[k * stride :])
        _join_streams(plan, learn, streams, stride)
        _fill_rows(plan, 0, learn, block, streams, stride, token_rows, block[0])
        if len(plan.expansions) > 1:
            n_edges = _fill_rows(plan, 1, learn, block, streams, stride, edge_rows, n_edges)
        first = last


@helper
def _read_source(
    plan: ExpansionPlan,
    source: Source,
    block: Int64s,
    cells: Int32s,
    new_values: Int32s,
    target: Int32s,
) -> None:
    reach, values, n_views, n_columns = plan.reach, plan.values, plan.n_views, plan.n_columns
    column, view, paddings = source.column, source.view_index, source.paddings
    for k in range(len(block) - 1):
        n_tokens = block[k + 1] - block[k]
        stream = span(target, block[k] - block[0] + 2 * reach * k, n_tokens + 2 * reach)
        for t in range(reach):
            stream[t], stream[unsigned(reach + n_tokens + t)] = paddings[t], paddings[reach + t]
        tokens, own = (
            span(stream, reach, n_tokens),
            span(cells, block[k] * n_columns, n_tokens * n_columns),
        )
        for t in range(n_tokens):
            cell = own[unsigned(t * n_columns + column)]
            if cell >= 0:
                tokens[t] = values[unsigned(cell * n_views + view)]
            else:
                tokens[t] = new_values[~cell * n_views + view]
        if source.is_fixed and n_tokens:
            at = reach + source.position + (n_tokens if source.position < 0 else -1)
            value = stream[min(max(at, 0), len(stream) - 1)]
            for t in range(len(stream)):
                stream[t] = value


@helper
def _join_streams(plan: ExpansionPlan, learn: bool, streams: Int32s, stride: int) -> None:
    for k in range(len(plan.joins)):
        join, joined = plan.joins[k], span(streams, (len(plan.sources) + k) * stride, stride)
        for t in range(stride):
            joined[t] = -1
        first, size = max(0, -join.shift), stride - abs(join.shift)
        left = span(streams, join.left * stride + first, size)
        right = span(streams, join.right * stride + first + join.shift, size)
        grams, joined, is_hashed = join.grams, span(joined, first, size), plan.bucket_mask != 0
        for t in range(0 if is_hashed else size):
            prefetch_key(grams, signed(left[t]) << GRAM_BITS | right[t])
        for t in range(size):
            key = signed(left[t]) << GRAM_BITS | right[t]  # negative if either is unknown
            if key >= 0:
                joined[t] = mix(key) & GRAM_MASK if is_hashed else number_key(grams, key, learn)


@inline
def _place_of(gram: int, n_skeletons: int, skeleton: int, bucket_mask: int) -> int:
    place = gram * n_skeletons + skeleton
    return mix(place) & bucket_mask if bucket_mask else place


@helper
def _fill_rows(
    plan: ExpansionPlan,
    table: int,
    learn: bool,
    block: Int64s,
    streams: Int32s,
    stride: int,
    rows: Rows,
    row: int,
) -> int:
    """Fill the rows of a block from this one on, and return the next."""
    expansion, reach, bucket_mask = plan.expansions[table], plan.reach, plan.bucket_mask
    n_patterns, n_places = len(expansion.patterns), stride - 2 * reach
    found = span(streams, (len(plan.sources) + len(plan.joins)) * stride, n_places * n_patterns)
    for k in range(n_patterns):
        pattern = expansion.patterns[k]
        grams = span(streams, pattern.stream * stride + reach + pattern.shift, n_places)
        known = pattern.attributes.data  # it ends in spare zeros
        n_skeletons, skeleton, spare = pattern.n_skeletons, pattern.skeleton, len(known) - 1
        for t in range(n_places):  # free of branches, so that its cache misses overlap
            place = _place_of(grams[t], n_skeletons, skeleton, bucket_mask)
            place |= grams[t] >> GRAM_BITS if bucket_mask else 0  # negative if the gram is
            found[unsigned(t * n_patterns + k)] = known[min(unsigned(place), unsigned(spare))] - 1

    indptr, indices, size = rows.indptr, rows.indices, rows.indptr[row]
    for sequence in range(len(block) - 1):
        at = block[sequence] - block[0] + 2 * reach * sequence
        first, end = at + expansion.first_token, at + block[sequence + 1] - block[sequence]
        for k in range(n_patterns if learn else 0):  # the order of attributes is stored
            pattern = expansion.patterns[k]
            grams = span(streams, pattern.stream * stride + reach + pattern.shift, n_places)
            for t in range(first, end):
                cell, gram = unsigned(t * n_patterns + k), grams[unsigned(t)]
                if found[cell] < 0 <= gram:
                    found[cell] = _learn_attribute(expansion, k << GRAM_BITS | gram, bucket_mask)
        for t in range(first, end):
            for attribute in span(found, t * n_patterns, n_patterns):
                indices[unsigned(size)] = attribute
                size += attribute >= 0
            row += 1
            indptr[unsigned(row)] = size
    return row


@helper
def _learn_attribute(expansion: Expansion, origin: int, bucket_mask: int) -> int:
    pattern = expansion.patterns[max(origin, 0) >> GRAM_BITS]
    place = _place_of(origin & GRAM_MASK, pattern.n_skeletons, pattern.skeleton, bucket_mask)
    place = place if origin >= 0 else ~origin
    known = resize(pattern.attributes, max(place + 1, pattern.attributes.size))
    if known[place] == 0:
        append(expansion.origins, origin)
        known[place] = expansion.origins.size
    return signed(known[place] - 1)


@kernel
def add_attributes(expansion: Expansion, origins: Int64s, bucket_mask: int) -> None:
    for origin in origins:
        _learn_attribute(expansion, origin, bucket_mask)
