"""spark-submit jobs/recommend.py ARGUMENTS, with the arguments of `pmivec recommend-table`."""

import sys

from pmivec_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["recommend-table", *sys.argv[1:]]))
