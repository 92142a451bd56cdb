"""Write a copy of the bundled store with inverted rankings and mutation effects, to measure negative transfer."""

import argparse
import shutil
import sqlite3
from contextlib import closing

from anchors import SHIPPED

# Each run's ensemble becomes its five worst pipelines, with equal weights.
INVERSION_SCRIPT = """
UPDATE runs SET greater_is_better = NOT greater_is_better;
UPDATE lessons SET gain = -gain, cost = -cost;
UPDATE trials SET weight = 0.2 * (number IN (
    SELECT number FROM anchors WHERE anchors.run = trials.run ORDER BY loss NULLS LAST LIMIT 5))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", help="the file to write")
    path = parser.parse_args().store
    shutil.copyfile(SHIPPED, path)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(INVERSION_SCRIPT)


if __name__ == "__main__":
    main()
