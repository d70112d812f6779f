"""The choice between the two kernels in `kernels/`, by --kernel and by what this Python can compile.

Each task chooses for itself, since an executor may have another llvmlite than the driver, or none.
"""

import socket
from functools import cache

import numpy as np

from pmivec_spark.errors import QUOTED_CHARACTERS, InputError, escape_controls, require
from pmivec_spark.fitting.blocks import Block
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.kernels.contract import Kernel, KernelRows, SeenSums
from pmivec_spark.fitting.kernels.numpy_kernel import numpy_kernel


def choose_kernel(name: str | None) -> Kernel:
    """The kernel of this name. Without a name it is the compiled one wherever that compiles."""
    if name == "numpy":
        return numpy_kernel
    if name is None:
        return _fastest_kernel
    check_compiler()
    from pmivec_spark.fitting.kernels.compiled_kernel import compiled_kernel

    return compiled_kernel


def check_compiler() -> None:
    """Raise an InputError if this Python cannot compile the kernel."""
    version = require("llvmlite", "fast").__version__
    fault = _fault_in_compiling(dim=1)
    if fault is not None:
        raise InputError(
            f"--kernel compiled does not work with llvmlite {version} on {socket.gethostname()} ({fault}). "
            "Install another version of llvmlite there, or leave --kernel out."
        )


def _fastest_kernel(block: Block, rows: KernelRows, table: Int16Factor, basis: np.ndarray) -> SeenSums:
    """The choice waits for the dimensions, so that the trial compiles the very code that will run."""
    if _fault_in_compiling(dim=len(basis)) is not None:
        return numpy_kernel(block, rows, table, basis)
    from pmivec_spark.fitting.kernels.compiled_kernel import compiled_kernel

    return compiled_kernel(block, rows, table, basis)


@cache
def _fault_in_compiling(dim: int) -> str | None:
    """What goes wrong in compiling the kernel, or None if nothing does."""
    try:
        from pmivec_spark.fitting.kernels.compiled_kernel import compile_for

        compile_for(dim)
    # The class depends on whether llvmlite is absent, cannot load LLVM, or has another interface.
    except Exception as error:
        return escape_controls(f"{type(error).__name__}: {error}"[:QUOTED_CHARACTERS])
    return None
