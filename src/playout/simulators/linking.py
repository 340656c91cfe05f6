"""Joining a loop with a user's functions into one piece of machine code.

Numba translates each part to LLVM's bitcode on its own, and that is cached. The parts refer to each
other by name. They are optimised only once they are joined, so that the user's functions and the
generator are inlined into the loop. That takes a fraction of the time of compiling the loop anew.
"""

import functools
import hashlib
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import typeof, types
from numba.core import cgutils, compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime.nrt import rtsys

from playout.core.jit import njit
from playout.simulators import cache
from playout.simulators.arithmetic import primitive

_OURS, _LOOP = "playout.", "loop"
_ZIGGURATS = re.compile("random_standard_(normal|exponential)")
"""LLVM finds these too long to inline. A call would take the generator out of the registers."""


@global_compiler_lock  # type: ignore[untyped-decorator]
def translated(function: Any, name: str, arguments: Any, result: Any, **options: Any) -> bytes:
    """Give bitcode in which a function has the only name that other parts can see."""
    flags: Any = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    for option, value in options.items():
        setattr(flags, option, value)
    contexts = cpu_target.typing_context, cpu_target.target_context
    made = compiler.compile_extra(*contexts, function, arguments, result, flags, {})
    module = made.library._final_module
    for library in dict.fromkeys(made.library._linking_libraries):
        module.link_in(library._get_module_for_linking(), preserve=True)
    module.get_function(made.fndesc.llvm_func_name).name = _OURS + name
    # Numba's names repeat from one process to the next, with other meanings.
    _hide(module, but=(_OURS, "NRT_"))
    if any(one.name.startswith(".numba.unresolved") for one in module.global_variables):
        raise TypeError("two of its functions call each other")
    return bytes(module.as_bitcode())


def _joined(parts: Sequence[bytes]) -> Any:
    module, *others = map(llvm.parse_bitcode, parts)
    for other in others:
        module.link_in(other)
    return module


@functools.lru_cache(16)
def merged(*parts: bytes) -> bytes:
    return bytes(_joined(parts).as_bitcode())


@functools.lru_cache(16)
def renamed(bitcode: bytes, **names: str) -> bytes:
    """Give functions other names, so that a part can be joined with another of its kind."""
    module = llvm.parse_bitcode(bitcode)
    for old, new in names.items():
        module.get_function(_OURS + old).name = _OURS + new
    return bytes(module.as_bitcode())


def has_addresses(bitcode: bytes) -> bool:
    """Say whether code points into this process's memory, as it does for an array over 1 MB."""
    return b"numba.dynamic.globals" in bitcode


def linked_function(name: str) -> Callable[..., Any]:
    """Give a loop's way to call the function of this name on a slot and a policy's vector.

    If that raises, the slot is first copied to a third argument, its home.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(signature.args, arguments, strict=True)
        slot, vector, home = (context.make_array(a)(context, builder, one) for a, one in pairs)
        status, value = _call(context, builder, name, slot.data, vector.data)
        with cgutils.if_unlikely(builder, status.is_error):
            cgutils.raw_memmove(builder, home.data, slot.data, slot.nitems, 8)
            context.call_conv.return_status_propagate(builder, status)
        return value

    return primitive(lambda context, slot, vector, home: (types.int64(slot, vector, home), build))


def linked_call(name: str) -> Callable[..., Any]:
    """Give the same for one function of a slot to call another, with a vector's address."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        slot = builder.bitcast(arguments[0], ir.IntType(64).as_pointer())
        vector = builder.inttoptr(arguments[1], ir.DoubleType().as_pointer())
        status, value = _call(context, builder, name, slot, vector)
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return value

    return primitive(lambda context, slot, address: (types.int64(slot, types.int64), build))


def _call(context: Any, builder: Any, name: str, *pointers: Any) -> Any:
    given = [types.CPointer(types.int64), types.CPointer(types.float64)]
    kind = context.call_conv.get_function_type(types.int64, given)
    callee = cgutils.get_or_insert_function(builder.module, kind, _declared(name))
    return context.call_conv.call_function(builder, callee, types.int64, given, pointers)


def linked_constant(name: str) -> Callable[[], int]:
    """Give a loop's way to read a whole number that is fixed when the loop is joined."""
    return primitive(lambda context: (types.int64(), lambda _, builder, *__: _read(builder, name)))


def local_words(name: str) -> Callable[[Any], Any]:
    """Give a loop's way to make an array like another, of as many words as a constant says.

    It is on the stack, and so may become registers.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.return_type)(context, builder, arguments[0])
        with builder.goto_entry_block():
            count = _read(builder, name)
            words = builder.alloca(ir.IntType(64), count)
        array.data, array.nitems, array.shape = words, count, cgutils.pack_array(builder, [count])
        return array._getvalue()

    return primitive(lambda context, like: (like(like), build))


@primitive
def copy_words(context: Any, target: Any, source: Any, count: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        to, of = (context.make_array(source)(context, builder, one).data for one in arguments[:2])
        cgutils.raw_memmove(builder, to, of, arguments[2], 8)
        return context.get_dummy_value()

    return types.none(source, source, types.int64), build


def _read(builder: Any, name: str) -> Any:
    known = builder.module.globals.get(symbol := _declared(name))
    return builder.load(known or ir.GlobalVariable(builder.module, ir.IntType(64), symbol))


def _declared(name: str) -> str:
    """Numba loads a loop's helpers on their own too, though it never runs them so."""
    llvm.add_symbol(_OURS + name, 1)
    return _OURS + name


class Loop:
    """A function that uses linked functions and constants, allocates nothing, and gives an int.

    Its arguments must always have the same types, and no array that it writes may overlap another.
    """

    def __init__(self, function: Callable[..., int]) -> None:
        self._function = function
        self._types: tuple[Any, ...] | None = None
        self._loaded: dict[Any, tuple[int, Any]] = {}
        """The address of each whole, and the engine that owns its memory."""
        self._enter: Any = njit(cache=True, nogil=True, _nrt=False)(_enter)

    def prepared(
        self, parts: tuple[bytes, ...], constants: Mapping[str, int], example: tuple[Any, ...]
    ) -> Callable[[tuple[Any, ...]], int]:
        """Give the whole as a function of a tuple of arguments, such as `example`."""
        key = parts, *constants.values()
        if key not in self._loaded:
            self._loaded.setdefault(key, self._load(parts, constants, example))
        return functools.partial(self._enter, self._loaded[key][0])

    @global_compiler_lock  # type: ignore[untyped-decorator]
    def _load(self, parts: Sequence[bytes], constants: Mapping[str, int], example: Any) -> Any:
        if self._types is None:
            self._enter.compile((types.int64, typeof(example)))
            self._enter.disable_compile()
            self._types = tuple(typeof(example))
        title = f"{self._function.__name__} {self._types}"
        key = hashlib.sha256(b"".join([f"{title}{constants}".encode(), *parts])).hexdigest()
        if not (found := cache.read(key)):
            found = _machine_code([self._bitcode(title), *parts], constants)
            if not any(map(has_addresses, parts)):
                cache.write(key, *found)
        code, needs = found
        rtsys.initialize(cpu_target.target_context)
        if not all(map(llvm.address_of_symbol, needs)):
            cpu_target.target_context.refresh()  # It loads the rest of Numba, which takes long.
        # In Numba's engine, the object's private functions would replace others of the same name.
        machine = llvm.Target.from_default_triple().create_target_machine()
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        return engine.get_function_address(_OURS + _LOOP), engine

    @functools.cache  # noqa: B019  A loop lasts as long as the process.
    def _bitcode(self, title: str) -> bytes:
        if found := cache.read(title):
            return found[0]
        options = {"nrt": False, "error_model": "numpy", "noalias": True}
        bitcode = translated(self._function, _LOOP, self._types, types.int64, **options)
        cache.write(title, bitcode, None)
        return bytes(bitcode)


def _machine_code(parts: Sequence[bytes], constants: Mapping[str, int]) -> tuple[bytes, list[str]]:
    """Give an object file for the loop, and the outside names that it needs."""
    module, codegen = _joined(parts), cpu_target.target_context.codegen()
    lines = (f'@"{_OURS}{key}" = constant i64 {int(value)}' for key, value in constants.items())
    module.link_in(llvm.parse_assembly("\n".join(lines)))
    module.link_in(llvm.parse_assembly(Path(__file__).with_name("allocating.ll").read_text()))
    for function in module.functions:
        if function.name.startswith((_OURS, "NRT_")) or _ZIGGURATS.search(function.name):
            function.add_function_attribute("alwaysinline")
    _hide(module, but=(_OURS + _LOOP,))
    # The parts have vectors already. More would keep a state's short arrays out of the registers.
    passes, builder = codegen._module_pass_manager(loop_vectorize=False)
    passes.run(module, builder)
    needs = [one.name for one in _globals(module) if one.is_declaration]
    return codegen._tm.emit_object(module), [one for one in needs if not one.startswith("llvm.")]


def _globals(module: Any) -> Any:
    return itertools.chain(module.functions, module.global_variables)


def _hide(module: Any, but: tuple[str, ...]) -> None:
    for one in _globals(module):
        if not (one.is_declaration or one.name.startswith((*but, "llvm."))):
            one.linkage = "internal"


@primitive
def _call_at(context: Any, address: Any, arguments: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        kind = context.call_conv.get_function_type(types.int64, tuple(arguments))
        callee = builder.inttoptr(given[0], kind.as_pointer())
        values = cgutils.unpack_tuple(builder, given[1])
        calling = context.call_conv
        status, value = calling.call_function(
            builder, callee, types.int64, tuple(arguments), values
        )
        with cgutils.if_unlikely(builder, status.is_error):
            calling.return_status_propagate(builder, status)
        return value

    return types.int64(types.int64, arguments), build


def _enter(address: int, arguments: tuple[Any, ...]) -> Any:
    return _call_at(address, arguments)
