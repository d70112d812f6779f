"""The choice between the two kernels in `kernels/`, by --kernel and by what is installed."""

from importlib.util import find_spec

from pmivec_spark.errors import require
from pmivec_spark.fitting.kernels.contract import Kernel
from pmivec_spark.fitting.kernels.numpy_kernel import numpy_kernel


def choose_kernel(name: str | None) -> Kernel:
    """The kernel of this name. Without a name it is the compiled one, if llvmlite is installed.

    Each task asks for itself, since an executor may have other packages than the driver.
    """
    if name is None:
        name = "compiled" if find_spec("llvmlite") else "numpy"
    if name == "numpy":
        return numpy_kernel
    require("llvmlite", "fast")
    from pmivec_spark.fitting.kernels.compiled_kernel import compiled_kernel

    return compiled_kernel
