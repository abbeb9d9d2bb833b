// Sorts points into chunks: up to 32 points whose first corner lies in the same tile of 2 x 2 cells.
//
// Atomics decide which chunk and slot a point gets, so that changes from call to call. Its result does not:
// the order of its sums depends only on its tile.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>

#include "problem.cuh"

namespace naf::binning {

constexpr int kTileSide = 2;
constexpr int kChunkPoints = 32;
constexpr int kThreads = 256;

struct alignas(8) Chunk {
  int tile;
  int points;  // 0 in the chunks that were not needed
};

struct Bins {
  int tiles_across;
  int tiles;
  int max_chunks;
  // These three start at zero.
  Chunk* chunks;
  int* chunks_used;
  int* tile_points;

  int* tile_first_chunk;
  int* rank_in_tile;
  int* slots;  // [max_chunks, kChunkPoints], point numbers
};

__device__ inline int tile_of(const Problem& p, const Bins& bins, int point) {
  const int2 cell = corner_of(p, point, 0).cell;
  return cell.y / kTileSide * bins.tiles_across + cell.x / kTileSide;
}

__global__ void count_points(const Problem p, const Bins bins) {
  const int point = blockIdx.x * kThreads + threadIdx.x;
  if (point < p.points) bins.rank_in_tile[point] = atomicAdd(&bins.tile_points[tile_of(p, bins, point)], 1);
}

__global__ void assign_chunks(const Bins bins) {
  const int tile = blockIdx.x * kThreads + threadIdx.x;
  if (tile >= bins.tiles) return;
  const int points = bins.tile_points[tile];
  int chunk = bins.tile_first_chunk[tile] = atomicAdd(bins.chunks_used, ceil_div(points, kChunkPoints));
  for (int left = points; left > 0; left -= kChunkPoints) bins.chunks[chunk++] = {tile, min(left, kChunkPoints)};
}

__global__ void fill_slots(const Problem p, const Bins bins) {
  const int point = blockIdx.x * kThreads + threadIdx.x;
  if (point >= p.points) return;
  const size_t first_chunk = bins.tile_first_chunk[tile_of(p, bins, point)];
  bins.slots[first_chunk * kChunkPoints + bins.rank_in_tile[point]] = point;
}

// A pool of our own that keeps its memory. The default pool returns it to the driver at every synchronize,
// and that setting belongs to the caller.
inline cudaError_t scratch_pool(int device, cudaMemPool_t* pool) {
  static std::mutex mutex;
  static std::map<int, cudaMemPool_t> pools;
  const std::lock_guard<std::mutex> lock(mutex);
  if (!pools.count(device)) {
    cudaMemPoolProps properties = {};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location = {cudaMemLocationTypeDevice, device};
    uint64_t keep = UINT64_MAX;
    if (auto error = cudaMemPoolCreate(pool, &properties)) return error;
    if (auto error = cudaMemPoolSetAttribute(*pool, cudaMemPoolAttrReleaseThreshold, &keep)) return error;
    pools[device] = *pool;
  }
  *pool = pools[device];
  return cudaSuccess;
}

// Owns the scratch memory of one call, in stream order, so calls on different streams cannot collide.
class Sorter {
 public:
  explicit Sorter(cudaStream_t stream) : stream_(stream) {}
  Sorter(const Sorter&) = delete;
  ~Sorter() {
    if (scratch_) cudaFreeAsync(scratch_, stream_);
  }

  const Bins& bins() const { return bins_; }

  cudaError_t sort(const Problem& p, int device) {
    if (auto error = allocate(p, device)) return error;
    count_points<<<ceil_div(p.points, kThreads), kThreads, 0, stream_>>>(p, bins_);
    assign_chunks<<<ceil_div(bins_.tiles, kThreads), kThreads, 0, stream_>>>(bins_);
    fill_slots<<<ceil_div(p.points, kThreads), kThreads, 0, stream_>>>(p, bins_);
    return cudaGetLastError();
  }

 private:
  cudaError_t allocate(const Problem& p, int device) {
    bins_.tiles_across = ceil_div(p.cells.x, kTileSide);
    bins_.tiles = bins_.tiles_across * ceil_div(p.cells.y, kTileSide);
    // Each tile that holds a point has at most one chunk that is not full.
    bins_.max_chunks = p.points / kChunkPoints + std::min(bins_.tiles, p.points);
    const size_t chunks = bins_.max_chunks, tiles = bins_.tiles;
    const size_t zeroed = chunks * sizeof(Chunk) + (1 + tiles) * sizeof(int);
    const size_t bytes = zeroed + (tiles + p.points + chunks * kChunkPoints) * sizeof(int);

    cudaMemPool_t pool;
    if (auto error = scratch_pool(device, &pool)) return error;
    if (auto error = cudaMallocFromPoolAsync(&scratch_, bytes, pool, stream_)) return error;
    bins_.chunks = static_cast<Chunk*>(scratch_);
    bins_.chunks_used = reinterpret_cast<int*>(bins_.chunks + chunks);
    bins_.tile_points = bins_.chunks_used + 1;
    bins_.tile_first_chunk = bins_.tile_points + tiles;
    bins_.rank_in_tile = bins_.tile_first_chunk + tiles;
    bins_.slots = bins_.rank_in_tile + p.points;
    return cudaMemsetAsync(scratch_, 0, zeroed, stream_);
  }

  cudaStream_t stream_;
  void* scratch_ = nullptr;
  Bins bins_ = {};
};

}  // namespace naf::binning
