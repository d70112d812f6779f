"""The nightly job: fading, the gate, backfills, and what a night costs."""

import json
from collections import Counter

import numpy as np
import pytest
import reference
from helpers import run_pmivec, stored_weights, topic_rows, write_rows

import pmivec_spark as pmivec
from pmivec_spark.api.model import stored_in
from pmivec_spark.lake import GateError, Lake
from pmivec_spark.lake.store import delta_tables

FIT = {"dim": 6, "passes": 2, "min_count": 1}


def date(number):
    return f"2026-01-{number:02}"


def write_days(folder, numbers, count=300):
    return {
        n: (write_rows(folder / f"{date(n)}.txt", rows := topic_rows(count, n)), rows)[1] for n in numbers
    }


def counts_of(path):
    model = pmivec.load(path)
    return {
        pair: weight / model.info()["tables"]["weight_unit"] for pair, weight in stored_weights(model).items()
    }


def weighted(days, weights):
    total = Counter()
    for number, weight in weights.items():
        total.update(
            {pair: count * weight / 6 for pair, count in reference.pair_weights(days[number], 6).items()}
        )
    return pytest.approx(dict(total), rel=1e-6)


@pytest.mark.parametrize("route", ["local", "cluster"], indirect=True)
def test_a_night_reads_only_what_came_and_went_and_batches_fade(route, tmp_path, monkeypatch):
    lake, days, pattern = (
        Lake(path := tmp_path / "lake"),
        write_days(tmp_path, (1, 2, 3, 4, 7), 60),
        tmp_path / "{date}.txt",
    )
    write_rows(tmp_path / f"{date(1)}.txt", days[1] + [["first", "only"]])
    lake.nightly(pattern, from_date=date(1), to_date=date(4), half_life="2d", **FIT)
    read, read_counts = [], delta_tables.read_counts
    monkeypatch.setattr(
        delta_tables, "read_counts", lambda *given: (read.append(len(given[3])), read_counts(*given))[1]
    )
    assert lake.nightly(pattern, date(7), keep=4, passes=2)["expire"]["expired"] == [date(1)]
    assert read == [1, 2] and "first" not in pmivec.load(path)  # the gate's, and the totals'
    assert counts_of(path) == weighted(days, {n: 0.5 ** ((7 - n) / 2) for n in (2, 3, 4, 7)})
    assert lake.nightly(pattern, date(7), keep=4)["status"] == "unchanged"
    if route == "local":
        days |= write_days(tmp_path, (5, 6), 60)
        lake.nightly(pattern, date(5), passes=2)  # late, so ages are still taken on the 7th
        lake.ingest(tmp_path / f"{date(6)}.txt", "undated")
        lake.refresh(date=date(9), passes=2)
        assert counts_of(path) == weighted(days, {n: 0.5 ** ((9 - n) / 2) for n in (2, 3, 4, 5, 7)} | {6: 1})
        assert lake.check() == {"status": "sound", "equal": True, "rebuilt": []}
        lake.refresh(half_life="off", passes=2)
        assert counts_of(path) == weighted(days, dict.fromkeys(range(2, 8), 1))


@pytest.mark.parametrize("kind", [{"baskets": True}, {"order_by": "time"}], ids=["baskets", "sequences"])
def test_an_event_log_s_nights_give_what_train_does(tmp_path, kind):
    log = {"column": "item", "group_by": "user", "label": "name", "preset": "items", **kind, **FIT}
    for day in range(1, 6):
        events = (
            f"{day}-{user},{at},{item},{item} of day {min(day, 2)}\n"
            for user, row in enumerate(topic_rows(80, day))
            for at, item in enumerate(row)
        )
        (tmp_path / f"{date(day)}.csv").write_text("user,time,item,name\n" + "".join(events))
    Lake(tmp_path / "lake").nightly(tmp_path / "{date}.csv", from_date=date(1), to_date=date(4), **log)
    Lake(tmp_path / "lake").nightly(tmp_path / "{date}.csv", date(5), keep=4, **log)
    model, trained = (
        pmivec.load(tmp_path / "lake"),
        pmivec.train(str(tmp_path / "*0[2-5].csv"), tmp_path / "model", **log),
    )
    one, other = (stored_in(each) for each in (model, trained))
    assert one.vocabulary.equals(other.vocabulary) and model.label("t0w0") == "t0w0 of day 2"
    assert one.pmi_table().to_table().equals(other.pmi_table().to_table())
    assert model.explain(["t0w1"], 1)[0].count == trained.explain(["t0w1"], 1)[0].count


def test_a_gated_night_keeps_nothing_but_its_candidate(cli, tmp_path, monkeypatch):
    lake, days = tmp_path / "lake", write_days(tmp_path, (1, 2, 3))

    def night(number, *flags):
        return [
            "nightly",
            lake,
            tmp_path / "{date}.txt",
            "--date",
            date(number),
            "--keep",
            2,
            "--dim",
            6,
            "--min-count",
            1,
            *flags,
        ]

    assert cli.run(*night(9)).json["status"] == "bad input" and not Lake(lake).history()["batches"]
    assert [cli(*night(number)).json["refresh"]["version"] for number in (2, 3)] == [1, 2]
    again = run_pmivec(*night(3), env={"PATH": ""})  # nothing new, so no Java
    assert (again.returncode, json.loads(again.stdout)["status"]) == (0, "unchanged")
    assert cli(*night(1)).json["expire"]["expired"] == [date(1)]  # a backfill displaces nothing newer

    rows, before = topic_rows(300, 4), Lake(lake).history()
    bad = {
        "has 27 tokens, where earlier ones had 2,700": rows[:3],
        "every row more than once": rows[:150] * 2,
        "only 0% of its tokens": [[f"x{word}" for word in row] for row in rows],
        "pairs that the model predicts by": np.random.default_rng(0)
        .permutation(np.ravel(rows))
        .reshape(-1, 9)
        .tolist(),
    }
    for reason, own in bad.items():
        write_rows(tmp_path / f"{date(4)}.txt", own)
        gated = cli.run(*night(4, "--passes", 2))
        assert (gated.code, gated.json["status"], gated.json["kept"]) == (
            3,
            "gated",
            False,
        ) and reason in gated.json["error"]
    after = Lake(lake).history()
    assert (after["batches"], after["versions"]) == (before["batches"], before["versions"])
    assert [each["date"] for each in after["gated"]] == [date(4)] * 4 and "every row more" in cli(
        "history", lake
    ).out
    assert cli("info", lake, "--candidate", "--json").json["version"] == "candidate"
    assert cli("changes", lake, "--candidate", "--json").json["from"] == 2
    assert [len(list(lake.glob(each))) for each in ("models/*", "totals/*", "counts/write=*")] == [3, 1, 3]
    assert counts_of(lake) == weighted(days, {2: 1, 3: 1})

    days[4] = write_days(tmp_path, [4])[4]
    assert "drifted by" in cli.run(*night(4, "--max-drift", 0, "--passes", 2)).json["error"]
    with monkeypatch.context() as patch:
        patch.setattr("pmivec_spark.fitting.als_state.TIE", np.nan)
        assert "not finite" in cli.run(*night(4, "--force")).json["error"]
    write_rows(tmp_path / f"{date(4)}.txt", days[4][:3])
    assert cli(*night(4, "--force", "--passes", 2)).json["refresh"]["version"] == 3
    Lake(lake).ingest(write_rows(tmp_path / "more.txt", own), date(5))
    with pytest.raises(GateError, match=f"{date(5)}.* not published"):
        Lake(lake).refresh(passes=2)


def test_a_backfill_and_a_day_that_changed(cli, tmp_path):
    lake, days = tmp_path / "lake", write_days(tmp_path, (1, 2, 4, 5), 100)
    night = (
        "nightly",
        lake,
        tmp_path / "{date}.txt",
        "--keep",
        3,
        "--dim",
        4,
        "--passes",
        2,
        "--min-count",
        1,
    )
    said = cli(*night, "--from", date(1), "--to", date(5)).json
    assert [each["batch"] for each in said["days"]] == [date(n) for n in (2, 4, 5)]
    assert (said["missing"], said["skipped"], said["refresh"]["version"]) == ([date(3)], [date(1)], 1)
    days[4] += topic_rows(10)
    write_rows(tmp_path / f"{date(4)}.txt", days[4])
    days |= write_days(tmp_path, [6], 100)
    said = cli(*night, "--date", date(6))
    assert said.json["changed"] == [date(4)] and f"--from {date(4)} --replace" in said.err
    assert "other content" in cli.run(*night, "--from", date(4), "--to", date(6)).json["error"]
    assert cli(*night, "--from", date(4), "--to", date(6), "--replace").json["changed"] == []
    assert counts_of(lake) == weighted(days, {4: 1, 5: 1, 6: 1})
    for flags, cause in [
        (("--to", date(1)), "Add --from"), (("--from", date(2), "--to", date(1)), "days after --from"),
        (("--from", date(8), "--to", date(9)), "no input for any date"), (("--half-life", "soon"), "such as 36h"),
    ]:  # fmt: skip
        assert cause in cli.run(*night, *flags).json["error"]


def test_a_small_night_solves_only_the_rare_words_that_moved(tmp_path):
    lake, path, fit = Lake(tmp_path / "lake"), tmp_path / "lake", {"dim": 8, "core_words": 160, "spelling": 0}
    lake.ingest(first := write_rows(tmp_path / "a.txt", topic_rows(4000, each=40)), "a")
    lake.refresh(**fit)
    lake.ingest(
        second := write_rows(
            tmp_path / "b.txt", topic_rows(100, 1, each=40) + [["fresh", "t3w0", "t3w1"]] * 6
        ),
        "b",
    )
    assert lake.refresh()["passes"] == 3
    old, new = pmivec.load(path, 1), pmivec.load(path)
    kept = [word for word in new.words[160:] if word in old and (old[word] == new[word]).all()]
    assert len(kept) == 81 - new.info()["figures"]["moved_words"] > 40
    assert all(word.startswith("t3") for word, _ in new.neighbors("fresh", 5))
    cold = pmivec.train([first, second], tmp_path / "cold", **fit)
    assert (
        np.corrcoef(*(each.pmi_matrix(new.words[160:], new.words).ravel() for each in (new, cold)))[0, 1]
        > 0.98
    )
