"""Speed of Chinese segmenters and simplifiers on one core. Needs: jieba jieba-pyfast opencc-pyo3."""

import gzip
import time

import jieba
import jieba_pyfast
import opencc
import opencc_pyo3
import rjieba
from measure import Results, arguments


def main():
    options = arguments(__doc__).parse_args()
    with gzip.open(options.shared / "corpora" / "zhwiki" / "part-00.txt.gz", "rt", encoding="utf-8") as file:
        text = file.read(700_000)
    simple, results = opencc.OpenCC("t2s").convert(text), Results()
    candidates = {
        "rjieba": (rjieba.cut, simple),
        "jieba-pyfast": (lambda text: list(jieba_pyfast.cut(text)), simple),
        "jieba": (jieba.lcut, simple),
        "opencc": (opencc.OpenCC("t2s").convert, text),
        "opencc-pyo3": (opencc_pyo3.OpenCC("t2s").convert, text),
    }
    for name, (work, given) in candidates.items():
        work(given[:1000])  # loads the dictionary
        started = time.perf_counter()
        work(given)
        results.add(f"{name}, MB/s", len(given.encode()) / 1e6 / (time.perf_counter() - started))


if __name__ == "__main__":
    main()
