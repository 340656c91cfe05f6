"""Reading and changing a function in Numba's intermediate form."""

from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from numba.core import ir, ir_utils


class Editor:
    def __init__(self, code: Any) -> None:
        self.code, code._definitions = code, ir_utils.build_definitions(code.blocks)
        self.statements = [one for _, block in sorted(code.blocks.items()) for one in block.body]
        self.assignments = [one for one in self.statements if isinstance(one, ir.Assign)]

    def edit(self, change: Callable[[Any], Any]) -> None:
        """Replace each statement by what `change` gives, if anything, after those that it adds."""
        for _, block in sorted(self.code.blocks.items()):
            self._scope, self._body = block.scope, list[Any]()
            for statement in block.body:
                self._place = statement.loc
                if (changed := change(statement)) is not None:
                    self._body.append(changed)
            block.body = self._body
        self.code._definitions = ir_utils.build_definitions(self.code.blocks)

    def new(self, value: Any, variable: Any = None) -> Any:
        """Add an assignment of an expression or a constant, by default to a new variable."""
        variable = variable or self._scope.redefine("$added", self._place)
        if not isinstance(value, ir.Expr | ir.Arg | ir.Var):
            value = ir.Global("added", value, self._place)
        self._body.append(ir.Assign(value, variable, self._place))
        return variable

    def call(self, function: Any, *arguments: Any) -> Any:
        callee = function if isinstance(function, ir.Var) else self.new(function)
        return self.new(ir.Expr.call(callee, list(arguments), (), self._place))

    def row(self, items: Iterable[Any]) -> Any:
        return self.new(ir.Expr.build_tuple(list(items), self._place))

    def assigning(self, operation: str) -> list[Any]:
        return [one for one in self.assignments if getattr(one.value, "op", "") == operation]

    def definition(self, variable: Any) -> Any:
        return ir_utils.guard(ir_utils.get_definition, self.code, variable)

    def constant(self, variable: Any) -> Any:
        """Give the global, or the module's attribute, that a variable holds; otherwise None."""
        found = self.definition(variable)
        if isinstance(found, ir.Expr) and found.op == "getattr":
            owner = self.constant(found.value)
            return getattr(owner, found.attr, None) if isinstance(owner, ModuleType) else None
        return found.value if isinstance(found, ir.Global | ir.FreeVar | ir.Const) else None

    def method(self, call: Any) -> str | None:
        found = self.definition(call.func)
        return found.attr if isinstance(found, ir.Expr) and found.op == "getattr" else None


def reads(statement: Any) -> set[str]:
    source = statement.value if isinstance(statement, ir.Assign) else statement
    if isinstance(source, ir.Var):
        return {source.name}
    return {one.name for one in source.list_vars()} if isinstance(source, ir.Inst) else set()
