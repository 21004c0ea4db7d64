cimport cython

from ndarray._base.layout cimport Layout
from ndarray._base.table cimport Table
from ndarray._core.array cimport Fields
from ndarray._core.recording.elementwise cimport computed

cdef object NDArray, settings
cdef Table _latest


@cython.locals(first=Fields, second=Fields, left=Layout, right=Layout, mode=cython.longlong)
cpdef simple_product(a, b)

@cython.locals(array=Fields, layout=Layout)
cpdef whole_reduction(operation, x)
