"""A lake keeps a corpus's counts and its models in one folder, so that each night reads only new data.

The terms, which docs/lake.md explains for users:

batch    The counts of one named piece of input, usually a day's. It is *live* until it is expired or erased.
write    A folder of the counts table that holds a batch's counts. A batch has one, except that a batch that
         follows a Delta table gains one for each run that finds changes.
ledger   The record of which batches and models the lake has. Nothing on disk counts until it names it.
totals   The sum of the live batches' counts. It is kept so that a night adds and subtracts only the batches
         that came and went, and it can always be made again from the batches.
version  A published model. Versions are numbered from 1, and one of them is *current*.
gate     The checks that new batches and a new model must pass before the model is published. A model that
         it stops is kept as the *candidate*.
gap      A date for which a nightly job has no batch, with the reason.

The code:

interface.py  `Lake`, with a method for each command. Python users and the command line both call it.
limits.py     The limits that a user may set on the gate and on vacuuming.
nights/       The nightly job. Start with nights/nightly.py, which says what a night commits, and when.
ingest/       Counting an input as a batch.
counts/       How counts are packed, added to the totals, and faded by age.
refresh/      Fitting the next model, the gate, and comparing two versions.
upkeep/       Expiring, erasing, rolling back, checking, compacting and vacuuming.
store/        The ledger, the two Delta tables, the writer's lock, and publishing.

A lake's folder:

ledger/    Numbered JSON files. The last one is the lake's whole state.
counts/    A Delta table with a partition for each write.
totals/    The totals, in Parquet files.
models/    A folder for each version, and one for the candidate.
vectors/   A Delta table with the current version's vectors, for SQL users.
phrases/   The phrases that the first batch fixed, if the lake has any.
"""

from pmivec_spark.errors import BusyError, GateError
from pmivec_spark.lake.interface import Lake

__all__ = ["BusyError", "GateError", "Lake"]
