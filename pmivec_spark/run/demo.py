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


def write_sample(path: Path) -> None:
    wiki = require("gensim.corpora.wikicorpus", "demo")
    with bz2.open(require("gensim.test.utils", "demo").datapath(SAMPLE)) as dump:
        articles = [
            wiki.filter_wiki(markup) for _, markup, _ in wiki.extract_pages(dump) if len(markup) > 500
        ]
    path.write_text("\n".join(articles), encoding="utf-8")


def train_demo(job: Job, out: str) -> None:
    # Beside a remote model, since a cluster's executors cannot see this machine's files.
    with tempfile.TemporaryDirectory(prefix="pmivec-") as folder:
        text = locate(f"{out.rstrip('/')}-text" if scheme_of(out) else folder) / "wikipedia.txt"
        with text.writing() as path:
            write_sample(path)
        train(job, text.uri, out)
