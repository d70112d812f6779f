"""pmivec and skip-gram on the Chinese corpus."""

import numpy as np
from gensim.models import KeyedVectors
from measure import HERE, PMIVEC, Results, arguments, measure, peer, scored, work_folder, write_tokens

import pmivec_spark as pmivec
from pmivec_spark.text.tokenizers import Tokenizer

QUESTION, ANSWER = ("飞机", "机场", "火车"), "火车站"
LOWEST_RANK = 5000
# Things and their places. The list is model-written, and no person has checked it.
LISTED = """
飞机 机场  火车 火车站  轮船 港口  汽车 公路  地铁 地铁站  巴士 车站  学生 学校  病人 医院
囚犯 监狱  士兵 军营  演员 剧院  电影 电影院  图书 图书馆  文物 博物馆  动物 动物园  植物 植物园
和尚 寺庙  牧师 教堂  工人 工厂  农民 农场  法官 法院  皇帝 皇宫  足球 球场  商品 商店
电力 发电厂  股票 交易所  大使 大使馆  警察 警察局  游客 景点  货物 仓库
"""


def place_ranks(model, plain):
    """Each pair asks `analogy` for the places of the next five; the first question is `QUESTION`."""
    pairs = np.reshape(LISTED.split(), (-1, 2)).tolist()
    ranks = []
    for number, pair in enumerate(pairs):
        for step in range(1, 6):
            thing, place = pairs[(number + step) % len(pairs)]
            answers = model.analogy(*pair, thing, top=LOWEST_RANK - 1, plain=plain)
            ranks.append([*(word for word, _ in answers), place].index(place) + 1)
    return np.array(ranks)


def add_places(results, name, model):
    for way, plain, target in (("by evidence", False, 0.35), ("--plain", True, None)):
        ranks = place_ranks(model, plain)
        figure = f"{name}, {way}: places in the top 5 (median rank {np.median(ranks):g}, {ANSWER} {ranks[0]})"
        results.add(figure, float(np.mean(ranks <= 5)), target)


def main():
    options = arguments(__doc__).parse_args()
    work, corpus = work_folder(options), options.shared / "corpora" / "zhwiki"
    raw = measure(*PMIVEC, "train", corpus, "--tokenizer", "chinese", "--out", work / "raw")
    tokens = write_tokens(sorted(corpus.iterdir()), work / "tokens.txt", Tokenizer("chinese", simplify=True))
    ours = measure(*PMIVEC, "train", tokens, "--tokenizer", "whitespace", "--out", work / "ready")
    theirs = peer("skip-gram", tokens, work / "skip-gram.bin")

    results, model = Results(), pmivec.load(work / "raw")
    results.add("Seconds from raw text", raw.seconds)
    results.add(
        f"Times faster from the same tokens ({ours.seconds:.0f} s, {theirs.seconds:.0f} s)",
        theirs.seconds / ours.seconds,
        2.5,
    )
    our_scores, their_scores = (
        scored(options.shared, work / name, "zh") for name in ("raw", "skip-gram.bin")
    )
    for name, target in (("wordsim240", 0.55), ("analogies", 0.62)):
        results.add(f"{name} (skip-gram {their_scores[name]})", our_scores[name], target)
    add_places(results, "Default", model)
    measure(
        *PMIVEC, "train", corpus, "--config", HERE.parent / "conf" / "chinese.toml", "--out", work / "tuned"
    )
    results.add("With conf/chinese.toml", scored(options.shared, work / "tuned", "zh"))
    add_places(results, "conf/chinese.toml", pmivec.load(work / "tuned"))
    skip_gram = KeyedVectors.load_word2vec_format(work / "skip-gram.bin", binary=True)
    rankings = (
        model.analogy(*QUESTION, top=len(model)),
        skip_gram.most_similar(list(QUESTION[1:]), [QUESTION[0]], topn=len(model)),
    )
    our_rank, their_rank = ([word for word, _ in ranking].index(ANSWER) + 1 for ranking in rankings)
    results.add(f"Rank of {ANSWER}", our_rank, at_most=5)
    results.add(f"Rank of {ANSWER}, skip-gram", their_rank)


if __name__ == "__main__":
    main()
