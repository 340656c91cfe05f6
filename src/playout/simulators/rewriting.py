"""A pass of Numba's compiler that makes a function mean what it does in Python.

After each operation on which the two can differ, it inserts a rule of `arithmetic.py`.
"""

import dis
import math
import operator
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import ir
from numba.core.analysis import compute_use_defs
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.dispatcher import Dispatcher
from numba.core.typed_passes import NopythonTypeInference
from numba.core.untyped_passes import LiteralUnroll
from numba.core.utils import INPLACE_BINOPS_TO_OPERATORS

from playout.simulators import arithmetic
from playout.simulators.arithmetic import ARITHMETIC, COMPARISONS, amending, generic
from playout.simulators.containers import Classes, ContainerRewriter
from playout.simulators.draws import as_in_numba, gives_array
from playout.simulators.editing import Editor, reads
from playout.simulators.measures import MeasureNames, rewrite_measures
from playout.simulators.objects import Holder
from playout.simulators.structs import Constant
from playout.simulators.supported import GUARDS, call_obstacle

_TO_WHOLE = int, round, math.floor, math.ceil, math.trunc
_SYNONYMS = {
    pow: operator.pow,
    np.power: operator.pow,
    operator.abs: abs,
    operator.inv: operator.invert,
} | {
    in_place: getattr(operator, in_place.__name__[1:], None)
    or getattr(operator, f"{in_place.__name__[1:]}_")
    for in_place in INPLACE_BINOPS_TO_OPERATORS.values()
}
_SMALL_TYPES = np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32


def is_numpy(value: Any) -> bool:
    """Say whether a global can give NumPy scalars in plain Python."""
    if isinstance(value, list | tuple | dict):
        return any(map(is_numpy, value.values() if isinstance(value, dict) else value))
    home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    numpys = isinstance(value, np.ndarray | np.generic | np.ufunc) or hasattr(value, "ufunc")
    return numpys or str(home).partition(".")[0] == "numpy"


class Settings(NamedTuple):
    numpy_arguments: Sequence[int] | None
    """The arguments that may hold NumPy scalars. None for a helper, whose callers are unknown."""
    numpy_helpers: bool
    """Whether helpers may take or give NumPy scalars."""
    classes: Classes
    measures: MeasureNames
    shows: bool
    """Whether it is called only to have its floats stored, so that a tuple will do for an array."""


def pipeline(settings: Settings | None) -> type:
    """With no settings it is for a helper that the user has compiled, whose meaning is Numba's."""

    class Pipeline(CompilerBase):
        def define_pipelines(self) -> list[Any]:
            self.state.metadata[__name__] = settings
            passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
            passes.add_pass_after(_AsPython, LiteralUnroll)
            if settings:
                passes.add_pass_after(_NoSetOrder, NopythonTypeInference)
            passes.finalize()
            return [passes]

    return Pipeline


@register_pass(mutates_CFG=False, analysis_only=False)
class _AsPython(FunctionPass):
    _name = "playout_as_python"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        code, settings = state.func_ir, state.metadata[__name__]
        if settings is None:
            _draw_as_in_numba(Editor(code))
            return True
        if settings.shows:
            _spare_the_array(Editor(code))
        if settings.measures.possible:
            rewrite_measures(Editor(code), settings.measures)
        _check_assigned(Editor(code))
        rewriter = _Rewriter(code, settings)
        rewriter.edit(rewriter.checked)
        containers = ContainerRewriter(code, settings.classes)
        containers.edit(containers.rewritten)
        state.typingctx.refresh()  # The rewriter may have made new intrinsics.
        return True


@register_pass(mutates_CFG=False, analysis_only=True)
class _NoSetOrder(FunctionPass):
    _name = "playout_no_set_order"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        for call, kind in filter(operator.itemgetter(1), state.calltypes.items()):
            given, result = (kind.recvr, *kind.args), kind.return_type
            is_popped = isinstance(given[0], types.Set) and result == given[0].dtype
            is_listed = isinstance(result, types.List | types.IteratorType)
            if is_popped or (is_listed and any(isinstance(one, types.Set) for one in given)):
                place = f'File "{call.loc.filename}", line {call.loc.line}'
                raise TypeError(f"it takes a set's items in another order than Python\n{place}")
        return False


def _draw_as_in_numba(editor: Editor) -> None:
    def change(statement: Any) -> Any:
        if isinstance(getattr(statement, "value", None), ir.Arg):
            statement.value = editor.call(as_in_numba, editor.new(statement.value))
        return statement

    editor.edit(change)


def _spare_the_array(editor: Editor) -> None:
    """Allocating for `return np.array(...)` takes as long as a simple step."""
    returned = [one.value.value for one in editor.assigning("cast")]

    def change(statement: Any) -> Any:
        direct = statement in calls and returned == [statement.target] and returned[0].is_temp
        if direct and editor.constant(statement.value.func) is np.array:
            statement.value.func = editor.new(_array_or_tuple)
        return statement

    calls = editor.assigning("call")
    editor.edit(change)


@generic
def _array_or_tuple(items: Any, dtype: Any = None) -> Any:
    if isinstance(items, types.UniTuple) and items.dtype == types.float64:
        return lambda items, dtype=None: items  # They are rounded as they are stored.
    if dtype is None:
        return lambda items, dtype=None: np.array(items)
    return lambda items, dtype=None: np.array(items, dtype)


def _check_assigned(editor: Editor) -> None:
    """Keep a flag for each variable that some path reads before it assigns it."""
    blocks, steps = editor.code.blocks, dis.get_instructions(editor.code.func_id.code)
    uses, writes = compute_use_defs(blocks)
    needed, before = dict(uses), None
    while needed != before:
        before = dict(needed)
        for label, block in blocks.items():
            for target in block.terminator.get_targets():
                needed[label] = needed[label] | (needed[target] - writes[label])
    # From Python 3.12 a comprehension first sets its variable aside, assigned or not.
    set_aside = {step.argval for step in steps if step.opname == "LOAD_FAST_AND_CLEAR"}
    names = [n for n in needed[min(blocks)] if n[0] != "$" and n.partition(".")[0] not in set_aside]
    flags: dict[str, Any] = {}

    def change(statement: Any) -> Any:
        if not flags:
            flags.update({name: editor.new(False) for name in sorted(names)})
        for name in flags.keys() & reads(statement):
            editor.call(arithmetic.require_assigned, flags[name])
        if isinstance(statement, ir.Assign) and statement.target.name in flags:
            editor.new(True, flags[statement.target.name])
        return statement

    editor.edit(change)


def _is_math(function: Any) -> bool:
    return getattr(function, "__module__", None) == "math"


def _numpy_variables(editor: Editor, settings: Settings) -> set[str]:
    """Find the variables that may hold NumPy scalars, which Numba takes for plain numbers."""
    found: set[str] = set()
    arguments, helpers = settings.numpy_arguments, settings.numpy_helpers

    def may_be(value: Any) -> bool:
        if isinstance(value, ir.Arg):
            return helpers if arguments is None else value.index in arguments
        if isinstance(value, ir.Global | ir.FreeVar):
            is_opaque = isinstance(value.value, Dispatcher | Holder | Constant)
            return helpers if is_opaque else is_numpy(value.value)
        if isinstance(value, ir.Var):
            return value.name in found
        if not isinstance(value, ir.Expr) or (value.op == "unary" and value.fn is operator.not_):
            return False
        if value.op in ("getitem", "static_getitem"):
            return may_be(value.value)
        if value.op == "getattr" and value.attr in ("pi", "e", "inf", "nan", "shape", "size"):
            return False
        if value.op == "call":
            function, method = editor.constant(value.func), editor.method(value)
            if function in (int, float, bool, len, range) or _is_math(function):
                return False
            if function is None and method:
                drawn = gives_array(method, len(value.args), dict(value.kws))
                if drawn is not None or method == "item":
                    return bool(drawn)
        return any(map(may_be, value.list_vars()))

    while new := {one.target.name for one in editor.assignments if may_be(one.value)} - found:
        found |= new
    return found


class _Rewriter(Editor):
    def __init__(self, code: Any, settings: Settings) -> None:
        super().__init__(code)
        self._numpy_variables = _numpy_variables(self, settings)

    def checked(self, statement: Any) -> Any:
        if isinstance(statement, ir.SetItem | ir.StaticSetItem):
            value = self._stored(statement.value, statement.target)
            statement.value = self._apart(value, statement.target)
        elif isinstance(statement, ir.Assign) and isinstance(value := statement.value, ir.Expr):
            if value.op == "call":
                statement.value = self._checked_call(value)
            elif value.op in ("binop", "inplace_binop"):
                if value.op == "inplace_binop":
                    value.rhs = self._apart(value.rhs, value.lhs)
                statement.value = self._amended(value, value.fn, [value.lhs, value.rhs])
            elif value.op == "unary":
                statement.value = self._amended(value, value.fn, [value.value])
        return statement

    def _checked_call(self, call: Any) -> Any:
        function, method = self.constant(call.func), self.method(call)
        keywords = {name: self.constant(variable) for name, variable in call.kws}
        if obstacle := call_obstacle(function, method, keywords):
            raise TypeError(f'{obstacle}\nFile "{call.loc.filename}", line {call.loc.line}')
        if (function is np.argsort or method == "argsort") and keywords.get("kind") != "mergesort":
            owner = call.args[0] if function else self.definition(call.func).value
            return self.call(arithmetic.untied, self.new(call), owner)
        if method == "item":
            return self.call(arithmetic.plain, self.new(call))
        if not call.args or call.vararg:
            return call
        if function is np.clip and len(call.args) == 3 and not keywords:
            return self.call(arithmetic.clip, *call.args)
        if function in GUARDS:
            call.args = [self.call(GUARDS[function], call.args[0]), *call.args[1:]]
        elif function in _SMALL_TYPES:
            call.args = [self._stored(call.args[0], call.func)]
        elif function is int and len(call.args) == 1:
            call.args = [self.call(arithmetic.plain, call.args[0])]
        elif function is float or (_is_math(function) and function not in _TO_WHOLE):
            call.args = [self.call(arithmetic.plain, argument) for argument in call.args]
            if function is float:
                return call
            result = self.new(call)
            return self.call(amending(arithmetic.finite), result, result, call.args[0])
        return self._amended(call, function, [*call.args, *(value for _, value in call.kws)])

    def _amended(self, value: Any, function: Any, operands: list[Any]) -> Any:
        """Give what is to be assigned in place of an operation."""
        function = _SYNONYMS.get(function, function)
        from_numpy = any(operand.name in self._numpy_variables for operand in operands)
        left, right, count = operands[0], operands[-1], len(operands)

        if function is operator.pow and not from_numpy and self._is_negated(right):
            rule = amending(arithmetic.reciprocal_power)
        elif count == 2 and (function in ARITHMETIC or (from_numpy and function in COMPARISONS)):
            rule = amending(arithmetic.binary, function, from_numpy)
        elif function in (operator.neg, operator.invert, abs):
            rule = amending(arithmetic.unary, function, from_numpy)
        elif function in _TO_WHOLE and count == 1:
            rule = amending(arithmetic.to_whole, function)
        elif function is round and not from_numpy:
            rule = amending(arithmetic.rounded)
        elif function is sum:
            rule = amending(arithmetic.summed)
            right = right if count == 2 else self.new(0)
        else:
            return value
        return self.call(rule, self.new(value), left, right)

    def _is_negated(self, variable: Any) -> bool:
        found = self.definition(variable)
        if isinstance(found, ir.Expr):
            return found.op == "unary" and found.fn is operator.neg
        constant = self.constant(variable)
        return isinstance(constant, int) and constant < 0

    def _apart(self, value: Any, target: Any) -> Any:
        if isinstance(self.definition(value), ir.Const):
            return value
        return self.call(amending(arithmetic.apart), value, value, target)

    def _stored(self, value: Any, container: Any) -> Any:
        return self.call(amending(arithmetic.stored), value, value, container)
