"""Run benchmark sections, in the order of docs/benchmarks.md, and rewrite their tables there."""

import argparse
import os
import sys
import time
import traceback

from benchmarks import headline
from benchmarks.harness import pages
from benchmarks.harness.sections import find_sections


def main() -> None:
    # Numerical libraries read these when they are imported, here and in child processes.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    sections = find_sections()
    order = [name for name in pages.block_names() if name in sections]
    if homeless := sections.keys() - order:
        sys.exit(f"{pages.PAGE} has no block for {', '.join(homeless)}")
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"headline, {', '.join(order)}")
    parser.add_argument("--print", action="store_true", help="only print; write no page")
    options = parser.parse_args()
    names = set(options.names or order)
    if unknown := names - {"headline", *order}:
        parser.error(f"no section is called {', '.join(unknown)}; there are {', '.join(order)}")
    if "headline" in names:
        names |= {name for name, _ in headline.JOBS.values()}
    if not options.print and pages.is_from_another_machine():
        if options.names:
            parser.error("the page's figures are from another machine: run all, or pass --print")
        pages.clear()

    failed = []
    for name in filter(names.__contains__, order):
        began = time.perf_counter()
        try:
            table = sections[name]()
        except Exception:  # the later sections can still be measured
            traceback.print_exc()
            failed.append(name)
            continue
        print(f"## {name} ({time.perf_counter() - began:.0f} s)\n\n{table}\n", flush=True)
        if not options.print:
            pages.publish(pages.PAGE, name, table)
            pages.record_machine()
            headline.publish()
    if failed:
        sys.exit(f"failed: {' '.join(failed)}")


if __name__ == "__main__":
    main()
