"""Read an encoder's rows back as names and values."""

from collections import Counter

from margrave.features.sequences import as_batch, encode


def named_rows(encoder, encoded):
    """Return, for tokens and perhaps for edges, a dict from name to value for each row."""
    tables = []
    for table, (rows, size) in enumerate(zip(encoded, encoder.n_attributes(), strict=True)):
        names, matrix = encoder.names(table, range(size)), rows.matrix(size)
        tables.append([Counter() for _ in range(len(rows))])
        for row, found in enumerate(tables[-1]):
            for k in range(matrix.indptr[row], matrix.indptr[row + 1]):
                found[names[matrix.indices[k]]] += matrix.data[k]
    return tables


def read(encoder, X, learn, min_count=1):
    encoded = encode(encoder, as_batch(X), learn)
    if min_count > 1:
        encoder.rank(encoded, min_count, [0] * len(encoded))
    return named_rows(encoder, encoded)


def only(rows, names):
    return [Counter({name: row[name] for name in row if name in names}) for row in rows]
