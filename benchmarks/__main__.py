"""Run benchmark sections and rewrite their tables in the docs."""

import argparse
import os

from benchmarks.harness.pages import pages_holding, publish
from benchmarks.harness.sections import find_sections


def main() -> None:
    # Numerical libraries read these when they are imported, here and in child processes.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    sections = find_sections()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of: {', '.join(sections)}")
    names = parser.parse_args().names or list(sections)
    for name in names:
        if name not in sections:
            parser.error(f"no section is called {name!r}; there are {', '.join(sections)}")
        if not pages_holding(name):
            parser.error(f"no page has <!-- benchmark: {name} --> and then <!-- /benchmark -->")
    for name in sorted(names, key="headline".__eq__):  # which sums up the others
        print(f"## {name}\n", flush=True)
        print(publish(name, sections[name]()), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
