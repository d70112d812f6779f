"""The kernel of `contract.py`, compiled by LLVM for this processor and this number of dimensions.

It is faster than numpy for three reasons. It reads each partner's vector in place, where numpy must first
copy it. It prefetches the partners that come next. And it takes inner products between 16-bit codes, which
needs a third of the instructions.

It is written as LLVM's instructions, and not in numba, for a measured margin. On one core of an AMD EPYC,
with 4.3 million entries of English in 100 dimensions, the CPU time for the squared error alone was:

                                                for each entry    to start, in each new worker
    this kernel                                 18 ns             0.15 s to import and compile
    numba 0.68                                  57 ns             0.6 s from its cache, 1.3 s without
    numba, with a prefetch written in LLVM      28 ns
    numpy                                       89 ns

Since compiling is that quick, nothing is cached on disk or shipped to the executors.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from llvmlite import binding, ir

from pmivec_spark.fitting.blocks import Block
from pmivec_spark.fitting.int16_factor import Int16Factor
from pmivec_spark.fitting.kernels.contract import KernelRows, SeenSums
from pmivec_spark.fitting.kernels.vector_ir import F32, F64, I16, I32, I64, RoundedRow, RowBuilder

# Entries go in batches of this many, whose partners are used twice while still in the first-level cache.
_BATCH_ENTRIES = 32
# A partner is prefetched this many entries before it is used.
_PREFETCH_DISTANCE = 20
_CODES_IN_A_CACHE_LINE = 32

# The compiled function takes these integers, these floats, and then a pointer to each of these arrays.
_INTEGERS = ("row_count", "last_entry", "last_probe")
_FLOATS = ("unseen_pmi", "excess_penalty")
_ARRAYS = {
    "offsets": "int64",
    "columns": "int32",
    "targets": "float32",
    "weights": "float32",
    "added_weights": "float32",
    "probe_offsets": "int64",
    "probe_columns": "int32",
    "probe_weights": "float32",
    "table_codes": "int16",
    "table_units": "float32",
    "basis": "float32",
    "basis_transposed": "float32",
    "stored_start": "float32",
    "residual": "float32",
    "preconditioner": "float32",
    "curvature": "float32",
    "loss": "float64",
    "stored_direction": "float32",
}
_IR_TYPES = {"int16": I16, "int32": I32, "int64": I64, "float32": F32, "float64": F64}
_FUNCTION_NAME = "kernel"


def compiled_kernel(block: Block, rows: KernelRows, table: Int16Factor, basis: np.ndarray) -> SeenSums:
    row_count = len(rows.stored_start)
    probes = block.probes
    basis_transposed = basis.T.copy()
    sums = SeenSums(
        curvature=np.empty(row_count, np.float32),
        loss=np.empty(row_count),
        stored_direction=np.empty_like(rows.stored_start),
    )
    arrays = {
        "offsets": block.offsets[rows.span.start :],
        "columns": block.columns,
        "targets": block.targets,
        "weights": block.weights,
        "added_weights": block.added_weights,
        "probe_offsets": probes.offsets[rows.span.start :],
        "probe_columns": probes.columns,
        "probe_weights": probes.weights,
        "table_codes": table.codes,
        "table_units": table.units,
        "basis": basis,
        "basis_transposed": basis_transposed,
        "stored_start": rows.stored_start,
        "residual": rows.residual,
        "preconditioner": rows.preconditioner,
        "curvature": sums.curvature,
        "loss": sums.loss,
        "stored_direction": sums.stored_direction,
    }
    addresses = [_address_of(arrays[name], dtype) for name, dtype in _ARRAYS.items()]
    integers = (row_count, len(block.columns) - 1, len(probes.columns) - 1)
    compile_for(len(basis)).function(*integers, rows.unseen_pmi, rows.excess_penalty, *addresses)
    return sums


def _address_of(array: np.ndarray, dtype: str) -> int:
    # The machine code sees only the address, and would misread any other layout in silence.
    assert array.dtype == dtype and array.flags.c_contiguous
    return array.ctypes.data


class _Compiled(NamedTuple):
    function: Callable[..., None]
    # The engine owns the function's machine code, and so must live as long.
    engine: binding.ExecutionEngine


@cache
def compile_for(dim: int) -> _Compiled:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(
        cpu=binding.get_host_cpu_name(), features=binding.get_host_cpu_features().flatten(), opt=3
    )
    module = binding.parse_assembly(str(_KernelWriter(dim).write()))
    _optimise(module, machine)

    engine = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    integers = [ctypes.c_int64] * len(_INTEGERS)
    floats = [ctypes.c_float] * len(_FLOATS)
    pointers = [ctypes.c_void_p] * len(_ARRAYS)
    signature = ctypes.CFUNCTYPE(None, *integers, *floats, *pointers)
    return _Compiled(signature(engine.get_function_address(_FUNCTION_NAME)), engine)


def _optimise(module: binding.ModuleRef, machine: binding.TargetMachine) -> None:
    """The instructions are already vectorised and unrolled, so the quickest level, 1, is enough."""
    if hasattr(binding, "create_pass_builder"):
        builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(1))
        builder.getModulePassManager().run(module, builder)
        return
    # Before 0.44, llvmlite has only LLVM's legacy pass manager.
    passes = binding.create_module_pass_manager()
    machine.add_analysis_passes(passes)
    legacy_builder = binding.create_pass_manager_builder()
    legacy_builder.opt_level = 1
    legacy_builder.populate(passes)
    passes.run(module)


def _declare_function() -> ir.Function:
    numbers = [I64] * len(_INTEGERS) + [F32] * len(_FLOATS)
    pointers = [_IR_TYPES[dtype].as_pointer() for dtype in _ARRAYS.values()]
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), numbers + pointers), _FUNCTION_NAME)
    for pointer in function.args[len(numbers) :]:
        # Knowing that no two arrays overlap, LLVM can keep values in registers across a store.
        pointer.add_attribute("noalias")
    return function


class _KernelWriter(RowBuilder):
    """Writes the kernel's instructions. A name that starts with "stored" is in the stored rows' basis."""

    def __init__(self, dim: int) -> None:
        function = _declare_function()
        super().__init__(function, dim)
        self.arguments = dict(zip([*_INTEGERS, *_FLOATS, *_ARRAYS], function.args, strict=True))
        # These are the function's local variables.
        self.batch_pulls = self.alloca(F32, _BATCH_ENTRIES)
        self.stored_row = self.alloca(F32, dim)
        self.direction = self.alloca(F32, dim)
        self.scratch_codes = self.alloca(I16, dim)
        self.row_curvature = self.alloca(F32)
        self.row_loss = self.alloca(F64)

    def write(self) -> ir.Module:
        with self.loop(I64(0), self.arguments["row_count"]) as i:
            self._complete_residual(i)
            self._measure_curvature(i)
        self.ret_void()
        return self.module

    def _complete_residual(self, i: ir.Value) -> None:
        """residual[i] += Σ pull × v_j, and loss[i] is the sum of what the entries add."""
        stored_residual = self.stored_row
        self.clear_row(stored_residual)
        self.store(F64(0), self.row_loss)
        start = self.round_row(self._row_of("stored_start", i), self.scratch_codes)

        first, end = self._bounds("offsets", i)
        with self.loop(first, end, _BATCH_ENTRIES) as batch_start:
            batch_size = self.minimum(self.sub(end, batch_start), I64(_BATCH_ENTRIES))
            with self.loop(I64(0), batch_size) as k:
                pull = self._pull_of_entry(start, self.add(batch_start, k))
                self.put(self.batch_pulls, k, pull)

            def partner_codes(k: ir.Value) -> ir.Value:
                return self._row_of("table_codes", self._column("columns", self.add(batch_start, k)))

            self.add_weighted_rows(stored_residual, batch_size, self.batch_pulls, partner_codes)

        self.add_matrix_product(self._row_of("residual", i), stored_residual, self.arguments["basis"])
        self.put(self.arguments["loss"], i, self.load(self.row_loss))

    def _pull_of_entry(self, start: RoundedRow, entry: ir.Value) -> ir.Value:
        """The entry's a (p − t₀) − w (x + γ x₊²), times its partner's unit. Its loss goes to the row's."""
        self._prefetch_partner("columns", entry, "last_entry")
        column = self._column("columns", entry)
        predicted = self._product(start, column)
        weight = self._value_of("weights", entry)
        error = self.fsub(predicted, self._value_of("targets", entry))
        excess = self.positive_part(error)
        penalty = self.fmul(self.arguments["excess_penalty"], self.fmul(excess, excess))
        error_if_unseen = self.fsub(predicted, self.arguments["unseen_pmi"])
        weight_if_unseen = self.fsub(weight, self._value_of("added_weights", entry))
        taken_back = self.fmul(weight_if_unseen, error_if_unseen)

        seen_loss = self.fmul(self.fmul(weight, error), self.fadd(error, self.fmul(F32(2 / 3), penalty)))
        added_loss = self.fsub(seen_loss, self.fmul(taken_back, error_if_unseen))
        self.accumulate(self.row_loss, self.fpext(added_loss, F64))
        pull = self.fsub(taken_back, self.fmul(weight, self.fadd(error, penalty)))
        return self.fmul(self._value_of("table_units", column), pull)

    def _measure_curvature(self, i: ir.Value) -> None:
        """curvature[i] = Σ (w − a) ⟨residual[i] / preconditioner[i], v_j⟩², over the row's probes"""
        self.divide_rows(self.direction, self._row_of("residual", i), self._row_of("preconditioner", i))
        stored_direction = self.stored_row
        self.clear_row(stored_direction)
        self.add_matrix_product(stored_direction, self.direction, self.arguments["basis_transposed"])
        self.copy_row(self._row_of("stored_direction", i), stored_direction)
        direction = self.round_row(stored_direction, self.scratch_codes)

        self.store(F32(0), self.row_curvature)
        first, end = self._bounds("probe_offsets", i)
        with self.loop(first, end) as probe:
            self._prefetch_partner("probe_columns", probe, "last_probe")
            product = self._product(direction, self._column("probe_columns", probe))
            weight = self._value_of("probe_weights", probe)
            self.accumulate(self.row_curvature, self.fmul(weight, self.fmul(product, product)))
        self.put(self.arguments["curvature"], i, self.load(self.row_curvature))

    def _product(self, vector: RoundedRow, column: ir.Value) -> ir.Value:
        """The inner product of a vector with a row of the table."""
        units = self.fmul(vector.unit, self._value_of("table_units", column))
        return self.fmul(units, self.dot_codes(vector.codes, self._row_of("table_codes", column)))

    def _prefetch_partner(self, columns: str, entry: ir.Value, last: str) -> None:
        """Start to fetch the partner of a later entry, which may be in a later row."""
        later_entry = self.minimum(self.add(entry, I64(_PREFETCH_DISTANCE)), self.arguments[last])
        column = self._column(columns, later_entry)
        # A row does not start on a cache line, so its last code may lie on one more.
        places = {*range(0, self.dim, _CODES_IN_A_CACHE_LINE), self.dim - 1}
        self.prefetch(self._row_of("table_codes", column), sorted(places))
        self.prefetch(self.gep(self.arguments["table_units"], [column]), [0])

    def _value_of(self, array: str, index: ir.Value) -> ir.Value:
        return self.get(self.arguments[array], index)

    def _row_of(self, matrix: str, index: ir.Value) -> ir.Value:
        return self.row(self.arguments[matrix], index)

    def _column(self, columns: str, entry: ir.Value) -> ir.Value:
        return self.zext(self._value_of(columns, entry), I64)

    def _bounds(self, offsets: str, i: ir.Value) -> tuple[ir.Value, ir.Value]:
        """offsets[i], offsets[i + 1]"""
        return self._value_of(offsets, i), self._value_of(offsets, self.add(i, I64(1)))
