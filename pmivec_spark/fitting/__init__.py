"""From pair counts to vectors whose inner products are PMI, by alternating least squares (ALS).

Read these first, in this order. They use the symbols of docs/model.md.

1. `objective.py` says what the loss is.
2. `exact_solver.py` lowers it in the plainest way, with dense matrices. It defines the right answer.
3. `solver.py` is the fast solver, and says how one pass lowers the loss.
4. `fit_stage.py` has the steps of a whole fit, and says what crosses the network.

The other files serve those four.

The rows of the loss
    `blocks.py` holds some words' seen pairs in sparse form, and `blocks_stage.py` builds the blocks on
    Spark. They use `block_sizes.py`, `block_layout.py`, `entry_format.py` and `probes.py`.
    `block_counts.py` reads counts back out of a block.
Within a pass
    `kernels/` has the solver's inner loop, in numpy and compiled. `int16_factor.py` holds vectors in 16 bits.
From pass to pass
    `passes_stage.py` runs the passes on Spark. The driver keeps the two factors in `als_state.py`, with the
    linear algebra of `factors.py`, follows `schedule.py`, and saves its progress by `checkpoints.py`.
    `warm_start.py` lets a fit start from another model's vectors.
After the passes
    The passes fit only the most frequent words, the core. `tail_stage.py` and `rounds.py` solve the rest.
    `spelling/` lets the forms of a word inform each other.
    `fold_in_stage.py` and `folding.py` add new words to a finished model.
"""
