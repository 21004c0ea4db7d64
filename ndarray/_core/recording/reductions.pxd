cimport cython

from ndarray._base.layout cimport Layout
from ndarray._base.table cimport Table
from ndarray._core.array cimport Fields
from ndarray._core.recording.elementwise cimport computed

cdef object NDArray, settings
cdef Table _products


@cython.locals(first=Fields, second=Fields, left=Layout, right=Layout, mode=cython.longlong)
cdef _simple_product(a, b)
