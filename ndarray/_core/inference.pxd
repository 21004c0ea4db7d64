from ndarray._base.layout cimport Layout
from ndarray._ir.signature cimport ShapedSignature
