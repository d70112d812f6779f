"""The commands that read a model. None starts a JVM, unless to export to a table."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from pmivec_spark.cli.arguments import (
    Options,
    Parser,
    add_candidate,
    add_json,
    add_settings,
    command,
    job_of,
    needs_spark,
    printable,
    show,
)

if TYPE_CHECKING:
    from pmivec_spark.api.model import Model, Scored
    from pmivec_spark.model.stored import StoredModel

_WORD_OPTIONS, _TEXT_OPTIONS = ("word", "a", "b", "c", "plus", "minus", "words"), ("text", "texts")
_MOST_NAMED = 10


def register(commands: Any) -> None:
    def asking(name: str, answer: Callable[["Model", Options], None], summary: str, example: str) -> Parser:
        return add_guess(query(commands, name, partial(_ask, answer), summary, example))

    def ranking(
        name: str, ask: Callable[["Model", Options], "list[Scored]"], summary: str, example: str
    ) -> Parser:
        parser = asking(
            name, lambda model, options: _rank(model, options, ask(model, options)), summary, example
        )
        parser.add_argument("--top", type=int, default=10, metavar="N", help="how many words (default: 10)")
        return parser

    parser = ranking(
        "neighbors", lambda m, o: m.neighbors(o.word, o.top), "the nearest words by cosine", "physics"
    )
    parser.add_argument("word", metavar="WORD")

    summary = "the words that occur with a word: the highest predicted PMI"
    parser = ranking(
        "related", lambda m, o: m.related(o.word, o.top, o.min_count), summary, "coffee --min-count 50"
    )
    parser.add_argument("word", metavar="WORD")
    parser.add_argument(
        "--min-count", type=int, default=1, metavar="N", help="leave out words seen fewer times"
    )

    summary = "the words that occur in the same contexts as a word"
    ranking("similar", lambda m, o: m.similar(o.word, o.top), summary, "coffee").add_argument(
        "word", metavar="WORD"
    )

    summary = "A is to B as C is to what: the nearest words to B − A + C"
    parser = ranking("analogy", lambda m, o: m.analogy(o.a, o.b, o.c, o.top), summary, "man king woman")
    for name in "abc":
        parser.add_argument(name, metavar=name.upper())

    summary = "the nearest words to a sum of words"
    parser = ranking(
        "combine", lambda m, o: m.combine(o.plus, o.minus, o.top), summary, "airport train --minus airplane"
    )
    parser.add_argument("plus", nargs="+", metavar="WORD")
    parser.add_argument(
        "--minus", nargs="+", action="extend", default=[], metavar="WORD", help="words to subtract"
    )

    summary = "the words of a text that its vector predicts best"
    parser = ranking(
        "keywords", lambda m, o: m.keywords(o.text, o.top), summary, '"The moon orbits the earth"'
    )
    parser.add_argument("text", metavar="TEXT", help="the text, or - for standard input")

    parser = asking("pmi", _pmi, "a pair's predicted PMI, beside its counted PMI and count", "ice cold")
    parser.add_argument("a", metavar="A")
    parser.add_argument("b", metavar="B")

    parser = asking("importance", _importance, "how much words say: their squared lengths", "the of quark")
    parser.add_argument("words", nargs="+", metavar="WORD")

    parser = asking("embed", _embed, "a text's vector: the sum of its words'", '"the moon orbits the earth"')
    parser.add_argument("text", metavar="TEXT", help="the text, or - for standard input")

    parser = asking("compare", _compare, "the cosine of two texts' vectors", '"a fast car" "a quick vehicle"')
    parser.add_argument("texts", nargs=2, metavar="TEXT")

    parser = query(commands, "phrases", _phrases, "the phrases, with their scores and counts", "--top 50")
    parser.add_argument("--top", type=int, metavar="N", help="how many (default: all)")

    query(commands, "verify", _verify, "read all of a model's files, and say if any is damaged", "--json")

    query(commands, "info", _info, "a model's settings and figures, and where its tables are", "--json")

    parser = query(
        commands, "export", _export, "write the vectors for other programs", "vectors.txt", json=False
    )
    parser.add_argument(
        "file", metavar="FILE", help="the file to write, or table:NAME; for the projector, a folder"
    )
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument(
        "--binary",
        dest="format",
        action="store_const",
        const="word2vec-binary",
        help="word2vec's binary format",
    )
    formats.add_argument(
        "--format",
        metavar="word2vec|word2vec-binary|glove|parquet|projector",
        help="default: parquet for a .parquet file, else word2vec",
    )
    parser.add_argument("--escape", action="store_true", help="write white space and %% in keys as in a URL")
    add_settings(parser)


def query(
    commands: Any, name: str, run: Callable[[Options], Any], summary: str, example: str, json: bool = True
) -> Parser:
    parser = command(commands, name, run, summary, f"model {example}")
    parser.add_argument("model", metavar="MODEL", help="a model's folder, or a lake")
    parser.add_argument("--version", type=int, metavar="N", help="an earlier version of a lake's model")
    add_candidate(parser, "version")
    if json:
        add_json(parser)
    return parser


def add_guess(parser: Parser) -> Parser:
    parser.add_argument(
        "--guess", action="store_true", help="give an unknown word a vector from its spelling"
    )
    return parser


def stored_of(options: Options) -> "StoredModel":
    from pmivec_spark.loading import open_model
    from pmivec_spark.storage.locations import locate_stored

    stored = open_model(locate_stored(options.model), options.version)
    options.answering = stored.version
    return replace(stored, guess=vars(options).get("guess", False))


def model_of(options: Options) -> "Model":
    from pmivec_spark.api.model import Model

    return Model(stored_of(options))


def _ask(answer: Callable[["Model", Options], None], options: Options) -> None:
    """Answer, and then say which of the user's words were left out or guessed."""

    def given(names: tuple[str, ...]) -> list[str]:
        values = (getattr(options, name, []) for name in names)
        return [each for value in values for each in ([value] if isinstance(value, str) else value)]

    if vars(options).get("text") == "-":
        options.text = sys.stdin.read()
    from pmivec_spark.api.model import Model

    answer(model := Model(stored := stored_of(options)), options)
    unknown = [word for text in given(_TEXT_OPTIONS) for word in model.unknown_words(text)]
    unknown = list(dict.fromkeys(unknown + [word for word in given(_WORD_OPTIONS) if word not in model]))
    left_out, guessed = list(map(printable, unknown)), []
    if unknown and options.guess:
        shares = stored.likest(unknown)
        found = list(zip(left_out, shares.argmax(axis=1).flat, shares.sum(axis=1).flat, strict=True))
        left_out = [word for word, _, total in found if not total]
        guessed = [f"{word} (like {printable(model.words[row])})" for word, row, total in found if total]
    cure = " --guess gives them vectors from their spelling." if stored.could_guess else ""
    for words, what in (
        (guessed, "guessed from spelling: {}."),
        (left_out, "left out as unknown: {}." + cure),
    ):
        if words:
            more = f" and {len(words) - _MOST_NAMED:,} more" if words[_MOST_NAMED:] else ""
            print("note:", what.format(", ".join(words[:_MOST_NAMED]) + more), file=sys.stderr)


def labelled(model: "Model", rows: list[dict[str, Any]], key: str) -> list[dict[str, Any]]:
    """Each with its item's `label`, if the model has labels."""
    from pmivec_spark.api.model import stored_in

    if (stored := stored_in(model)).labels is None:
        return rows
    labels = stored.labels_at(stored.rows_for(row[key] for row in rows))
    return [row | {"label": label} for row, label in zip(rows, labels, strict=True)]


def _rank(model: "Model", options: Options, found: "list[Scored]") -> None:
    rows = labelled(model, [each._asdict() for each in found], "word")
    named = [f"\t{printable(row['label'] or '')}" if "label" in row else "" for row in rows]
    show(
        options,
        rows,
        [f"{printable(word)}\t{score:.4f}{name}" for (word, score), name in zip(found, named, strict=True)],
    )


def _pmi(model: "Model", options: Options) -> None:
    pair = model.pair(options.a, options.b)
    missing = (
        "none: the pair was never seen"
        if pair.count == 0
        else "unknown: the model has no table for this pair"
    )
    lines = [
        f"predicted\t{pair.predicted:.4f}",
        f"counted\t{missing if pair.counted is None else f'{pair.counted:.4f}'}",
    ]
    show(options, pair._asdict(), lines + ([] if pair.count is None else [f"count\t{pair.count:.15g}"]))


def _importance(model: "Model", options: Options) -> None:
    from pmivec_spark.api.model import Scored

    _rank(model, options, [Scored(word, model.importance(word)) for word in options.words])


def _embed(model: "Model", options: Options) -> None:
    from pmivec_spark.api.model import stored_in

    vector = stored_in(model).text_vector(options.text)
    show(options, vector.tolist(), [" ".join(map(str, vector))])


def _compare(model: "Model", options: Options) -> None:
    similarity = model.text_similarity(*options.texts)
    show(options, {"similarity": similarity}, [f"{similarity:.4f}"])


def _phrases(options: Options) -> None:
    from pmivec_spark.model.search import checked_top

    found = model_of(options).phrases()[: None if options.top is None else checked_top(options.top)]
    lines = [
        f"{printable(key)}\t{'listed' if score is None else f'{score:.4f}'}\t{count}"
        for key, score, count in found
    ]
    show(options, [each._asdict() for each in found], lines)
    if not found:
        print(
            "note: the model has no phrases. Train with --phrases, or a lower --phrase-threshold.",
            file=sys.stderr,
        )


def _verify(options: Options) -> None:
    from pmivec_spark.model.verifying import verify

    found = verify(stored_of(options))
    lines = [f"{options.model} is sound."]
    lines += (
        []
        if found["checksums"]
        else ["It was stored without checksums, so its files were only held to each other."]
    )
    show(options, {"sound": True, **found}, lines + ([] if found["tables"] else ["It has no tables."]))


def _info(options: Options) -> None:
    info = model_of(options).info()
    flat = {
        name: value
        for key, group in info.items()
        for name, value in (group.items() if isinstance(group, dict) and key != "seconds" else [(key, group)])
    }
    show(options, info, [f"{name}\t{value}" for name, value in flat.items() if value is not None])


def _export(options: Options) -> None:
    from pmivec_spark.model.export import check_plain_table, format_of

    if needs_spark([options.file], None):
        check_plain_table(options.format, options.escape)
        job = job_of(options)
        from pmivec_spark.run.table_jobs import export_table

        return export_table(job, options.model, options.version, options.file)
    model, format = model_of(options), format_of(options.file, options.format)
    model.export(options.file, format, options.escape)
    if format != "parquet" and (model.signs < 0).any():
        negative = int((model.signs < 0).sum())
        print(
            f"note: this format has no place for signs. For PMI, subtract the last {negative} dimensions.",
            file=sys.stderr,
        )
