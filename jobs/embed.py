"""spark-submit jobs/embed.py ARGUMENTS, with the arguments of `pmivec embed-table`."""

import sys

from pmivec_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["embed-table", *sys.argv[1:]]))
