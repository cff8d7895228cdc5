from fastlinalg._contract.problem cimport Problem


cdef check_finite(Problem problem, a)
cdef run(Problem problem, list inputs, list outputs, b)
