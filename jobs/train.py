"""spark-submit jobs/train.py ARGUMENTS, with the arguments of `pmivec train`."""

import sys

from pmivec_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
