"""spark-submit jobs/demo.py ARGUMENTS, with the arguments of `pmivec demo`."""

import sys

from pmivec_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["demo", *sys.argv[1:]]))
