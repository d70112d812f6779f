"""What each shortcut earns on the English corpus in local mode: the time without it, over the usual."""

import statistics
import sys
import tempfile

from measure import Results, arguments, measure

# Each runs before the command, in its process.
WITHOUT = {
    "nothing": "",
    "the common folder": "import pmivec_spark.spark.rdd_transport as t; t.RddTransport.one_host = False",
    "the JVM's options": "import pmivec_spark.spark.session as s; s.JVM_OPTIONS = ''",
    "the class archive": "import os; os.environ['PMIVEC_CLASS_ARCHIVE'] = 'off'",
    "our Python daemon": "import pmivec_spark.spark.daemon as d; d.can_start = lambda *_: False",
    "the AVX-512 switch": "import os; os.environ['NPY_DISABLE_CPU_FEATURES'] = ''",
}
COMMAND = "{}\nimport sys, pmivec_spark.cli; sys.exit(pmivec_spark.cli.main())"
DELTA_SESSION = """from pmivec_spark.spark import jars, session
package = jars.coordinates(delta=True, s3=False)[0]
session.start(session.Launch({})).stop()"""
# Unity Catalog's jars are left out, as they are from pmivec's cache.
IVY = """conf={{
    'spark.jars.packages': package, 'spark.jars.excludes': 'io.unitycatalog:*', 'spark.jars.ivy': {!r}
}}"""


def main():
    parser = arguments(__doc__)
    parser.add_argument("--runs", type=int, default=3, help="figures are medians of this many runs, in turns")
    options, seconds = parser.parse_args(), {name: [] for name in WITHOUT}
    for _ in range(options.runs):
        for name, change in WITHOUT.items():
            with tempfile.TemporaryDirectory() as out:
                command = (
                    sys.executable,
                    "-c",
                    COMMAND.format(change),
                    "train",
                    options.shared / "corpora/enwiki",
                )
                seconds[name].append(measure(*command, "--out", out).seconds)
    results, usual = Results(), statistics.median(seconds.pop("nothing"))
    for name, times in seconds.items():
        results.add(f"Without {name}, against {usual:.1f} s", statistics.median(times) / usual, 1.05)
    with tempfile.TemporaryDirectory() as folder:  # the second run of each finds its jars fetched
        cached, ivy = (
            [measure(sys.executable, "-c", DELTA_SESSION.format(launch)).seconds for _ in range(2)][1]
            for launch in ("delta=True", IVY.format(folder))
        )
    results.add(
        f"Starting with Delta's jars through Ivy, against {cached:.1f} s from our cache", ivy / cached
    )


if __name__ == "__main__":
    main()
