"""Well-formed tag sequences, written from the definition of each scheme."""

from hypothesis import strategies as st

SCHEMES = ["IOB1", "IOB2", "BIOES", "BILOU", "BMES", "IOE1", "IOE2", "BIOE"]


def write_tags(segments, scheme):
    """Tag consecutive (type, length) segments; the type None is outside any span."""
    tags, previous = [], None
    followers = [kind for kind, _ in segments[1:]] + [None]
    for (kind, length), following in zip(segments, followers, strict=False):
        inner = "I" * (length - 1)
        prefixes = {
            "IOB1": ("B" if kind == previous else "I") + inner,
            "IOB2": "B" + inner,
            "BIOES": f"B{inner[1:]}E" if inner else "S",
            "BILOU": f"B{inner[1:]}L" if inner else "U",
            "BMES": f"B{'M' * (length - 2)}E" if inner else "S",
            "IOE1": inner + ("E" if kind == following else "I"),
            "IOE2": inner + "E",
            "BIOE": f"B{inner[1:]}E" if inner else "B",
        }[scheme]
        tags += [f"{prefix}-{kind}" if kind else "O" for prefix in prefixes]
        previous = kind
    return tags


def well_formed(scheme):
    segment = st.tuples(st.sampled_from([None, "X", "Y-Z"]), st.integers(1, 3))
    return st.lists(segment, max_size=6).map(lambda segments: write_tags(segments, scheme))


def all_tags(scheme):
    prefixes = scheme.strip("12").replace("O", "")
    return sorted(["O", *(f"{prefix}-{kind}" for prefix in prefixes for kind in ("X", "Y-Z"))])
