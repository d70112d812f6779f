"""Shops where people buy the same things again: the next basket, the next month, and items that are new."""

import json
import sys

import numpy as np
import pandas as pd
from measure import PMIVEC, Results, arguments, measure, work_folder
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

import pmivec_spark as pmivec

TOP = 10
GAINS = 1 / np.log2(np.arange(TOP) + 2)
GROCERY_FLAGS = ("--column", "item", "--group-by", "user", "--order-by", "time", "--preset", "items")
INVOICE_FLAGS = ("--column", "StockCode", "--order-by", "InvoiceDate", "--preset", "items")
INVOICE_GROUPS = {
    "customer": ("--group-by", "CustomerID"),
    "invoice": ("--group-by", "InvoiceNo", "--baskets"),
}
# The new items are sought in this many of each customer's last baskets.
BASKETS_WITH_NEW_ITEMS = 5


def train(log, out, *flags):
    measure(*PMIVEC, "train", log, *flags, "--out", out)
    return pmivec.load(out)


def lists_of(model, histories, **options):
    return [[item for item, _ in answers] for answers in model.recommend_batch(histories, TOP, **options)]


def figures(lists, wanted):
    """The precision, the recall and the NDCG of the lists, each as the mean over the customers."""
    hits = np.zeros((len(lists), TOP))
    for line, items, right in zip(hits, lists, wanted, strict=True):
        line[: len(items)] = [item in right for item in items]
    sizes = np.array([len(right) for right in wanted])
    ndcgs = hits @ GAINS / np.cumsum(GAINS)[np.minimum(sizes, TOP) - 1]
    return {"precision": hits.mean(), "recall": np.mean(hits.sum(axis=1) / sizes), "ndcg": ndcgs.mean()}


def next_basket(shared, work, results):
    log, scorer = shared / "items/grocery.parquet", (sys.executable, shared / "score_baskets.py")
    measure(*scorer, "split", log, work / "groceries.parquet")
    train(work / "groceries.parquet", work / "groceries", *GROCERY_FLAGS)
    scores = json.loads(measure(*scorer, "score", log, work / "groceries").output)
    ours = scores.pop("model")
    for key, value in ours.items():
        results.add(f"Groceries, {key} ({scores})", value, 1.05 * max(each[key] for each in scores.values()))


def next_month(shared, work, results):
    """Training ends with October, and each customer who came before is asked about November."""
    lines = pd.read_csv(shared / "items/retail.csv.gz", dtype=str).sort_values("InvoiceDate", kind="stable")
    month = lines.InvoiceDate.str[:7]
    earlier = lines[month < "2011-11"]
    earlier.to_parquet(work / "invoices.parquet", index=False)
    histories = earlier.groupby("CustomerID").StockCode.agg(list)
    wanted = lines[month == "2011-11"].groupby("CustomerID").StockCode.agg(set)
    histories, wanted = histories.align(wanted, join="inner")

    most_bought = [list(pd.Series(history).value_counts().index[:TOP]) for history in histories]
    results.add(
        "Invoices, precision of the customer's most bought", figures(most_bought, wanted)["precision"]
    )
    best_sellers = lines[month == "2011-10"].StockCode.value_counts().index
    unowned = [list(best_sellers[~best_sellers.isin(history)][:TOP]) for history in histories]
    baseline = figures(unowned, wanted)["precision"]
    results.add("Invoices, precision of October's best-sellers that are new to the customer", baseline)

    on_sale = set(earlier[earlier.InvoiceDate >= "2011-09"].StockCode)
    for name, groups in INVOICE_GROUPS.items():
        model = train(work / "invoices.parquet", work / f"by-{name}", *INVOICE_FLAGS, *groups)
        all_items = figures(lists_of(model, histories, keep_seen=True), wanted)["precision"]
        results.add(f"Invoices by {name}, precision of all items", all_items, 0.27)
        new_items = figures(lists_of(model, histories), wanted)["precision"]
        results.add(f"Invoices by {name}, precision of those new to the customer", new_items, 1.2 * baseline)
        pages = lists_of(model, [[item] for item in model.words])
        stale = np.mean([item not in on_sale for page in pages for item in page])
        results.add(f"Invoices by {name}, share of the product pages' rows unsold for two months", stale)


def new_items(shared, work, results):
    """A tenth of the items are kept from training, and are then ranked among themselves."""
    log = (
        pd.read_parquet(shared / "items/grocery.parquet").astype({"item": str}).sort_values(["user", "time"])
    )
    products = (
        pd.read_parquet(shared / "items/grocery-products.parquet").astype({"item": str}).set_index("item")
    )
    sold = products.index[products.index.isin(log.item)]
    hidden = pd.Index(np.random.default_rng(0).choice(sold, len(sold) // 10, replace=False))
    is_hidden = log.item.isin(hidden)
    is_late = log.groupby("user").time.rank(method="dense", ascending=False) <= BASKETS_WITH_NEW_ITEMS
    visible = log[~is_hidden & ~is_late]
    visible.to_parquet(work / "visible.parquet", index=False)
    histories = visible.groupby("user").item.agg(list)
    histories, wanted = histories.align(log[is_hidden & is_late].groupby("user").item.agg(set), join="inner")

    attributes = ("--attributes", shared / "items/grocery-products.parquet")
    model = train(work / "visible.parquet", work / "new-items", *GROCERY_FLAGS, *attributes)
    ours = figures(lists_of(model, histories, allow=hidden), wanted)
    theirs = figures(tf_idf_lists(products, histories, hidden), wanted)
    for key in ("recall", "ndcg"):
        results.add(
            f"New items for {len(wanted):,} customers, {key} against TF-IDF's", ours[key], theirs[key]
        )


def tf_idf_lists(products, histories, candidates):
    """The candidates whose attributes are nearest, by cosine, to the sum of those in each history."""
    vectors = TfidfVectorizer().fit_transform(products.fillna("").astype(str).agg(" ".join, axis=1))
    events = histories.reset_index(drop=True).explode()
    rows = products.index.get_indexer(events)
    counts = sparse.csr_matrix(
        (np.ones((rows >= 0).sum()), (events.index[rows >= 0], rows[rows >= 0])),
        (len(histories), len(products)),
    )
    scores = (counts @ vectors @ vectors[products.index.get_indexer(candidates)].T).toarray()
    return [list(candidates[np.argsort(-line)[:TOP]]) for line in scores]


def main():
    parts = {part.__name__: part for part in (next_basket, next_month, new_items)}
    parser = arguments(__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="run these parts")
    options = parser.parse_args()
    work, results = work_folder(options), Results()
    for name in options.only:
        parts[name](options.shared, work, results)


if __name__ == "__main__":
    main()
