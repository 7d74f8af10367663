"""The same as `navwatch watch`, from a checkout."""

import sys

from navwatch.monitor.cli.main import run

if __name__ == "__main__":
    run(["watch", *sys.argv[1:]])
