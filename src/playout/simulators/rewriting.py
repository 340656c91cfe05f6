"""A pass of Numba's compiler that makes a function mean what it does in Python.

After each operation on which the two can differ, it inserts a rule of `arithmetic.py`.
"""

import dis
import functools
import math
import operator
from types import ModuleType
from typing import Any

import numpy as np
from numba.core import ir, ir_utils
from numba.core.analysis import compute_use_defs
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.dispatcher import Dispatcher
from numba.core.untyped_passes import LiteralUnroll
from numba.core.utils import INPLACE_BINOPS_TO_OPERATORS

from playout.simulators import arithmetic
from playout.simulators.arithmetic import ARITHMETIC, COMPARISONS, amending
from playout.simulators.draws import gives_array
from playout.simulators.measures import rewrite_measures
from playout.simulators.memory import array_or_tuple
from playout.simulators.objects import Holder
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
    if isinstance(value, list | tuple):
        return any(map(is_numpy, value))
    home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    numpys = isinstance(value, np.ndarray | np.generic | np.ufunc) or hasattr(value, "ufunc")
    return numpys or str(home).partition(".")[0] == "numpy"


@functools.cache
def pipeline(
    *, numpy_arguments: tuple[int, ...], numpy_helpers: bool, measures: tuple[str, ...], shows: bool
) -> type:
    """Give the compiler for a function where some arguments or helpers' results may be NumPy's.

    One that `shows` is called only to have its array of floats stored, and may give a tuple for it.
    """

    class Pipeline(CompilerBase):
        def define_pipelines(self) -> list[Any]:
            self.state.metadata[__name__] = numpy_arguments, numpy_helpers, measures, shows
            passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
            passes.add_pass_after(_AsPython, LiteralUnroll)
            passes.finalize()
            return [passes]

    return Pipeline


@register_pass(mutates_CFG=False, analysis_only=False)
class _AsPython(FunctionPass):
    _name = "playout_as_python"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        code = state.func_ir
        code._definitions = ir_utils.build_definitions(code.blocks)
        arguments, helpers, measures, shows = state.metadata[__name__]
        if shows:
            _spare_the_array(code)
            code._definitions = ir_utils.build_definitions(code.blocks)
        if measures:
            rewrite_measures(code, measures, functools.partial(_constant, code))
            code._definitions = ir_utils.build_definitions(code.blocks)
        _Rewriter(code, _numpy_variables(code, arguments, helpers)).rewrite()
        code._definitions = ir_utils.build_definitions(code.blocks)
        state.typingctx.refresh()  # The rewriter may have made new intrinsics.
        return True


def _definition(code: Any, variable: Any) -> Any:
    return ir_utils.guard(ir_utils.get_definition, code, variable)


def _constant(code: Any, variable: Any) -> Any:
    """Give the global, or the module's attribute, that a variable holds; otherwise None."""
    found = _definition(code, variable)
    if isinstance(found, ir.Expr) and found.op == "getattr":
        owner = _constant(code, found.value)
        return getattr(owner, found.attr, None) if isinstance(owner, ModuleType) else None
    return found.value if isinstance(found, ir.Global | ir.FreeVar | ir.Const) else None


def _method(code: Any, call: Any) -> str | None:
    found = _definition(code, call.func)
    return found.attr if isinstance(found, ir.Expr) and found.op == "getattr" else None


def _spare_the_array(code: Any) -> None:
    """Allocating for `return np.array(...)` takes as long as a simple step."""
    ends = [block for block in code.blocks.values() if isinstance(block.terminator, ir.Return)]
    cast: Any = _definition(code, ends[0].terminator.value) if len(ends) == 1 else None
    call: Any = _definition(code, cast.value) if getattr(cast, "op", None) == "cast" else None
    if getattr(call, "op", None) != "call":
        return
    targets = (one.target.name for one in ends[0].find_insts(ir.Assign) if one.value is call)
    direct = cast.value.name.startswith("$") and cast.value.name in targets
    if direct and _constant(code, call.func) is np.array:
        callee = ends[0].scope.redefine("$array", call.loc)
        found = ir.Global("array", array_or_tuple, call.loc)
        ends[0].body.insert(0, ir.Assign(found, callee, call.loc))
        call.func = callee


def _is_math(function: Any) -> bool:
    return getattr(function, "__module__", None) == "math"


def _numpy_variables(code: Any, arguments: tuple[int, ...], helpers: bool) -> set[str]:
    """Find the variables that may hold NumPy scalars, which Numba takes for plain numbers."""
    found: set[str] = set()

    def may_be(value: Any) -> bool:
        if isinstance(value, ir.Arg):
            return value.index in arguments
        if isinstance(value, ir.Global | ir.FreeVar):
            return (
                helpers if isinstance(value.value, Dispatcher | Holder) else is_numpy(value.value)
            )
        if isinstance(value, ir.Var):
            return value.name in found
        if not isinstance(value, ir.Expr) or (value.op == "unary" and value.fn is operator.not_):
            return False
        if value.op in ("getitem", "static_getitem"):
            return may_be(value.value)
        if value.op == "getattr" and value.attr in ("pi", "e", "inf", "nan", "shape", "size"):
            return False
        if value.op == "call":
            function, method = _constant(code, value.func), _method(code, value)
            if function in (int, float, bool, len, range) or _is_math(function):
                return False
            if function is None and method:
                drawn = gives_array(method, len(value.args), dict(value.kws))
                if drawn is not None or method == "item":
                    return bool(drawn)
        return any(map(may_be, value.list_vars()))

    assignments = [one for block in code.blocks.values() for one in block.find_insts(ir.Assign)]
    while new := {one.target.name for one in assignments if may_be(one.value)} - found:
        found |= new
    return found


class _Rewriter:
    def __init__(self, code: Any, numpy_variables: set[str]) -> None:
        self._code, self._numpy_variables = code, numpy_variables

    def rewrite(self) -> None:
        blocks = self._code.blocks
        flags: dict[str, Any] = {}  # Whether each variable that may be unassigned has a value.
        for label, block in sorted(blocks.items()):
            self._scope, self._place, self._body = block.scope, block.loc, list[Any]()
            if label == min(blocks):
                for name in sorted(_maybe_unassigned(self._code)):
                    flags[name] = self._new(ir.Const(False, block.loc))
            for statement in block.body:
                self._place = statement.loc
                assigns = isinstance(statement, ir.Assign)
                for name in flags.keys() & _reads(statement):
                    self._call(arithmetic.require_assigned, flags[name])
                if assigns and isinstance(statement.value, ir.Expr):
                    statement.value = self._amended(statement.value)
                elif isinstance(statement, ir.SetItem | ir.StaticSetItem):
                    statement.value = self._stored(statement.value, statement.target)
                self._body.append(statement)
                if assigns and statement.target.name in flags:
                    flag = flags[statement.target.name]
                    self._body.append(ir.Assign(ir.Const(True, self._place), flag, self._place))
            block.body = self._body

    def _amended(self, value: Any) -> Any:
        """Give what is to be assigned in place of an expression."""
        if value.op == "call":
            function, method = _constant(self._code, value.func), _method(self._code, value)
            keywords = {name: _constant(self._code, variable) for name, variable in value.kws}
            if obstacle := call_obstacle(function, method, keywords):
                raise TypeError(f'{obstacle}\nFile "{value.loc.filename}", line {value.loc.line}')
            if function in GUARDS:
                value.args = [self._call(GUARDS[function], value.args[0]), *value.args[1:]]
            is_stable = keywords.get("kind") == "mergesort"
            if (function is np.argsort or method == "argsort") and not is_stable:
                owner = value.args[0] if function else _definition(self._code, value.func).value
                return self._call(arithmetic.untied, self._new(value), owner)
        if value.op in ("binop", "inplace_binop"):
            function, operands = value.fn, [value.lhs, value.rhs]
        elif value.op == "unary":
            function, operands = value.fn, [value.value]
        elif value.op == "call" and _method(self._code, value) == "item":
            return self._call(arithmetic.plain, self._new(value))
        elif value.op == "call" and value.args and not value.vararg:
            function = _constant(self._code, value.func)
            operands = [*value.args, *(variable for _, variable in value.kws)]
        else:
            return value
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
        elif function is np.clip and count == len(value.args) == 3:
            return self._call(arithmetic.clip, *value.args)
        elif function is sum:
            rule = amending(arithmetic.summed)
            right = right if count == 2 else self._new(ir.Const(0, self._place))
        elif function in _SMALL_TYPES:
            value.args = [self._stored(left, value.func)]
            return value
        elif function is float or _is_math(function):
            value.args = [self._call(arithmetic.plain, argument) for argument in value.args]
            if function is float:
                return value
            if function in (math.sin, math.cos):
                value.args = [self._call(arithmetic.angle, *value.args)]
                return value
            result = self._new(value)
            return self._call(amending(arithmetic.finite), result, result, value.args[0])
        else:
            return value
        return self._call(rule, self._new(value), left, right)

    def _is_negated(self, variable: Any) -> bool:
        found = _definition(self._code, variable)
        if isinstance(found, ir.Expr):
            return found.op == "unary" and found.fn is operator.neg
        constant = _constant(self._code, variable)
        return isinstance(constant, int) and constant < 0

    def _stored(self, value: Any, container: Any) -> Any:
        return self._call(amending(arithmetic.stored), value, value, container)

    def _call(self, function: Any, *arguments: Any) -> Any:
        callee = self._new(ir.Global("check", function, self._place))
        return self._new(ir.Expr.call(callee, list(arguments), (), self._place))

    def _new(self, value: Any) -> Any:
        variable = self._scope.redefine("$checked", self._place)
        self._body.append(ir.Assign(value, variable, self._place))
        return variable


def _maybe_unassigned(code: Any) -> set[str]:
    """Find the variables that some path reads before it assigns them."""
    blocks, steps = code.blocks, dis.get_instructions(code.func_id.code)
    reads, writes = compute_use_defs(blocks)
    # From Python 3.12 a comprehension first sets its variable aside, assigned or not.
    set_aside = {step.argval for step in steps if step.opname == "LOAD_FAST_AND_CLEAR"}
    names = {name for written in writes.values() for name in written if not name.startswith("$")}
    names = {name for name in names if name.partition(".")[0] not in set_aside}
    on_entry = {label: set[str]() for label in blocks}
    pending = [(min(blocks), names)]
    while pending:
        label, unassigned = pending.pop()
        if new := unassigned - on_entry[label]:
            on_entry[label] |= new
            pending += [(to, new - writes[label]) for to in blocks[label].terminator.get_targets()]
    return {name for label in blocks for name in on_entry[label] & reads[label]}


def _reads(statement: Any) -> set[str]:
    source = statement.value if isinstance(statement, ir.Assign) else statement
    if isinstance(source, ir.Var):
        return {source.name}
    return {one.name for one in source.list_vars()} if isinstance(source, ir.Inst) else set()
