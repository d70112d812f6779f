"""spark-submit jobs/nightly.py ARGUMENTS, with the arguments of `pmivec nightly`."""

import sys

from pmivec_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["nightly", *sys.argv[1:]]))
