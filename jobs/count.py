"""spark-submit jobs/count.py ARGUMENTS, with the arguments of `pmivec count`."""

import sys

from pmivec_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["count", *sys.argv[1:]]))
