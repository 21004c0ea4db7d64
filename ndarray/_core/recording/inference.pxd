from ndarray._base.layout cimport Layout
from ndarray._ir.signature cimport ShapedSignature

cdef object COPY, _find_known


cpdef ShapedSignature copy_signature(source, Layout target, bint fresh)

cpdef ShapedSignature elementwise_signature(operation, parts, Layout out, options=*)
