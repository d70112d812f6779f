"""The sweep of `sweeps.py`, compiled by LLVM for this processor and this dimension.

It reads each partner's vector in place, where numpy must first copy it, and prefetches the next
ones. Compiling takes about a tenth of a second, so nothing is cached on disk or shipped.
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from llvmlite import binding, ir

from .arrays import Rounded
from .blocks import Block

LANES = 8
RUN = 32  # entries whose vectors are used twice while still in the first-level cache
AHEAD = 12  # entries between a prefetch and its use
TILE = 13  # vector registers that hold sums at once; AVX2 has 16
F32, F64, I16, I32, I64 = ir.FloatType(), ir.DoubleType(), *map(ir.IntType, (16, 32, 64))
VECTOR = ir.VectorType(F32, LANES)
FUSE = ["contract"]


class _Writer(ir.IRBuilder):
    """An instruction builder that knows loops and rows of `dim` numbers."""

    def __init__(self, function: ir.Function, dim: int) -> None:
        super().__init__(function.append_basic_block())
        self.dim, self.parts = dim, range(0, dim, LANES)
        signature = ir.FunctionType(ir.VoidType(), [I16.as_pointer(), I32, I32, I32])
        self.prefetch_line = ir.Function(function.module, signature, "llvm.prefetch.p0")

    @contextmanager
    def loop(self, start: ir.Value, stop: ir.Value, step: int = 1) -> Iterator[ir.Value]:
        before, (test, body, after) = self.block, (self.append_basic_block() for _ in range(3))
        self.branch(test)
        self.position_at_end(test)
        index = self.phi(I64)
        index.add_incoming(start, before)
        self.cbranch(self.icmp_signed("<", index, stop), body, after)
        self.position_at_end(body)
        yield index
        index.add_incoming(self.add(index, I64(step)), self.block)
        self.branch(test)
        self.position_at_end(after)

    def at(self, array: ir.Value, index: ir.Value) -> ir.Value:
        return self.load(self.gep(array, [index]))

    def least(self, x: ir.Value, y: ir.Value) -> ir.Value:
        return self.select(self.icmp_signed("<", x, y), x, y)

    def row(self, matrix: ir.Value, index: ir.Value) -> ir.Value:
        return self.gep(matrix, [self.mul(index, I64(self.dim))])

    def lanes(self, vector: ir.Value, chosen: list[int]) -> ir.Value:
        """Lanes past the vector's end are zero."""
        return self.shuffle_vector(vector, vector.type(None), ir.VectorType(I32, len(chosen))(chosen))

    def _address(self, row: ir.Value, part: int) -> tuple[ir.Value, int]:
        width = min(LANES, self.dim - part)
        kind = ir.VectorType(row.type.pointee, width)
        return self.bitcast(self.gep(row, [I64(part)]), kind.as_pointer()), width

    def read(self, row: ir.Value, part: int) -> ir.Value:
        address, width = self._address(row, part)
        values = self.lanes(self.load(address, align=2), [min(lane, width) for lane in range(LANES)])
        return values if values.type == VECTOR else self.sitofp(values, VECTOR)

    def write(self, vector: ir.Value, row: ir.Value, part: int) -> None:
        address, width = self._address(row, part)
        self.store(self.lanes(vector, list(range(width))), address, align=4)

    def prefetch(self, row: ir.Value) -> None:
        for line in range(0, self.dim, 32):
            self.call(self.prefetch_line, [self.gep(row, [I64(line)]), I32(0), I32(3), I32(1)])

    def dot(self, x: ir.Value, y: ir.Value) -> ir.Value:
        sums: list[ir.Value] = []
        for part in self.parts:  # two running sums hide the latency of an addition
            product = self.fmul(self.read(x, part), self.read(y, part), flags=FUSE)
            sums.append(self.fadd(sums.pop(0), product, flags=FUSE) if len(sums) == 2 else product)
        total = self.fadd(*sums) if len(sums) == 2 else sums[0]
        for half in (4, 2, 1):
            total = self.fadd(*(self.lanes(total, list(range(low, low + half))) for low in (0, half)))
        return self.extract_element(total, I32(0))

    def accumulate(self, total: ir.Value, term: ir.Value) -> None:
        self.store(self.fadd(self.load(total), term, flags=FUSE), total)


def _module(dim: int) -> ir.Module:
    arrays = [kind.as_pointer() for kind in (I64, I32, I16, *[F32] * 6, F64)]
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), [I64, I64, F32, *arrays]), "sweep")
    for array in function.args[3:]:
        array.add_attribute("noalias")
    rows, last, unit, offsets, columns, fixed, weights, pulls, start, residual, metric, curvature, loss = (
        function.args
    )
    w = _Writer(function, dim)
    sums = [w.alloca(VECTOR) for _ in range(TILE)]
    errors, direction = w.alloca(F32, RUN), w.alloca(F32, dim)
    row_curvature, row_loss = w.alloca(F32), w.alloca(F64)

    def partner(entry: ir.Value) -> ir.Value:
        return w.row(fixed, w.zext(w.at(columns, entry), I64))

    def product(vector: ir.Value, entry: ir.Value) -> ir.Value:
        w.prefetch(partner(w.least(w.add(entry, I64(AHEAD)), last)))
        return w.fmul(unit, w.dot(vector, partner(entry)))

    with w.loop(I64(0), rows) as i:
        first, end, own_residual = w.at(offsets, i), w.at(offsets, w.add(i, I64(1))), w.row(residual, i)
        w.store(F32(0), row_curvature)
        w.store(F64(0), row_loss)
        with w.loop(first, end, RUN) as run:
            run_end = w.least(w.add(run, I64(RUN)), end)
            with w.loop(run, run_end) as entry:
                predicted, pull = product(w.row(start, i), entry), w.at(pulls, entry)
                error = w.fsub(pull, w.fmul(w.at(weights, entry), predicted))
                w.store(w.fmul(unit, error), w.gep(errors, [w.sub(entry, run)]))
                w.accumulate(row_loss, w.fpext(w.fmul(predicted, w.fadd(error, pull)), F64))
            for tile_start in range(0, len(w.parts), TILE):
                tile = list(zip(sums, w.parts[tile_start:], strict=False))
                for total, part in tile:
                    w.store(w.read(own_residual, part), total)
                with w.loop(run, run_end) as entry:
                    error = w.insert_element(VECTOR(None), w.at(errors, w.sub(entry, run)), I32(0))
                    error, vector = w.lanes(error, [0] * LANES), partner(entry)
                    for total, part in tile:
                        w.accumulate(total, w.fmul(error, w.read(vector, part), flags=FUSE))
                for total, part in tile:
                    w.write(w.load(total), own_residual, part)
        for part in w.parts:
            w.write(w.fdiv(w.read(own_residual, part), w.read(w.row(metric, i), part)), direction, part)
        with w.loop(first, end) as entry:
            along = product(direction, entry)
            w.accumulate(row_curvature, w.fmul(w.at(weights, entry), w.fmul(along, along)))
        w.store(w.load(row_curvature), w.gep(curvature, [i]))
        w.store(w.fneg(w.load(row_loss)), w.gep(loss, [i]))
    w.ret_void()
    return function.module


@cache
def _compile(dim: int) -> tuple[Callable[..., None], object]:
    """The function, and the engine that owns its machine code."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(
        cpu=binding.get_host_cpu_name(), features=binding.get_host_cpu_features().flatten(), opt=3
    )
    module = binding.parse_assembly(str(_module(dim)))
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(1))
    passes.getModulePassManager().run(module, passes)
    engine = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    signature = ctypes.CFUNCTYPE(
        None, ctypes.c_int64, ctypes.c_int64, ctypes.c_float, *[ctypes.c_void_p] * 10
    )
    return signature(engine.get_function_address("sweep")), engine


def compiled_sweep(
    block: Block, rows: slice, fixed: Rounded, start: np.ndarray, residual: np.ndarray, metric: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    curvature, loss = np.empty(len(start), np.float32), np.empty(len(start))
    floats = (block.weights, block.pulls, start, residual, metric, curvature)
    assert all(array.dtype == np.float32 and array.flags.c_contiguous for array in floats)
    arrays = (block.offsets[rows.start :], block.columns, np.ascontiguousarray(fixed.codes), *floats, loss)
    sweep, _ = _compile(start.shape[1])
    sweep(len(start), len(block.columns) - 1, fixed.unit, *(array.ctypes.data for array in arrays))
    return curvature, loss
