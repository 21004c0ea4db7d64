cimport cython

from ndarray._ir.signature cimport ShapedSignature


@cython.locals(shaped=ShapedSignature, slots=tuple, offsets=tuple, position=Py_ssize_t)
cpdef tuple structure_key(instructions, dead)
