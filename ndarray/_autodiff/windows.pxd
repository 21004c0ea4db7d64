from ndarray._base.layout cimport Layout
from ndarray._core.array cimport Fields, new_array
from ndarray._ir.instructions cimport Instruction, Storage, new_instruction

cpdef Fields array_over(Storage storage, Layout layout, long long offset=*, int flags=*)
cpdef point(Fields array, Storage storage, Layout layout, long long offset)
cpdef Fields alias(array)
cpdef window_of(array)
