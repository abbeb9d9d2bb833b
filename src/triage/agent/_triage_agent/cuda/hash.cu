// The hash that cpu_hash.py defines, with a check for nan and inf. hashing.py lays out the arguments.
// The sum is of integers, so it does not depend on the order in which blocks add to it.

typedef unsigned int u32;
typedef unsigned long long u64;

constexpr int THREADS = 256, UNROLL = 4, MOST_DIMENSIONS = 8, LIVE_STREAMS = 1024;
constexpr int FIRST_LANE = 256, FIRST_ROW = 260;
constexpr u32 HAS_NAN = 2, HAS_INF = 4;

struct Layout {
    u64 count;
    u32 dimensions, width;
    u32 magnitude, to_inf, to_nan, sign, is_double, padding;
    // Innermost first. Both strides are in bytes: in memory, and in the tensor's logical order.
    u64 size[MOST_DIMENSIONS], stride[MOST_DIMENSIONS], logical_stride[MOST_DIMENSIONS];
};

struct Job {
    const unsigned char* data;
    ulonglong2* result;
    u64 tag;
    u32* mark_at;
    u32 mark, slot;
    Layout layout;
};

// Kernels of one stream run one after another, so each stream needs one of these.
struct Total {
    u64 hash;
    u32 state, blocks;
};
__device__ Total totals[LIVE_STREAMS];

__device__ constexpr u64 key(u64 index) {
    u64 value = (index + 1) * 0x9E3779B97F4A7C15ull;
    value = (value ^ value >> 32) * 0xD6E8FEB86659FD93ull;
    return (value ^ value >> 32) | 1;
}

struct Sum {
    u64 hash = 0;
    u32 nan = 0, inf = 0;

    __device__ void check(const Layout& layout, u32 word) {
        u32 magnitude = word & layout.magnitude, is_nan = magnitude + layout.to_nan;
        nan |= is_nan;
        inf |= (magnitude + layout.to_inf) & ~is_nan;
    }

    __device__ void check(const Layout& layout, u32 low, u32 high) {
        check(layout, layout.is_double ? 0 : low);
        check(layout, layout.is_double ? high | (low != 0) : high);
    }

    // A thread reads the same column of every row, so it applies that column's key once, at the end.
    __device__ void add_vector(const Layout& layout, uint4 words, u64 row) {
        constexpr u64 x = key(FIRST_LANE), y = key(FIRST_LANE + 1), z = key(FIRST_LANE + 2), w = key(FIRST_LANE + 3);
        hash += (words.x * x + words.y * y + words.z * z + words.w * w) * key(FIRST_ROW + row);
        check(layout, words.x, words.y);
        check(layout, words.z, words.w);
    }

    __device__ void add_bits(u32 bits, u64 byte) {
        u64 column = key(byte / 16 % THREADS) * key(FIRST_LANE + byte / 4 % 4);
        hash += (u64)(bits << 8 * (byte % 4)) * column * key(FIRST_ROW + byte / (16 * THREADS));
    }

    __device__ void add_element(const Layout& layout, const unsigned char* at, u64 byte) {
        u32 width = layout.width;
        u32 low = width == 1 ? *at : width == 2 ? *(const unsigned short*)at : *(const u32*)at;
        u32 high = width == 8 ? ((const u32*)at)[1] : 0;
        add_bits(low, byte);
        if (width == 8) add_bits(high, byte + 4);
        check(layout, low, high);
    }
};

__device__ void deliver(const Job& job, const Sum& sum) {
    __shared__ u64 of_warp[THREADS / 32];
    u64 hash = sum.hash;
    for (int distance = 16; distance; distance /= 2) hash += __shfl_down_sync(~0u, hash, distance);
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = hash;
    u32 state = __syncthreads_or(sum.nan & job.layout.sign) ? HAS_NAN : 0;
    state |= __syncthreads_or(sum.inf & job.layout.sign) ? HAS_INF : 0;
    if (threadIdx.x) return;
    for (int warp = 1; warp < THREADS / 32; warp++) hash += of_warp[warp];
    if (gridDim.x > 1) {
        Total& total = totals[job.slot];
        atomicAdd(&total.hash, hash);
        if (state) atomicOr(&total.state, state);
        __threadfence();
        if (atomicInc(&total.blocks, gridDim.x - 1) != gridDim.x - 1) return;
        __threadfence();
        hash = atomicExch(&total.hash, 0);
        state = atomicExch(&total.state, 0);
    }
    // One store, so that the host never sees a new tag beside an old hash.
    *job.result = make_ulonglong2(hash, job.tag | state);
    if (job.mark_at) *job.mark_at = job.mark;
}

// Dividing is several times faster in 32 bits.
template <typename Index>
__device__ ulonglong2 locate_as(const Layout& layout, Index index) {
    ulonglong2 found = {0, 0};
#pragma unroll
    for (int d = 0; d < MOST_DIMENSIONS; d++) {
        if (d >= layout.dimensions) break;
        Index rest = d + 1 < layout.dimensions ? index / (Index)layout.size[d] : 0;
        Index position = index - rest * (Index)layout.size[d];
        found.x += position * layout.stride[d];
        found.y += position * layout.logical_stride[d];
        index = rest;
    }
    return found;
}

// An item's offset in memory, and in the logical order.
__device__ ulonglong2 locate(const Layout& layout, u64 index) {
    return layout.count >> 32 ? locate_as<u64>(layout, index) : locate_as<u32>(layout, index);
}

// It goes backwards, since what the op wrote last is still in the cache.
template <bool is_contiguous>
__device__ Sum sum_vectors(const Job& job, u64 vectors) {
    Sum sum;
    long long groups = (vectors + THREADS * UNROLL - 1) / (THREADS * UNROLL);
    for (long long group = groups - 1 - blockIdx.x; group >= 0; group -= gridDim.x) {
        uint4 words[UNROLL];
#pragma unroll
        for (int i = 0; i < UNROLL; i++) {
            u64 index = (group * UNROLL + i) * THREADS + threadIdx.x;
            words[i] = make_uint4(0, 0, 0, 0);
            if (index < vectors) {
                words[i] = *(const uint4*)(job.data + (is_contiguous ? 16 * index : locate(job.layout, index).x));
            }
        }
#pragma unroll
        for (int i = 0; i < UNROLL; i++) sum.add_vector(job.layout, words[i], group * UNROLL + i);
    }
    sum.hash *= key(threadIdx.x);
    return sum;
}

extern "C" __global__ void __launch_bounds__(THREADS) triage_hash_contiguous(const Job job) {
    u64 bytes = job.layout.count;
    Sum sum = sum_vectors<true>(job, bytes / 16);
    u64 byte = bytes / 16 * 16 + threadIdx.x * job.layout.width;
    if (blockIdx.x == 0 && byte < bytes) sum.add_element(job.layout, job.data + byte, byte);
    deliver(job, sum);
}

extern "C" __global__ void __launch_bounds__(THREADS) triage_hash_vectors(const Job job) {
    deliver(job, sum_vectors<false>(job, job.layout.count));
}

extern "C" __global__ void __launch_bounds__(THREADS) triage_hash_elements(const Job job) {
    Sum sum;
    for (u64 index = blockIdx.x * THREADS + threadIdx.x; index < job.layout.count; index += gridDim.x * THREADS) {
        ulonglong2 found = locate(job.layout, index);
        sum.add_element(job.layout, job.data + found.x, found.y);
    }
    deliver(job, sum);
}
