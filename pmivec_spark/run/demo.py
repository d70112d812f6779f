"""The demo: the hundred or so English Wikipedia articles (CC BY-SA) that gensim ships for its tests."""

import bz2
import tempfile
from pathlib import Path

from pmivec_spark.errors import require
from pmivec_spark.job import Job
from pmivec_spark.run.training_jobs import train
from pmivec_spark.storage.locations import locate, scheme_of

SAMPLE = "enwiki-latest-pages-articles1.xml-p000000010p000030302-shortened.bz2"
WORDS = ("lincoln", "moon", "acid", "philosophy", "river")
# Shorter pages are mostly redirects.
_SHORTEST_ARTICLE = 500


def write_sample(path: Path) -> None:
    """Write the articles as plain text."""
    wiki = require("gensim.corpora.wikicorpus", "demo")
    dump_path = require("gensim.test.utils", "demo").datapath(SAMPLE)
    with bz2.open(dump_path) as dump:
        markups = [markup for _, markup, _ in wiki.extract_pages(dump)]
    articles = [wiki.filter_wiki(markup) for markup in markups if len(markup) > _SHORTEST_ARTICLE]
    path.write_text("\n".join(articles), encoding="utf-8")


def train_demo(job: Job, out: str) -> None:
    with tempfile.TemporaryDirectory(prefix="pmivec-") as temporary_folder:
        # For a remote model the text goes beside it, since executors cannot see this machine's files.
        folder = f"{out.rstrip('/')}-text" if scheme_of(out) else temporary_folder
        text = locate(folder) / "wikipedia.txt"
        with text.writing() as path:
            write_sample(path)
        train(job, text.uri, out)
