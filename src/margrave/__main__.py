"""Run the command line as ``python -m margrave``."""

from margrave.cli import main

if __name__ == "__main__":
    main()
