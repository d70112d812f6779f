"""The sweep of `sweeps.py`, compiled by LLVM for this processor and this dimension.

It reads each partner's vector in place, where numpy must first copy it, and prefetches the next
ones. Inner products are taken between 16-bit codes, which needs a third of the instructions.
Compiling takes about a tenth of a second, so nothing is cached on disk or shipped.
"""

import ctypes
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial, reduce

import numpy as np
from llvmlite import binding, ir

from pmivec_spark.fitting.blocks import Block
from pmivec_spark.fitting.int16_factor import LENGTH, SHORTEST, Int16Factor

LANES = 16
RUN = 32  # entries whose vectors are used twice while still in the first-level cache
AHEAD = 20  # entries between a prefetch and its use
TILE = 7  # sums of LANES numbers held at once; AVX2 has registers for 8
F32, F64, I16, I32, I64 = ir.FloatType(), ir.DoubleType(), *map(ir.IntType, (16, 32, 64))
VECTOR, WIDE = ir.VectorType(F32, LANES), ir.VectorType(I32, 2 * LANES)
FUSE = ["contract"]


class _Writer(ir.IRBuilder):
    """An instruction builder that knows loops and rows of `dim` numbers."""

    def __init__(self, function: ir.Function, dim: int) -> None:
        super().__init__(function.append_basic_block())
        self.dim, self.parts = dim, range(0, dim, LANES)
        signature = ir.FunctionType(ir.VoidType(), [I16.as_pointer(), I32, I32, I32])
        self.prefetch_line = ir.Function(function.module, signature, "llvm.prefetch.p0")
        self.root = ir.Function(function.module, ir.FunctionType(F32, [F32]), "llvm.sqrt.f32")
        self.nearest = ir.Function(
            function.module, ir.FunctionType(VECTOR, [VECTOR]), f"llvm.rint.v{LANES}f32"
        )
        self.sums = [self.alloca(VECTOR) for _ in range(TILE)]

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

    def lanes(self, vector: ir.Value, chosen: Iterable[int]) -> ir.Value:
        """Lanes past the vector's end are zero."""
        places = [min(lane, vector.type.count) for lane in chosen]
        return self.shuffle_vector(vector, vector.type(None), ir.VectorType(I32, len(places))(places))

    def spread(self, number: ir.Value) -> ir.Value:
        return self.lanes(self.insert_element(VECTOR(None), number, I32(0)), [0] * LANES)

    def _address(self, row: ir.Value, part: int, lanes: int) -> ir.Value:
        kind = ir.VectorType(row.type.pointee, min(lanes, self.dim - part))
        return self.bitcast(self.gep(row, [I64(part)]), kind.as_pointer())

    def read(self, row: ir.Value, part: int, lanes: int = LANES) -> ir.Value:
        return self.lanes(self.load(self._address(row, part, lanes), align=2), range(lanes))

    def write(self, vector: ir.Value, row: ir.Value, part: int) -> None:
        address = self._address(row, part, LANES)
        self.store(self.lanes(vector, range(address.type.pointee.count)), address, align=2)

    def prefetch(self, array: ir.Value, places: Iterable[int]) -> None:
        """Into the second-level cache, which can have more fetches under way than the first."""
        for place in places:
            address = self.bitcast(self.gep(array, [I64(place)]), I16.as_pointer())
            self.call(self.prefetch_line, [address, I32(0), I32(2), I32(1)])

    def total(self, vectors: list[ir.Value], add: Callable[..., ir.Value]) -> ir.Value:
        total = reduce(add, vectors)
        while (half := total.type.count // 2) > 0:
            total = add(*(self.lanes(total, range(low, low + half)) for low in (0, half)))
        return self.extract_element(total, I32(0))

    def dot(self, codes: list[ir.Value], row: ir.Value) -> ir.Value:
        """Written as sums of neighbouring products, which processors have one instruction for."""
        sums = []
        for own, part in zip(codes, self.parts[::2], strict=True):
            products = self.mul(*(self.sext(each, WIDE) for each in (own, self.read(row, part, 2 * LANES))))
            sums.append(self.add(*(self.lanes(products, range(odd, 2 * LANES, 2)) for odd in (0, 1))))
        return self.sitofp(self.total(sums, self.add), F32)

    def rounded(self, row: ir.Value, room: ir.Value) -> tuple[list[ir.Value], ir.Value]:
        """The row's codes and its unit, as `Rounded.of` gives them."""
        values = [self.read(row, part) for part in self.parts]
        length = self.call(self.root, [self.total([self.fmul(x, x) for x in values], self.fadd)])
        length = self.select(self.fcmp_ordered("<", length, F32(SHORTEST)), F32(SHORTEST), length)
        scale = self.spread(self.fdiv(F32(LENGTH), length))
        for value, part in zip(values, self.parts, strict=True):
            nearest = self.call(self.nearest, [self.fmul(value, scale)])
            self.write(self.fptosi(nearest, ir.VectorType(I16, LANES)), room, part)
        return [self.read(room, part, 2 * LANES) for part in self.parts[::2]], self.fdiv(length, F32(LENGTH))

    def accumulate(self, total: ir.Value, term: ir.Value) -> None:
        self.store(self.fadd(self.load(total), term, flags=FUSE), total)

    def clear(self, row: ir.Value) -> None:
        for part in self.parts:
            self.write(VECTOR(None), row, part)

    def add_rows(self, to: ir.Value, count: ir.Value, shares: ir.Value, row: Callable[..., ir.Value]) -> None:
        """to += Σ shares[k] row(k)"""
        for first in range(0, len(self.parts), TILE):
            tile = list(zip(self.sums, self.parts[first:], strict=False))
            for total, part in tile:
                self.store(self.read(to, part), total)
            with self.loop(I64(0), count) as k:
                share, own = self.spread(self.at(shares, k)), row(k)
                for total, part in tile:
                    values = self.read(own, part)
                    values = values if values.type == VECTOR else self.sitofp(values, VECTOR)
                    self.accumulate(total, self.fmul(share, values, flags=FUSE))
            for total, part in tile:
                self.write(self.load(total), to, part)


def _module(dim: int) -> ir.Module:
    arrays = [kind.as_pointer() for kind in (I64, I32, F32, F32, I64, I32, F32, I16, *[F32] * 7, F64)]
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), [I64, I64, I64, *arrays]), "sweep")
    for array in function.args[3:]:
        array.add_attribute("noalias")
    rows, last, last_probe, offsets, columns, weights, weighted_targets = function.args[:7]
    probe_offsets, probe_columns, probe_weights, fixed, units, basis, transposed = function.args[7:14]
    start, residual, metric, curvature, loss = function.args[14:]
    w = _Writer(function, dim)
    errors, stored, direction, room = (
        w.alloca(F32, RUN),
        w.alloca(F32, dim),
        w.alloca(F32, dim),
        w.alloca(I16, dim),
    )
    row_curvature, row_loss = w.alloca(F32), w.alloca(F64)

    def column(entry: ir.Value, of: ir.Value = columns) -> ir.Value:
        return w.zext(w.at(of, entry), I64)

    def product(
        own: tuple[list[ir.Value], ir.Value], entry: ir.Value, of: ir.Value, end: ir.Value
    ) -> ir.Value:
        later = column(w.least(w.add(entry, I64(AHEAD)), end), of)
        w.prefetch(w.row(fixed, later), {*range(0, dim, 32), dim - 1})
        w.prefetch(w.gep(units, [later]), [0])
        (codes, unit), partner = own, column(entry, of)
        return w.fmul(w.fmul(unit, w.at(units, partner)), w.dot(codes, w.row(fixed, partner)))

    with w.loop(I64(0), rows) as i:
        first, end, own_residual = w.at(offsets, i), w.at(offsets, w.add(i, I64(1))), w.row(residual, i)
        w.store(F32(0), row_curvature)
        w.store(F64(0), row_loss)
        w.clear(stored)
        own = w.rounded(w.row(start, i), room)
        with w.loop(first, end, RUN) as run:
            count = w.least(w.sub(end, run), I64(RUN))
            with w.loop(I64(0), count) as k:
                entry = w.add(run, k)
                predicted, pull = product(own, entry, columns, last), w.at(weighted_targets, entry)
                error = w.fsub(pull, w.fmul(w.at(weights, entry), predicted))
                w.store(w.fmul(w.at(units, column(entry)), error), w.gep(errors, [k]))
                w.accumulate(row_loss, w.fpext(w.fmul(predicted, w.fadd(error, pull)), F64))
            w.add_rows(stored, count, errors, lambda k: w.row(fixed, column(w.add(run, k))))
        w.add_rows(own_residual, I64(dim), stored, partial(w.row, basis))
        for part in w.parts:
            w.write(w.fdiv(w.read(own_residual, part), w.read(w.row(metric, i), part)), direction, part)
        w.clear(stored)
        w.add_rows(stored, I64(dim), direction, partial(w.row, transposed))
        own = w.rounded(stored, room)
        with w.loop(w.at(probe_offsets, i), w.at(probe_offsets, w.add(i, I64(1)))) as entry:
            along = product(own, entry, probe_columns, last_probe)
            w.accumulate(row_curvature, w.fmul(w.at(probe_weights, entry), w.fmul(along, along)))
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
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3, *[ctypes.c_void_p] * 16)
    return signature(engine.get_function_address("sweep")), engine


def compiled_sweep(
    block: Block, rows: slice, fixed: Int16Factor, basis: np.ndarray,
    start: np.ndarray, residual: np.ndarray, metric: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    curvature, loss, transposed = np.empty(len(start), np.float32), np.empty(len(start)), basis.T.copy()
    probes, (sweep, _) = block.probes, _compile(len(basis))
    arrays = (
        block.offsets[rows.start :], block.columns, block.weights, block.weighted_targets,
        probes.offsets[rows.start :], probes.columns, probes.weights,
        *fixed, basis, transposed, start @ transposed, residual, metric, curvature, loss,
    )  # fmt: skip
    assert [array.itemsize for array in arrays if array.flags.c_contiguous] == [
        8,
        4,
        4,
        4,
        8,
        4,
        4,
        2,
        *[4] * 7,
        8,
    ]
    sweep(len(start), len(block.columns) - 1, len(probes.columns) - 1, *(each.ctypes.data for each in arrays))
    return curvature, loss
