"""Write the C function through which Python calls a kernel.

It takes a tuple and the arguments. The tuple holds `numpy.ndarray`, and then each parameter's
record class or dtype. So wrong types are refused in a few nanoseconds, and without Numba.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from margrave._jit.compiler.lowering import RecordType, view

_I32, _I64, _OBJECT = ir.IntType(32), ir.IntType(64), cgutils.voidptr_t
_HEADER = object.__basicsize__  # of an object; it ends with the address of its type
# NumPy's PyArrayObject after that header: data, nd, dimensions, strides, base, descr and flags.
_ARRAY = ir.LiteralStructType([_OBJECT, _I32, _I64.as_pointer(), _OBJECT, _OBJECT, _OBJECT, _I32])
_C_ARRAY = 0x0501  # NPY_ARRAY_CARRAY: contiguous, aligned and writeable
_EQUAL = 2  # Py_EQ


def entry_module(context: Any, compiled: Any, name: str, frees_gil: bool) -> Any:
    """Return an LLVM module with the entry of this name, for a compile result."""
    module, signature = context.create_module(name), compiled.signature
    kind = ir.FunctionType(_OBJECT, [_OBJECT, _OBJECT.as_pointer(), _I64])
    function = ir.Function(module, kind, name)
    builder = ir.IRBuilder(function.append_basic_block())
    entry = _Entry(context, builder, compiled.fndesc.qualname)
    arguments, python = entry.arguments(signature.args, *function.args), entry.python

    thread = python.save_thread() if frees_gil else None
    body = context.declare_function(module, compiled.fndesc)
    status, result = context.call_conv.call_function(
        builder, body, signature.return_type, signature.args, arguments, attrs=("noinline",)
    )
    if frees_gil:
        python.restore_thread(thread)
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.raise_error(builder, python, status)
        builder.ret(python.get_null_object())
    builder.ret(python.from_native_value(signature.return_type, result))
    return module


class _Entry:
    def __init__(self, context: Any, builder: Any, kernel: str) -> None:
        self.context, self.builder, self.kernel = context, builder, kernel
        self.python = context.get_python_api(builder)

    def arguments(self, kinds: Any, expected: Any, given: Any, count: Any) -> list[Any]:
        builder, python, values = self.builder, self.python, []
        self._require(builder.icmp_signed("==", count, _I64(len(kinds))))
        for k, kind in enumerate(kinds):
            value = builder.load(builder.gep(given, [_I64(k)]))
            if isinstance(kind, types.Array):
                self._require_instance(value, python.tuple_getitem(expected, 0))
                values.append(self._array(kind, value, python.tuple_getitem(expected, 1 + k)))
                continue
            if isinstance(kind, RecordType):
                self._require_instance(value, python.tuple_getitem(expected, 1 + k))
            native = python.to_native_value(kind, value)
            with cgutils.if_unlikely(builder, native.is_error):
                builder.ret(python.get_null_object())
            values.append(native.value)
        return values

    def _array(self, kind: Any, value: Any, dtype: Any) -> Any:
        builder = self.builder
        fields = builder.load(self._at(value, _HEADER, _ARRAY))
        data, n_axes, shape, descr, flags = (
            builder.extract_value(fields, k) for k in (0, 1, 2, 5, 6)
        )
        self._require(builder.icmp_signed("==", n_axes, _I32(1)))
        is_c_array = builder.icmp_signed("==", builder.and_(flags, _I32(_C_ARRAY)), _I32(_C_ARRAY))
        self._require(is_c_array)
        self._require(self._is_one("PyObject_RichCompareBool", descr, dtype, _I32(_EQUAL)))
        data = builder.bitcast(data, self.context.get_data_type(kind.dtype).as_pointer())
        return view(self.context, builder, kind, data, builder.load(shape))

    def _require_instance(self, value: Any, cls: Any) -> None:
        own = self.builder.load(self._at(value, _HEADER - 8, _OBJECT))
        self._require(self._is_one("PyType_IsSubtype", own, cls))

    def _require(self, condition: Any) -> None:
        with cgutils.if_unlikely(self.builder, self.builder.not_(condition)):
            message = f"{self.kernel} was given arguments of the wrong types"
            self.python.err_set_string("PyExc_TypeError", message)
            self.builder.ret(self.python.get_null_object())

    def _at(self, value: Any, offset: int, content: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(value, [_I64(offset)]), content.as_pointer())

    def _is_one(self, name: str, *arguments: Any) -> Any:
        kind = ir.FunctionType(_I32, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.icmp_signed("==", self.builder.call(function, arguments), _I32(1))
