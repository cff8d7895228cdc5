// Correct kernels, in which test_stand_in.py plants faults.

extern "C" __global__ void row_sums(const double *x, int columns, double scale, double *out)
{
    extern __shared__ double warp_sums[];
    double sum = 0;
    for (int k = threadIdx.x; k < columns; k += blockDim.x)
        sum += x[blockIdx.x * columns + k];
    for (int step = 16; step; step /= 2)
        sum += __shfl_down_sync(~0u, sum, step);
    if (threadIdx.x % 32 == 0)
        warp_sums[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x == 0)
        out[blockIdx.x] = (warp_sums[0] + warp_sums[1]) * scale;
}

extern "C" __global__ void reverse_warp(char *x)
{
    __shared__ char staged[32];
    staged[threadIdx.x] = x[threadIdx.x];
    __syncwarp();
    x[threadIdx.x] = staged[31 - threadIdx.x];
}

extern "C" __global__ void histogram(float *bins, const int *places, float weight)
{
    const int place = places[blockIdx.x * blockDim.x + threadIdx.x];
    atomicAdd(bins + place, weight);
}
