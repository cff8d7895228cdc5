// What kernels find wrong with the matrices of a batch. fastlinalg._cpu.linalg defines the codes.
#pragma once
#include "common.cuh"

enum { NOT_FINITE = -1, ILL_CONDITIONED = -2 };

struct Findings {
    uint64 *any; // so that the host reads `info` only if there is something in it
    int32 *info; // per matrix; may be null

    // A matrix keeps its first finding, unless it turns out not to be finite.
    INLINE void report(int64 entry, int32 code) const
    {
        __stwb(any, 1ull);
        if (info && code == NOT_FINITE)
            __stwb(info + entry, code);
        else if (info)
            atomicCAS(info + entry, 0, code);
    }
};
