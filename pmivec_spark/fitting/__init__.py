"""From pair counts to vectors whose inner products are PMI, by passes of least squares.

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
    `pass_task.py` is what one task does. `kernels/` has the solver's inner loop, in numpy and compiled,
    and `kernel_choice.py` chooses between them. `int16_factor.py` holds vectors in 16 bits.
From pass to pass
    `passes_stage.py` is the one loop of passes. The driver keeps its state in `als_state.py`, with the linear
    algebra of `factors.py` and `shifts.py`, and follows `schedule.py`. The rare words' vectors go from task
    to task by `routing.py` and `routing_stage.py`. `checkpoints.py` and `checkpoints_stage.py` save the
    progress.
Before and after the passes
    A fit begins at `starting_vectors.py`, or at another model's vectors by `warm_start.py`.
    `spelling/` lets the forms of a word inform each other, and `finishing.py` gives a block's final vectors.
    `fold_in_stage.py` adds new words to a finished model.
"""
