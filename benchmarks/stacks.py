"""English on the oldest stack against this one. `.ci/matrix oldest` installs it."""

import os
import shutil
import statistics
import sys

from measure import HERE, Results, arguments, measure, same_counts, smallest_cosine, work_folder

import pmivec_spark as pmivec
from pmivec_spark.storage import cache


def main():
    work, results = work_folder(options := arguments(__doc__).parse_args()), Results()
    home = cache.folder().with_name("pmivec-stacks") / "oldest"
    ours = os.environ | {"PYTHONPATH": str(HERE.parent)}
    stacks = {
        "oldest": (home / "bin/python", ours | {"JAVA_HOME": str(home / "lib/jvm")}),
        "newest": (sys.executable, ours),
    }
    times = {name: [] for name in stacks}
    for name in list(stacks) * 3:
        (python, env), out = stacks[name], work / name
        shutil.rmtree(out, ignore_errors=True)
        run = measure(
            python, "-m", "pmivec_spark", "train", options.shared / "corpora/enwiki", "--out", out, env=env
        )
        print(run.lines[-1][1], end="", file=sys.stderr)
        times[name].append(run.seconds)
    old, new = map(statistics.median, times.values())
    results.add(f"Oldest ({old:.1f} s) over newest ({new:.1f} s)", old / new, at_most=1.25)
    models = [pmivec.load(work / name) for name in stacks]
    results.add("Counts identical", int(same_counts(*models)), 1)
    results.add("Smallest cosine", smallest_cosine(*models), 0.999)


if __name__ == "__main__":
    main()
