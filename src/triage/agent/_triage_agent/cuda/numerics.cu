// The comparison that numerics/bits.py defines, and the sketch that numerics/sketch.py defines.
// late.py lays out the arguments. Each kernel adds into its stream's totals, and the last block hands them over.

typedef unsigned int u32;
typedef unsigned long long u64;

constexpr int THREADS = 256, UNROLL = 4, WORDS = 130, BUCKETS = 127, ROW = 16 * BUCKETS;
constexpr int BFLOAT16 = 1, FLOAT16 = 2;

struct Job {
    const unsigned char *first, *second;
    u64 count, kind;
    // Each has WORDS words, and then a count of blocks or the tag.
    u32 *totals, *result;
    // If it is given one, the kernel writes the op's completion mark too.
    u32* mark_at;
    u32 mark, tag;
};

__device__ void deliver(const Job& job, int words) {
    __shared__ bool is_last;
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) is_last = atomicInc(job.totals + WORDS, gridDim.x - 1) == gridDim.x - 1;
    __syncthreads();
    if (!is_last) return;
    if (threadIdx.x == 0 && job.mark_at) *job.mark_at = job.mark;
    if (threadIdx.x < words) job.result[threadIdx.x] = atomicExch(job.totals + threadIdx.x, 0);
    __threadfence_system();
    __syncthreads();
    if (threadIdx.x == 0) *(volatile u32*)(job.result + WORDS) = job.tag;
}

struct Comparison {
    u64 checksum = 0, differing = 0, ulps = 0;

    // The kind is an element's bytes, plus 16 if it is a float, whose bits are a sign and a magnitude.
    __device__ void add_element(const Job& job, u64 byte) {
        int width = job.kind % 16;
        u64 sign = 1ull << 8 * width - 1, order[2];
        for (int side = 0; side < 2; side++) {
            u64 bits = 0;
            for (int i = 0; i < width; i++) bits |= (u64)(side ? job.second : job.first)[byte + i] << 8 * i;
            order[side] = job.kind >= 16 && bits & sign ? sign - 1 - (bits ^ sign) : bits ^ sign;
        }
        differing += order[0] != order[1];
        ulps = max(ulps, max(order[0], order[1]) - min(order[0], order[1]));
    }
};

// The totals are the first tensor's checksum, the elements in which the second differs, and their most ULPs.
extern "C" __global__ void __launch_bounds__(THREADS) triage_compare(const Job job) {
    Comparison found;
    u64 vectors = job.count / 16, width = job.kind % 16;
    for (u64 start = (u64)blockIdx.x * THREADS * UNROLL + threadIdx.x; start < vectors; start += gridDim.x * THREADS * UNROLL) {
        ulonglong2 ours[UNROLL], theirs[UNROLL];
#pragma unroll
        for (int i = 0; i < UNROLL; i++) {
            u64 index = start + i * THREADS;
            ours[i] = index < vectors ? ((const ulonglong2*)job.first)[index] : make_ulonglong2(0, 0);
            theirs[i] = index < vectors && job.second ? ((const ulonglong2*)job.second)[index] : ours[i];
        }
#pragma unroll
        for (int i = 0; i < UNROLL; i++) {
            u64 index = start + i * THREADS, x = ours[i].x, y = ours[i].y;
            found.checksum += ((x ^ x >> 32) + (y ^ y >> 32) * 0xD6E8FEB86659FD93ull) * (index * 0x9E3779B97F4A7C16ull + 1);
            if (x == theirs[i].x && y == theirs[i].y) continue;
#pragma unroll 1
            for (u64 byte = 0; byte < 16; byte += width) found.add_element(job, 16 * index + byte);
        }
    }
    u64 byte = 16 * vectors + threadIdx.x;
    if (blockIdx.x == 0 && byte < job.count) {
        found.checksum += job.first[byte] * (byte * 0x9E3779B97F4A7C16ull + 1);
        if (job.second && byte % width == 0) found.add_element(job, byte);
    }
    for (int distance = 16; distance; distance /= 2) {
        found.checksum += __shfl_down_sync(~0u, found.checksum, distance);
        found.differing += __shfl_down_sync(~0u, found.differing, distance);
        found.ulps = max(found.ulps, __shfl_down_sync(~0u, found.ulps, distance));
    }
    __shared__ u64 of_warp[THREADS / 32];
    u64* totals = (u64*)job.totals;
    if (threadIdx.x % 32 == 0) {
        of_warp[threadIdx.x / 32] = found.checksum;
        if (found.differing) atomicAdd(totals + 1, found.differing), atomicMax(totals + 2, found.ulps);
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        for (int warp = 1; warp < THREADS / 32; warp++) found.checksum += of_warp[warp];
        atomicAdd(totals, found.checksum);
    }
    deliver(job, 6);
}

__device__ float sign_of(u32 index) {
    u32 bits = (index + 1) * 0x1E3779B1u;
    bits = (bits ^ bits >> 15) * 0x05EBCA6Bu;
    return (bits ^ bits >> 13) * 0x42B2AE35u >> 31 ? -1.f : 1.f;
}

template <int kind>
__device__ float widen(u32 bits) {
    if (kind != FLOAT16) return __uint_as_float(kind == BFLOAT16 ? bits << 16 : bits);
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((unsigned short)bits));
    return value;
}

struct Sketch {
    float columns[8] = {}, sum = 0, squares = 0;
    bool has_nan = false;

    __device__ void add(int column, float value, float sign) {
        has_nan |= value != value;
        value = fabsf(value) < 1e15f ? value : 0;
        columns[column] += sign * value;
        sum += value;
        squares += value * value;
    }

    // A thread reads the same 8 columns of every row, so it applies their signs once, at the end.
    template <int kind>
    __device__ void add_rows(const Job& job) {
        constexpr int VECTORS = kind ? 1 : 2;
        u64 rows = job.count / ROW;
        for (u64 start = blockIdx.x * UNROLL; start < rows; start += gridDim.x * UNROLL) {
            uint4 words[UNROLL][VECTORS];
#pragma unroll
            for (int i = 0; i < UNROLL * VECTORS; i++) {
                u64 row = start + i / VECTORS, index = (row * (ROW / 8) + threadIdx.x) * VECTORS + i % VECTORS;
                words[i / VECTORS][i % VECTORS] = row < rows ? ((const uint4*)job.first)[index] : make_uint4(0, 0, 0, 0);
            }
#pragma unroll
            for (int i = 0; i < UNROLL; i++) {
                const u32* bits = (const u32*)words[i];
                float sign = sign_of(ROW + start + i);
#pragma unroll
                for (int j = 0; j < 8; j++) add(j, widen<kind>(kind ? bits[j / 2] >> 16 * (j % 2) : bits[j]), sign);
            }
        }
#pragma unroll
        for (int j = 0; j < 8; j++) {
            u64 index = rows * ROW + 8 * threadIdx.x + j;
            if (blockIdx.x || index >= job.count) continue;
            u32 bits = kind ? ((const unsigned short*)job.first)[index] : ((const u32*)job.first)[index];
            add(j, widen<kind>(bits), sign_of(ROW + rows));
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS) triage_sketch(const Job job) {
    __shared__ float columns[8 * THREADS];
    Sketch sketch;
    if (threadIdx.x < ROW / 8) {
        if (job.kind == BFLOAT16) sketch.add_rows<BFLOAT16>(job);
        else if (job.kind == FLOAT16) sketch.add_rows<FLOAT16>(job);
        else sketch.add_rows<0>(job);
    }
    for (int distance = 16; distance; distance /= 2) {
        sketch.sum += __shfl_down_sync(~0u, sketch.sum, distance);
        sketch.squares += __shfl_down_sync(~0u, sketch.squares, distance);
    }
    // The two threads that read nothing leave room for each warp's two sums.
    if (threadIdx.x < ROW / 8) {
#pragma unroll
        for (int j = 0; j < 8; j++) columns[8 * threadIdx.x + j] = sketch.columns[j] * sign_of(8 * threadIdx.x + j);
    }
    if (threadIdx.x % 32 == 0) columns[ROW + threadIdx.x / 32] = sketch.sum, columns[ROW + 8 + threadIdx.x / 32] = sketch.squares;
    float total = __syncthreads_or(sketch.has_nan) != 0;
    if (threadIdx.x < BUCKETS) {
        total = 0;
        for (int column = threadIdx.x; column < ROW; column += BUCKETS) total += columns[column];
    } else if (threadIdx.x < BUCKETS + 2) {
        total = 0;
        for (int warp = 0; warp < 8; warp++) total += columns[ROW + 8 * (threadIdx.x - BUCKETS) + warp];
    }
    if (threadIdx.x < WORDS) atomicAdd((float*)job.totals + threadIdx.x, total);
    deliver(job, WORDS);
}
