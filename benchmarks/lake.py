"""A lake's nights against `train`: on the English corpus, on generated text, and over 100 nights."""

import datetime
import gzip
import shutil
import statistics
import sys
from contextlib import contextmanager

import numpy as np
from generate import write_zipf_text
from measure import EXECUTORS, PMIVEC, Results, arguments, measure, same_counts, scored, work_folder

import pmivec_spark as pmivec
from pmivec_spark.lake import Lake
from pmivec_spark.spark import compat, session

MASTERS = {"local mode": "local[*]", "two executors": EXECUTORS}


def date(number):
    return str(datetime.date(2026, 1, 1) + datetime.timedelta(days=number - 1))


def as_days(files, folder):
    for number, file in enumerate(files, 1):
        (folder / date(number)).mkdir(parents=True)
        (folder / date(number) / file.name).symlink_to(file)
    return f"{folder}/{{date}}"


@contextmanager
def one_session():
    """For the nights that are not timed."""
    context = session.start(session.Launch())
    yield
    compat.stop(context)


def race(results, name, work, days, last, turns, master, target):
    """The last night, on a copy of the lake before it, and `train` take turns."""
    flags, times = ("--master", MASTERS[master]), []
    for _ in range(turns):
        for folder in ("night", "model"):
            shutil.rmtree(work / folder, ignore_errors=True)
        shutil.copytree(work / "lake", work / "night")
        night = measure(*PMIVEC, "nightly", work / "night", days, "--date", date(last), *flags)
        train = measure(*PMIVEC, "train", days.replace("{date}", "*"), "--out", work / "model", *flags)
        times.append((night.seconds, train.seconds))
        print(
            *(line for run in (night, train) for _, line in run.lines if "time:" in line or "input:" in line),
            file=sys.stderr,
        )
    night, train = map(statistics.median, zip(*times, strict=True))
    results.add(
        f"{name}, {master}: night {last} ({night:.1f} s), times faster than train ({train:.1f} s)",
        train / night,
        target,
    )


def compare(results, name, shared, lake, model):
    ours, theirs = scored(shared, lake), scored(shared, model)
    for key in ("sim", "google-analogies"):
        results.add(
            f"{name}: {key}, lake ({ours[key]}) less train ({theirs[key]})", ours[key] - theirs[key], -0.01
        )
    results.add(f"{name}: counts identical to train's", int(same_counts(*map(pmivec.load, (lake, model)))), 1)


def english(results, work, options):
    days = as_days(sorted((options.shared / "corpora" / "enwiki").resolve().iterdir()), work / "days")
    with one_session():
        for number in range(1, 10):
            Lake(work / "lake", quiet=True).nightly(days, date(number))
    for master in options.masters:
        race(results, "English", work, days, 10, 3, master, 1.25)
    compare(results, "English", options.shared, work / "night", work / "model")
    results.add(
        "Mean cosine, night 9 to 10", 1 - Lake(work / "night").history()["versions"][-1]["drift"], 0.98
    )
    again = measure(*PMIVEC, "nightly", work / "night", days, "--date", date(10))
    results.add("Seconds of a night with nothing new", again.seconds)


def generated(results, work, options):
    """Ten nights come as one backfill, and so do the next 19."""
    days = as_days(write_zipf_text(work / "text", 30, 170_000_000 // 30, 1_000_000), work / "days")
    with one_session():
        for last in (10, 29):
            summary = Lake(work / "lake").nightly(days, from_date=date(1), to_date=date(last))
            read, batches = (
                sum(f.stat().st_size for f in work.glob(f"lake/{each}/*.parquet"))
                for each in ("totals/*", "counts/w*")
            )
            pairs = summary["refresh"]["pairs"]
            name = f"{last} batches ({batches / 1e6:.0f} MB), {pairs:,} pairs"
            results.add(
                f"{name}: bytes of totals that a night reads ({read / 1e6:.0f} MB), a pair", read / pairs
            )
    Lake(work / "lake").vacuum(keep_versions=1, hours=0)
    for master in options.masters:
        race(results, "170M tokens", work, days, 30, 1, master, 4)


def sliding(results, work, options, window=28, nights=100):
    """The English corpus as 128 days, of which 28 are kept."""
    files = sorted((options.shared / "corpora" / "enwiki").iterdir())
    lines = np.array(
        [line for file in files for line in gzip.decompress(file.read_bytes()).splitlines(True)], object
    )
    ends = np.cumsum(list(map(len, lines)))
    cuts = np.searchsorted(ends, np.linspace(0, ends[-1], window + nights + 1)[1:-1])
    for number, own in enumerate(np.split(lines, cuts), 1):
        (work / f"{date(number)}.txt").write_bytes(b"".join(own))
    lake, days = Lake(work / "lake", quiet=True), work / "{date}.txt"
    with one_session():
        lake.nightly(days, from_date=date(1), to_date=date(window))
        for number in range(window + 1, window + nights + 1):
            lake.nightly(days, date(number), keep=window)  # a gated night would end the run
            if number % 10 == 0:
                lake.vacuum(keep_versions=1, hours=0)
        pmivec.train(
            [work / f"{date(n)}.txt" for n in range(nights + 1, window + nights + 1)], work / "model"
        )
    cosines = [1 - version["drift"] for version in lake.history()["versions"][1:]]
    results.add(
        f"{nights} nights: mean cosine, night to night (least {min(cosines):.4f})",
        float(np.mean(cosines)),
        0.98,
    )
    compare(results, f"After {nights} nights", options.shared, work / "lake", work / "model")


def main():
    parts = {part.__name__: part for part in (english, generated, sliding)}
    parser = arguments(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--masters", nargs="+", choices=MASTERS, default=list(MASTERS))
    work, results = work_folder(options := parser.parse_args()), Results()
    for name in options.parts:
        (work / name).mkdir()
        parts[name](results, work / name, options)


if __name__ == "__main__":
    main()
