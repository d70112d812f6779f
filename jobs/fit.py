"""spark-submit jobs/fit.py ARGUMENTS, with the arguments of `pmivec fit`."""

import sys

from pmivec_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["fit", *sys.argv[1:]]))
