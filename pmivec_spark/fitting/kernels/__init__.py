"""The solver's inner loop over the seen pairs, which is where a fit spends its time.

`contract.py` says what a kernel computes. `numpy_kernel.py` does it with numpy alone, and
`compiled_kernel.py` does it several times as fast, in machine code that it writes through `vector_ir.py`.
"""
