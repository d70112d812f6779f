"""spark-submit jobs/neighbors.py ARGUMENTS, with the arguments of `pmivec neighbors-table`."""

import sys

from pmivec_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["neighbors-table", *sys.argv[1:]]))
