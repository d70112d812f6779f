"""spark-submit jobs/export.py ARGUMENTS, with the arguments of `pmivec export`."""

import sys

from pmivec_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["export", *sys.argv[1:]]))
