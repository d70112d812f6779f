"""The building blocks of `compiled_kernel.py`: loops, and SIMD arithmetic on rows, in LLVM's language (IR).

Nothing here computes a number. Each method writes the instructions that will, so a Python loop is unrolled
into the machine code, while `with builder.loop(...)` writes a loop that runs in it.

A row is a pointer to `dim` numbers. It is handled in chunks of `LANES` numbers, which LLVM maps to whatever
registers the processor has. With 100 dimensions the chunks start at 0, 16, ..., 96, and the last is read as
4 numbers and 12 zeros.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import NamedTuple

from llvmlite import ir

from pmivec_spark.fitting.int16_factor import CODE_LENGTH, MIN_LENGTH

F32 = ir.FloatType()
F64 = ir.DoubleType()
I16 = ir.IntType(16)
I32 = ir.IntType(32)
I64 = ir.IntType(64)

LANES = 16
# Codes are half as wide as floats, so a register holds twice as many.
CODE_LANES = 2 * LANES
FLOAT_CHUNK = ir.VectorType(F32, LANES)
# This many chunks of a sum are held in registers at once. AVX2 has room for 8.
_CHUNKS_IN_REGISTERS = 7
# This flag lets LLVM fuse a product and a sum into one instruction.
_MAY_FUSE = ["contract"]
# Rows lie end to end, so a chunk is aligned no better than one of its codes.
_ALIGNMENT = 2


class RoundedRow(NamedTuple):
    """A row as `Int16Factor` would hold it: its codes, in chunks of `CODE_LANES`, and their unit."""

    codes: list[ir.Value]
    unit: ir.Value


class RowBuilder(ir.IRBuilder):
    """LLVM's instruction builder, extended with loops and with rows of `dim` numbers."""

    def __init__(self, function: ir.Function, dim: int) -> None:
        super().__init__(function.append_basic_block())
        self.dim = dim
        self.chunk_starts = range(0, dim, LANES)
        self._code_chunk_starts = range(0, dim, CODE_LANES)
        self._prefetch = self._intrinsic("llvm.prefetch.p0", ir.VoidType(), [I16.as_pointer(), I32, I32, I32])
        self._sqrt = self._intrinsic("llvm.sqrt.f32", F32, [F32])
        self._rint = self._intrinsic(f"llvm.rint.v{LANES}f32", FLOAT_CHUNK, [FLOAT_CHUNK])
        # LLVM turns these variables into registers only if they are declared at the function's start.
        self._chunk_sums = [self.alloca(FLOAT_CHUNK) for _ in range(_CHUNKS_IN_REGISTERS)]

    def _intrinsic(self, name: str, result: ir.Type, arguments: list[ir.Type]) -> ir.Function:
        return ir.Function(self.module, ir.FunctionType(result, arguments), name)

    # Loops and single numbers

    @contextmanager
    def loop(self, start: ir.Value, stop: ir.Value, step: int = 1) -> Iterator[ir.Value]:
        """for index in range(start, stop, step)"""
        before = self.block
        test = self.append_basic_block()
        body = self.append_basic_block()
        after = self.append_basic_block()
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

    def get(self, array: ir.Value, index: ir.Value) -> ir.Value:
        """array[index]"""
        return self.load(self.gep(array, [index]))

    def put(self, array: ir.Value, index: ir.Value, value: ir.Value) -> None:
        """array[index] = value"""
        self.store(value, self.gep(array, [index]))

    def minimum(self, x: ir.Value, y: ir.Value) -> ir.Value:
        """min(x, y), for integers"""
        return self.select(self.icmp_signed("<", x, y), x, y)

    def positive_part(self, x: ir.Value) -> ir.Value:
        """max(x, 0), for floats"""
        return self.select(self.fcmp_ordered(">", x, F32(0)), x, F32(0))

    def accumulate(self, variable: ir.Value, term: ir.Value) -> None:
        """variable += term"""
        self.store(self.fadd(self.load(variable), term, flags=_MAY_FUSE), variable)

    def prefetch(self, array: ir.Value, places: Iterable[int]) -> None:
        """Start to fetch these places into the second-level cache, which allows more fetches at once."""
        for_reading = I32(0)
        second_level = I32(2)
        as_data = I32(1)
        for place in places:
            address = self.bitcast(self.gep(array, [I64(place)]), I16.as_pointer())
            self.call(self._prefetch, [address, for_reading, second_level, as_data])

    # Chunks

    def _pick_lanes(self, chunk: ir.Value, lanes: Iterable[int]) -> ir.Value:
        """chunk[lanes], where a lane past the chunk's end is zero"""
        zeros = chunk.type(None)
        places = [min(lane, chunk.type.count) for lane in lanes]
        return self.shuffle_vector(chunk, zeros, ir.VectorType(I32, len(places))(places))

    def _broadcast(self, number: ir.Value) -> ir.Value:
        """A chunk with the number in every lane."""
        in_first_lane = self.insert_element(FLOAT_CHUNK(None), number, I32(0))
        return self._pick_lanes(in_first_lane, [0] * LANES)

    def _chunk_address(self, row: ir.Value, start: int, lanes: int) -> ir.Value:
        """A pointer to a chunk that stops at the row's end."""
        chunk_type = ir.VectorType(row.type.pointee, min(lanes, self.dim - start))
        return self.bitcast(self.gep(row, [I64(start)]), chunk_type.as_pointer())

    def _read_chunk(self, row: ir.Value, start: int, lanes: int = LANES) -> ir.Value:
        chunk = self.load(self._chunk_address(row, start, lanes), align=_ALIGNMENT)
        return self._pick_lanes(chunk, range(lanes))

    def _read_floats(self, row: ir.Value, start: int) -> ir.Value:
        """A chunk of a row of floats or of codes, as floats."""
        chunk = self._read_chunk(row, start)
        return chunk if chunk.type == FLOAT_CHUNK else self.sitofp(chunk, FLOAT_CHUNK)

    def _write_chunk(self, row: ir.Value, start: int, chunk: ir.Value) -> None:
        address = self._chunk_address(row, start, LANES)
        lanes_in_row = range(address.type.pointee.count)
        self.store(self._pick_lanes(chunk, lanes_in_row), address, align=_ALIGNMENT)

    def _sum_of_lanes(
        self, chunks: list[ir.Value], add: Callable[[ir.Value, ir.Value], ir.Value]
    ) -> ir.Value:
        """Add the chunks, and then the two halves of the result, until one number is left."""
        total = reduce(add, chunks)
        while total.type.count > 1:
            half = total.type.count // 2
            low = self._pick_lanes(total, range(half))
            high = self._pick_lanes(total, range(half, 2 * half))
            total = add(low, high)
        return self.extract_element(total, I32(0))

    # Rows

    def row(self, matrix: ir.Value, index: ir.Value) -> ir.Value:
        """matrix[index]"""
        return self.gep(matrix, [self.mul(index, I64(self.dim))])

    def clear_row(self, row: ir.Value) -> None:
        """row[:] = 0"""
        for start in self.chunk_starts:
            self._write_chunk(row, start, FLOAT_CHUNK(None))

    def copy_row(self, out: ir.Value, row: ir.Value) -> None:
        """out[:] = row"""
        for start in self.chunk_starts:
            self._write_chunk(out, start, self._read_chunk(row, start))

    def divide_rows(self, out: ir.Value, numerator: ir.Value, denominator: ir.Value) -> None:
        """out[:] = numerator / denominator"""
        for start in self.chunk_starts:
            quotient = self.fdiv(self._read_chunk(numerator, start), self._read_chunk(denominator, start))
            self._write_chunk(out, start, quotient)

    def add_weighted_rows(
        self, out: ir.Value, count: ir.Value, coefficients: ir.Value, row_at: Callable[[ir.Value], ir.Value]
    ) -> None:
        """out += Σ coefficients[k] * row_at(k), for k below count"""
        for first in range(0, len(self.chunk_starts), _CHUNKS_IN_REGISTERS):
            sums_by_start = dict(zip(self.chunk_starts[first:], self._chunk_sums, strict=False))
            for start, total in sums_by_start.items():
                self.store(self._read_chunk(out, start), total)
            with self.loop(I64(0), count) as k:
                coefficient = self._broadcast(self.get(coefficients, k))
                row = row_at(k)
                for start, total in sums_by_start.items():
                    term = self.fmul(coefficient, self._read_floats(row, start), flags=_MAY_FUSE)
                    self.accumulate(total, term)
            for start, total in sums_by_start.items():
                self._write_chunk(out, start, self.load(total))

    def add_matrix_product(self, out: ir.Value, row: ir.Value, matrix: ir.Value) -> None:
        """out += row @ matrix"""
        self.add_weighted_rows(out, I64(self.dim), row, lambda k: self.row(matrix, k))

    def round_row(self, row: ir.Value, scratch: ir.Value) -> RoundedRow:
        """Round a row of floats as `Int16Factor.of` does. `scratch` is room for a row of codes."""
        chunks = [self._read_chunk(row, start) for start in self.chunk_starts]
        squares = [self.fmul(chunk, chunk) for chunk in chunks]
        length = self.call(self._sqrt, [self._sum_of_lanes(squares, self.fadd)])
        is_too_short = self.fcmp_ordered("<", length, F32(MIN_LENGTH))
        length = self.select(is_too_short, F32(MIN_LENGTH), length)

        scale = self._broadcast(self.fdiv(F32(CODE_LENGTH), length))
        for start, chunk in zip(self.chunk_starts, chunks, strict=True):
            rounded = self.call(self._rint, [self.fmul(chunk, scale)])
            self._write_chunk(scratch, start, self.fptosi(rounded, ir.VectorType(I16, LANES)))
        codes = [self._read_chunk(scratch, start, CODE_LANES) for start in self._code_chunk_starts]
        return RoundedRow(codes, unit=self.fdiv(length, F32(CODE_LENGTH)))

    def dot_codes(self, codes: list[ir.Value], row: ir.Value) -> ir.Value:
        """The inner product of a rounded row's codes with a row of codes in memory, as a float.

        It is written as sums of neighbouring products, because processors have one instruction for that.
        """
        widened = ir.VectorType(I32, CODE_LANES)
        pair_sums = []
        for start, chunk in zip(self._code_chunk_starts, codes, strict=True):
            other_chunk = self._read_chunk(row, start, CODE_LANES)
            products = self.mul(self.sext(chunk, widened), self.sext(other_chunk, widened))
            even = self._pick_lanes(products, range(0, CODE_LANES, 2))
            odd = self._pick_lanes(products, range(1, CODE_LANES, 2))
            pair_sums.append(self.add(even, odd))
        return self.sitofp(self._sum_of_lanes(pair_sums, self.add), F32)
