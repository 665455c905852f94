"""Expand templates on numbered strings, without building a string.

Each tuple of values that a template reads, a *gram*, gets an exact number: that of its last value
joined to the gram of those before. Templates that differ only by a shift share one *stream* of
grams, so most of them cost one array look-up a token.
"""

from margrave._core.hashing import mix
from margrave._jit import EMPTY, Ids, Ints, Record, append, fresh, helper, inline, kernel, resize
from margrave._jit.arrays import Int32s, Int64s, signed, unsigned
from margrave._jit.simd import span
from margrave.features.rows import Rows
from margrave.features.vocabulary import KeyTable, number_key, prefetch_key

GRAM_BITS = 31
GRAM_MASK = (1 << GRAM_BITS) - 1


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
    n_rows = n_edges = 0
    for sequence in range(len(starts) - 1):
        n_tokens = starts[sequence + 1] - starts[sequence]
        if n_tokens == 0:
            continue
        stride = n_tokens + 2 * plan.reach
        streams = resize(scratch, stride * (len(plan.sources) + len(plan.joins)))
        own = span(cells, starts[sequence] * plan.n_columns, n_tokens * plan.n_columns)
        _read_sources(plan, own, new_values, streams, stride)
        _join_streams(plan, learn, streams, stride)
        _fill_rows(plan, plan.expansions[0], learn, streams, stride, token_rows, n_rows)
        if len(plan.expansions) > 1:
            _fill_rows(plan, plan.expansions[1], learn, streams, stride, edge_rows, n_edges)
        n_rows, n_edges = n_rows + n_tokens, n_edges + n_tokens - 1


@helper
def _read_sources(
    plan: ExpansionPlan, cells: Int32s, new_values: Int32s, streams: Int32s, stride: int
) -> None:
    reach, values, n_views, n_columns = plan.reach, plan.values, plan.n_views, plan.n_columns
    for k in range(len(plan.sources)):
        source, stream = plan.sources[k], span(streams, k * stride, stride)
        column, view, paddings = source.column, source.view_index, source.paddings
        for t in range(reach):
            stream[t], stream[stride - reach + t] = paddings[t], paddings[reach + t]
        tokens = span(stream, reach, stride - 2 * reach)
        for t in range(len(tokens)):
            cell = cells[unsigned(t * n_columns + column)]
            if cell >= 0:
                tokens[t] = values[unsigned(cell * n_views + view)]
            else:
                tokens[t] = new_values[~cell * n_views + view]
        if source.is_fixed:
            at = reach + source.position + (len(tokens) if source.position < 0 else -1)
            value = stream[min(max(at, 0), stride - 1)]
            for t in range(stride):
                stream[t] = value


@helper
def _join_streams(plan: ExpansionPlan, learn: bool, streams: Int32s, stride: int) -> None:
    for k in range(len(plan.joins)):
        join = plan.joins[k]
        left = span(streams, join.left * stride, stride)
        right = span(streams, join.right * stride, stride)
        joined = span(streams, (len(plan.sources) + k) * stride, stride)
        grams, shift, is_hashed = join.grams, join.shift, plan.bucket_mask != 0
        first, last = max(0, -shift), min(stride, stride - shift)
        if not is_hashed:
            for t in range(first, last):
                prefetch_key(grams, signed(left[t]) << GRAM_BITS | right[t + shift])
        for t in range(stride):
            joined[t] = -1
        for t in range(first, last):
            key = signed(left[t]) << GRAM_BITS | right[t + shift]  # negative if either is unknown
            if key >= 0:
                joined[t] = mix(key) & GRAM_MASK if is_hashed else number_key(grams, key, learn)


@inline
def _place_of(gram: int, n_skeletons: int, skeleton: int, bucket_mask: int) -> int:
    place = gram * n_skeletons + skeleton
    return mix(place) & bucket_mask if bucket_mask else place


@helper
def _fill_rows(
    plan: ExpansionPlan,
    expansion: Expansion,
    learn: bool,
    streams: Int32s,
    stride: int,
    rows: Rows,
    first_row: int,
) -> None:
    n_patterns, bucket_mask = len(expansion.patterns), plan.bucket_mask
    n_rows = stride - 2 * plan.reach - expansion.first_token
    first, size = plan.reach + expansion.first_token, rows.indptr[first_row]
    found = span(rows.indices, size, n_rows * n_patterns)
    for k in range(n_patterns):
        pattern = expansion.patterns[k]
        grams = span(streams, pattern.stream * stride + first + pattern.shift, n_rows)
        known = pattern.attributes.data  # it ends in spare zeros
        n_skeletons, skeleton, spare = pattern.n_skeletons, pattern.skeleton, len(known) - 1
        for t in range(n_rows):  # free of branches, so that its cache misses overlap
            place = _place_of(grams[t], n_skeletons, skeleton, bucket_mask) | grams[t] >> GRAM_BITS
            found[unsigned(t * n_patterns + k)] = known[min(unsigned(place), unsigned(spare))] - 1
        if learn:
            for t in range(n_rows):
                if found[t * n_patterns + k] < 0 <= grams[t]:
                    origin = k << GRAM_BITS | grams[t]
                    found[t * n_patterns + k] = _learn_attribute(expansion, origin, bucket_mask)

    n_kept = 0
    for t in range(n_rows):
        for attribute in span(found, t * n_patterns, n_patterns):
            found[unsigned(n_kept)] = attribute
            n_kept += attribute >= 0
        rows.indptr[first_row + t + 1] = size + n_kept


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
