from ndarray._ir.instructions cimport Instruction, Storage

cpdef announce(Instruction instruction, submit)
cpdef bint is_followed(Storage storage) except -1
