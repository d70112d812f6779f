"""The simple rankings that `recommend` has to beat. Each is what one query on the log would give."""

import numpy as np

from pmivec_spark.arrays import pack_pair, strides, unpack_pair
from pmivec_spark.recommend.histories import Histories
from pmivec_spark.recommend.scored_items import Ranked, ScoredItems, choose_top

# For "most bought lately", each later step of a history leaves an event this share of its weight.
LATELY = 0.95
_USERS_AT_ONCE = 2000


def best_sellers(sales: np.ndarray, histories: Histories, top: int, keep_seen: bool) -> Ranked:
    """The items with the most `sales`, for everyone, but for those that a user has had."""
    rows = np.argsort(-sales, kind="stable")[: top + int(histories.lengths.max(initial=0))]
    column_of_row = np.full(len(sales), -1)
    column_of_row[rows] = np.arange(len(rows))

    parts = []
    for users in strides(histories.user_count, _USERS_AT_ONCE):
        some = histories.of_users(users)
        scores = np.tile(sales[rows].astype(np.float32), (some.user_count, 1))
        if not keep_seen:
            columns = column_of_row[some.rows]
            scores[some.users[columns >= 0], columns[columns >= 0]] = -np.inf
        best = choose_top(scores, rows, ScoredItems.empty(), top)
        parts.append(Ranked.unexplained(best._replace(user=best.user + users.start)))
    return Ranked.concatenated(parts)


def most_bought(histories: Histories, top: int, share_kept: float = 1.0) -> Ranked:
    """Each user's own items, by how often the history has them. Of equals, the more frequent item leads."""
    users = histories.users
    last_steps = histories.steps[histories.offsets[users + 1] - 1]
    keys, key_numbers = np.unique(pack_pair(users, histories.rows), return_inverse=True)
    totals = np.bincount(key_numbers, share_kept ** (last_steps - histories.steps), len(keys))
    return Ranked.unexplained(ScoredItems(*unpack_pair(keys), totals).best(top))
