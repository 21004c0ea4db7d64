from ndarray._base cimport intrinsics
