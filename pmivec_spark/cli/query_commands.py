"""The commands that ask a model about words and texts. Each calls one method of `Model`, with no JVM."""

import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from pmivec_spark.cli.arguments import Options, Parser, printable, show
from pmivec_spark.cli.item_filter_flags import add_filter_flags, add_min_count, filter_of
from pmivec_spark.cli.model_arguments import (
    add_guess,
    add_labels,
    add_model_command,
    add_ranking_flags,
    add_weighting,
    load_stored_model,
    print_note,
)

if TYPE_CHECKING:
    from pmivec_spark.api.model import Model
    from pmivec_spark.model.answers import Scored
    from pmivec_spark.model.stored import StoredModel

# A function that asks the model, and prints the answer.
Answer = Callable[["Model", Options], None]

# The arguments that hold a user's words, and those that hold texts, in any of these commands.
_WORD_ARGUMENTS = ("word", "a", "b", "c", "plus", "minus", "words")
_TEXT_ARGUMENTS = ("text", "texts")
_MOST_WORDS_IN_A_NOTE = 10
_TEXT_HELP = "the text, or - for standard input"


def register(commands: Any) -> None:
    _register_ranking_commands(commands)
    _register_measuring_commands(commands)


def _register_ranking_commands(commands: Any) -> None:
    summary = "the nearest words, by cosine and by evidence"
    parser = _add_list_command(commands, "neighbors", _neighbors, summary, "physics")
    parser.add_argument("word", metavar="WORD")
    add_filter_flags(parser)
    add_ranking_flags(parser)

    summary = "the words that occur with a word: the highest predicted PMI"
    parser = _add_ranking_command(commands, "related", _related, summary, "coffee --min-count 50")
    parser.add_argument("word", metavar="WORD")
    parser.set_defaults(min_item_count=1)

    summary = "the words that occur in the same contexts as a word"
    parser = _add_ranking_command(commands, "similar", _similar, summary, "coffee")
    parser.add_argument("word", metavar="WORD")

    summary = "A is to B as C is to what: the nearest words to B − A + C"
    parser = _add_ranking_command(commands, "analogy", _analogy, summary, "man king woman")
    parser.add_argument("a", metavar="A")
    parser.add_argument("b", metavar="B")
    parser.add_argument("c", metavar="C")

    summary = "the nearest words to a sum of words"
    parser = _add_ranking_command(commands, "combine", _combine, summary, "airport train --minus airplane")
    parser.add_argument("plus", nargs="+", metavar="WORD")
    parser.add_argument(
        "--minus", nargs="+", action="extend", default=[], metavar="WORD", help="words to subtract"
    )

    summary = "the words of a text that say most about it"
    parser = _add_list_command(commands, "keywords", _keywords, summary, '"The moon orbits the earth"')
    parser.add_argument("text", metavar="TEXT", help=_TEXT_HELP)
    add_min_count(parser)
    parser.add_argument("--plain", action="store_true", help="rank by PMI with the text's plain sum")


def _register_measuring_commands(commands: Any) -> None:
    summary = "a pair's predicted PMI, beside its counted PMI and count"
    parser = _add_command(commands, "pmi", _pmi, summary, "ice cold")
    parser.add_argument("a", metavar="A")
    parser.add_argument("b", metavar="B")

    summary = "how much words add to a text's vector"
    parser = _add_command(commands, "importance", _importance, summary, "the of quark")
    parser.add_argument("words", nargs="+", metavar="WORD")
    parser.add_argument("--plain", action="store_true", help="give the squared lengths of their vectors")

    summary = "a text's vector: a weighted sum of its words'"
    parser = _add_command(commands, "embed", _embed, summary, '"the moon orbits the earth"')
    parser.add_argument("text", metavar="TEXT", help=_TEXT_HELP)
    add_weighting(parser)

    summary = "the cosine of two texts' vectors"
    parser = _add_command(commands, "compare", _compare, summary, '"a fast car" "a quick vehicle"')
    parser.add_argument("texts", nargs=2, metavar="TEXT")
    add_weighting(parser)


def _add_command(commands: Any, name: str, answer: Answer, summary: str, example: str) -> Parser:
    parser = add_model_command(commands, name, partial(_run, answer), summary, example)
    return add_guess(parser)


def _add_list_command(commands: Any, name: str, answer: Answer, summary: str, example: str) -> Parser:
    parser = _add_command(commands, name, answer, summary, example)
    parser.add_argument("--top", type=int, default=10, metavar="N", help="how many words (default: 10)")
    return parser


def _add_ranking_command(commands: Any, name: str, answer: Answer, summary: str, example: str) -> Parser:
    parser = _add_list_command(commands, name, answer, summary, example)
    add_min_count(parser)
    add_ranking_flags(parser)
    return parser


def _ranking_of(options: Options) -> dict[str, Any]:
    """The arguments that every query of the whole vocabulary takes."""
    return {
        "top": options.top,
        "min_count": options.min_item_count,
        "plain": options.plain,
        "skip_forms": options.skip_forms,
    }


def _run(answer: Answer, options: Options) -> None:
    """Answer, and then say which of the user's words were left out or guessed."""
    from pmivec_spark.api.model import Model

    if getattr(options, "text", None) == "-":
        options.text = sys.stdin.read()
    stored = load_stored_model(options)
    model = Model(stored)
    answer(model, options)
    _note_unknown_words(stored, _unknown_words(model, options))


# The commands.


def _neighbors(model: "Model", options: Options) -> None:
    from pmivec_spark.api.model import stored_in
    from pmivec_spark.recommend.explanations import unknown_id_notes

    item_filter = filter_of(options)
    arguments = _ranking_of(options) | item_filter._asdict()
    _show_scores(model, options, model.neighbors(options.word, **arguments))
    for note in unknown_id_notes(stored_in(model), allow=item_filter.allow or [], deny=item_filter.deny):
        print_note(note)


def _related(model: "Model", options: Options) -> None:
    _show_scores(model, options, model.related(options.word, **_ranking_of(options)))


def _similar(model: "Model", options: Options) -> None:
    _show_scores(model, options, model.similar(options.word, **_ranking_of(options)))


def _analogy(model: "Model", options: Options) -> None:
    _show_scores(model, options, model.analogy(options.a, options.b, options.c, **_ranking_of(options)))


def _combine(model: "Model", options: Options) -> None:
    _show_scores(model, options, model.combine(options.plus, options.minus, **_ranking_of(options)))


def _keywords(model: "Model", options: Options) -> None:
    keywords = model.keywords(
        options.text, options.top, min_count=options.min_item_count, plain=options.plain
    )
    _show_scores(model, options, keywords)


def _importance(model: "Model", options: Options) -> None:
    from pmivec_spark.model.answers import Scored

    scores = [Scored(word, model.importance(word, plain=options.plain)) for word in options.words]
    _show_scores(model, options, scores)


def _pmi(model: "Model", options: Options) -> None:
    pair = model.pair(options.a, options.b)
    if pair.counted is not None:
        counted = f"{pair.counted:.4f}"
    elif pair.count == 0:
        counted = "none: the pair was never seen"
    else:
        counted = "unknown: the model has no table for this pair"

    lines = [f"predicted\t{pair.predicted:.4f}", f"counted\t{counted}"]
    if pair.count is not None:
        lines.append(f"count\t{pair.count:.15g}")
    show(options, pair._asdict(), lines)


def _embed(model: "Model", options: Options) -> None:
    from pmivec_spark.api.model import stored_in
    from pmivec_spark.model.text_queries import require_text_vector

    # Python's `embed` gives zeros for a text with no usable word, but a command refuses it.
    vector = require_text_vector(stored_in(model), options.text, options.text_weighting)
    show(options, vector.tolist(), [" ".join(map(str, vector))])


def _compare(model: "Model", options: Options) -> None:
    similarity = model.text_similarity(*options.texts, weighting=options.text_weighting)
    show(options, {"similarity": similarity}, [f"{similarity:.4f}"])


def _show_scores(model: "Model", options: Options, answers: "list[Scored]") -> None:
    rows = [answer._asdict() for answer in answers]
    add_labels(model, rows, "word")

    lines = []
    for row in rows:
        cells = [printable(row["word"]), f"{row['score']:.4f}"]
        if "label" in row:
            cells.append(printable(row["label"] or ""))
        if row.get("new"):
            cells.append("new")
        lines.append("\t".join(cells))
    show(options, rows, lines)


# Notes on unknown words.


def _unknown_words(model: "Model", options: Options) -> list[str]:
    """The distinct words of the command's arguments that are outside the vocabulary."""
    unknown = []
    for text in _values_of(options, _TEXT_ARGUMENTS):
        unknown += model.unknown_words(text)
    unknown += [word for word in _values_of(options, _WORD_ARGUMENTS) if word not in model]
    return list(dict.fromkeys(unknown))


def _values_of(options: Options, names: tuple[str, ...]) -> list[str]:
    """The strings in whichever of the named arguments this command has."""
    values: list[str] = []
    for name in names:
        value = getattr(options, name, [])
        values += [value] if isinstance(value, str) else value
    return values


def _note_unknown_words(model: "StoredModel", words: list[str]) -> None:
    from pmivec_spark.model.query_words import closest_spellings

    if not words:
        return
    look_alikes = closest_spellings(model, words) if model.guess else [None] * len(words)
    guessed = []
    left_out = []
    for word, look_alike in zip(words, look_alikes, strict=True):
        if look_alike is None:
            left_out.append(printable(word))
        else:
            guessed.append(f"{printable(word)} (like {printable(look_alike)})")

    if guessed:
        print_note(f"guessed from spelling: {_shortened_list(guessed)}.")
    if left_out:
        cure = " --guess gives them vectors from their spelling." if model.could_guess else ""
        print_note(f"left out as unknown: {_shortened_list(left_out)}.{cure}")


def _shortened_list(words: list[str]) -> str:
    text = ", ".join(words[:_MOST_WORDS_IN_A_NOTE])
    if len(words) > _MOST_WORDS_IN_A_NOTE:
        text += f" and {len(words) - _MOST_WORDS_IN_A_NOTE:,} more"
    return text
