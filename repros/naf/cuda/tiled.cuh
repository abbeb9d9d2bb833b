// The fast sampler, for a 9 x 9 kernel with 64 key and 256 value channels a head. Plain fp32 FMAs throughout.
//
// A block takes one chunk of points and one head. Every window of those points lies in one patch of 11 x 11
// cells, so the work is two small matrix products from shared memory. Each warp takes 8 points:
//   scores  [32 corners x 121 taps] = Q [32 x 64] K^T, then a softmax over each corner's own 81 taps
//   output  [8 points x 256]        = weights [8 x 121] V, with the four corners merged into one row first
#pragma once

#include <cuda_pipeline.h>

#include "binning.cuh"
#include "problem.cuh"

namespace naf::tiled {

constexpr int kKernel = 9;
constexpr int kKeyDepth = 64;
constexpr int kValueDepth = 256;

constexpr int kPatchSide = kKernel + binning::kTileSide;
constexpr int kWarpPoints = kWarp / kCorners;
constexpr int kWarps = binning::kChunkPoints / kWarpPoints;
constexpr int kThreads = kWarps * kWarp;
constexpr int kBlocksPerMultiprocessor = 3;

// For the scores, a team of 8 lanes shares 2 points (8 corners), and each lane takes every eighth tap.
constexpr int kTeam = 8;
constexpr int kTeams = kWarp / kTeam;
constexpr int kLaneTaps = ceil_div(kPatchSide * kPatchSide, kTeam);
constexpr int kPaddedTaps = kLaneTaps * kTeam;
constexpr int kRowStride = kKeyDepth + 4;  // Neighbouring rows start in different banks.
constexpr int kValueStages = 2;  // Three measured 5% slower on an H200.

struct alignas(16) Shared {
  union {
    float keys[kPaddedTaps][kRowStride];
    float values[kValueStages][kPatchSide][kValueDepth];  // a ring of patch rows
  };
  union PerWarp {
    float queries[kWarp][kRowStride];
    float weights[kPaddedTaps][kWarpPoints];
  } warps[kWarps];
};

// What a block works on. `origin` is the patch's first cell, and may lie outside the image.
struct Patch {
  int2 origin;
  int head;
  int first_row, end_row;  // the rows inside the image
};

__device__ inline int lane_id() { return threadIdx.x % kWarp; }
__device__ inline float2 load2(const float* from) { return *reinterpret_cast<const float2*>(from); }
__device__ inline float4 load4(const float* from) { return *reinterpret_cast<const float4*>(from); }
__device__ inline void fetch4(float* to, const float* from) { __pipeline_memcpy_async(to, from, sizeof(float4)); }
__device__ inline void clear4(float* to) { *reinterpret_cast<float4*>(to) = {}; }

// A zero key outside the image gives the score of 0 that such a tap must have.
__device__ inline void fetch_keys(const Problem& p, const Patch& patch, Shared& shared) {
  constexpr int kRowThreads = kKeyDepth / 4;
  const int d = threadIdx.x % kRowThreads * 4;
#pragma unroll 4
  for (int tap = threadIdx.x / kRowThreads; tap < kPaddedTaps; tap += kThreads / kRowThreads) {
    const int x = patch.origin.x + tap % kPatchSide, y = patch.origin.y + tap / kPatchSide;
    if (p.has_cell(x, y)) fetch4(&shared.keys[tap][d], p.key(x, y, patch.head) + d);
    else clear4(&shared.keys[tap][d]);
  }
}

// Lane l holds corner l. Rows are interleaved by team, so that the four teams read four different banks.
__device__ inline void fetch_queries(const Problem& p, int pixel, int head, Shared::PerWarp& mine) {
  constexpr int kRowLanes = kKeyDepth / 4;
  const int d = lane_id() % kRowLanes * 4;
#pragma unroll
  for (int first = 0; first < kWarp; first += kWarp / kRowLanes) {
    const int corner = first + lane_id() / kRowLanes;
    const float* query = p.query(__shfl_sync(kAllLanes, pixel, corner), head);
    fetch4(&mine.queries[corner % kTeam * kTeams + corner / kTeam][d], query + d);
  }
}

// Always commits, so that the count of copies in flight is the same on the last rows.
__device__ inline void fetch_value_row(const Problem& p, const Patch& patch, int row, Shared& shared) {
  constexpr int kCellThreads = kValueDepth / 4, kStep = kThreads / kCellThreads;
  if (row < patch.end_row) {
    const int channel = threadIdx.x % kCellThreads * 4, first = threadIdx.x / kCellThreads;
    const float* from = p.value(0, patch.origin.y + row, patch.head) + channel;
    float* to = &shared.values[row % kValueStages][first][channel];
#pragma unroll
    for (int step = 0; step < kPatchSide; step += kStep) {
      const int x = patch.origin.x + first + step;
      if (first + step >= kPatchSide) break;
      if (x >= 0 && x < p.cells.x) fetch4(to + step * kValueDepth, from + size_t(x) * (p.heads * kValueDepth));
      else clear4(to + step * kValueDepth);
    }
  }
  __pipeline_commit();
}

using Scores = float[kTeam][kLaneTaps];

__device__ inline void multiply_scores(const Shared& shared, const Shared::PerWarp& mine, Scores& scores) {
  const int team = lane_id() / kTeam, member = lane_id() % kTeam;
#pragma unroll 1  // Unrolled, the loads are hoisted and the 128 sums spill.
  for (int d = 0; d < kKeyDepth; d += 2) {
    float2 queries[kTeam];
#pragma unroll
    for (int c = 0; c < kTeam; ++c) queries[c] = load2(&mine.queries[c * kTeams + team][d]);
#pragma unroll
    for (int t = 0; t < kLaneTaps; ++t) {
      const float2 key = load2(&shared.keys[t * kTeam + member][d]);
#pragma unroll
      for (int c = 0; c < kTeam; ++c) scores[c][t] = fmaf(queries[c].x, key.x, scores[c][t]);
#pragma unroll
      for (int c = 0; c < kTeam; ++c) scores[c][t] = fmaf(queries[c].y, key.y, scores[c][t]);
    }
  }
}

// Bit t says whether this lane's tap t is in the window that starts at `start` within the patch.
struct WindowMasks {
  static constexpr int kStarts = binning::kTileSide + 1;
  unsigned long long columns = 0, rows = 0;  // kLaneTaps bits for each start

  __device__ WindowMasks() {
#pragma unroll
    for (int member = 0; member < kTeam; ++member) {
      if (member != lane_id() % kTeam) continue;
      columns = along(member, true);
      rows = along(member, false);
    }
  }

  __device__ unsigned at(int2 start) const { return columns >> start.x * kLaneTaps & rows >> start.y * kLaneTaps; }

  // Folds to a constant.
  __device__ static unsigned long long along(int member, bool across) {
    unsigned long long bits = 0;
#pragma unroll
    for (int bit = 0; bit < kStarts * kLaneTaps; ++bit) {
      const int tap = bit % kLaneTaps * kTeam + member, start = bit / kLaneTaps;
      const int place = across ? tap % kPatchSide : tap / kPatchSide;
      if (place >= start && place < start + kKernel) bits |= 1ull << bit;
    }
    return bits;
  }
};

// Turns one corner's scores into unnormalised softmax terms, and returns their sum.
__device__ inline float exponentiate(float (&scores)[kLaneTaps], unsigned window) {
  constexpr float kScaleInBits = 0.125f * 1.44269504088896341f;  // log2(e) / sqrt(kKeyDepth)
  float largest = -INFINITY, total = 0.0f;
#pragma unroll
  for (int t = 0; t < kLaneTaps; ++t) {
    if (!(window >> t & 1)) scores[t] = -INFINITY;
    largest = fmaxf(largest, scores[t]);
  }
  largest = lanes_max<kTeam>(largest);
#pragma unroll
  for (int t = 0; t < kLaneTaps; ++t) total += scores[t] = exp2f((scores[t] - largest) * kScaleInBits);
  return lanes_sum<kTeam>(total);
}

__device__ inline void merge_corners(Scores& scores, const Corner& corner, const Patch& patch,
                                     Shared::PerWarp& mine) {
  const int team = lane_id() / kTeam, member = lane_id() % kTeam;
  const int2 start = {corner.cell.x - kKernel / 2 - patch.origin.x, corner.cell.y - kKernel / 2 - patch.origin.y};
  const WindowMasks masks;
  float shares[kTeam];
#pragma unroll
  for (int c = 0; c < kTeam; ++c) {
    const auto of_corner = [c](auto value) { return __shfl_sync(kAllLanes, value, c, kTeam); };
    const unsigned window = masks.at({of_corner(start.x), of_corner(start.y)});
    shares[c] = of_corner(corner.weight) / exponentiate(scores[c], window);
  }
#pragma unroll
  for (int t = 0; t < kLaneTaps; ++t) {
    float2 merged = {};
#pragma unroll
    for (int c = 0; c < kCorners; ++c) {
      merged.x = fmaf(shares[c], scores[c][t], merged.x);
      merged.y = fmaf(shares[kCorners + c], scores[kCorners + c][t], merged.y);
    }
    *reinterpret_cast<float2*>(&mine.weights[t * kTeam + member][2 * team]) = merged;
  }
}

// A lane sums four channels in each half of the head, for all of the warp's points.
constexpr int kHalf = kValueDepth / 2;
using Sums = float4[kWarpPoints][2];

__device__ inline void add_scaled(float4& sum, float weight, const float4& value) {
  sum = {fmaf(weight, value.x, sum.x), fmaf(weight, value.y, sum.y), fmaf(weight, value.z, sum.z),
         fmaf(weight, value.w, sum.w)};
}

__device__ inline void add_value_row(const Shared& shared, const Shared::PerWarp& mine, int row, Sums& sums) {
#pragma unroll
  for (int column = 0; column < kPatchSide; ++column) {
    const float* value = &shared.values[row % kValueStages][column][4 * lane_id()];
    const float* tap = mine.weights[row * kPatchSide + column];
    const float4 low = load4(value), high = load4(value + kHalf), a = load4(tap), b = load4(tap + 4);
    const float weights[kWarpPoints] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
#pragma unroll
    for (int i = 0; i < kWarpPoints; ++i) {
      add_scaled(sums[i][0], weights[i], low);
      add_scaled(sums[i][1], weights[i], high);
    }
  }
}

// Streaming stores, which leave K and V in the L2 cache.
__device__ inline void store_sums(const Problem& p, const Sums& sums, int point, int points, int head) {
#pragma unroll
  for (int i = 0; i < kWarpPoints; ++i) {
    if (i >= points) break;
    float* out = p.output(__shfl_sync(kAllLanes, point, i * kCorners), head) + 4 * lane_id();
    __stcs(reinterpret_cast<float4*>(out), sums[i][0]);
    __stcs(reinterpret_cast<float4*>(out + kHalf), sums[i][1]);
  }
}

__device__ inline Patch patch_of(const Problem& p, const binning::Bins& bins, int tile, int head) {
  const int2 origin = {tile % bins.tiles_across * binning::kTileSide - kKernel / 2,
                       tile / bins.tiles_across * binning::kTileSide - kKernel / 2};
  return {origin, head, max(0, -origin.y), min(kPatchSide, p.cells.y - origin.y)};
}

__global__ void __launch_bounds__(kThreads, kBlocksPerMultiprocessor)
    sample(const Problem p, const binning::Bins bins) {
  extern __shared__ Shared memory[];
  Shared& shared = memory[0];
  const size_t chunk_index = blockIdx.x / p.heads;
  const binning::Chunk chunk = bins.chunks[chunk_index];
  if (chunk.points == 0) return;
  const Patch patch = patch_of(p, bins, chunk.tile, blockIdx.x % p.heads);

  // Rotated, so that short chunks do not all load the same one of the four warp schedulers.
  const int warp = (threadIdx.x / kWarp + blockIdx.x) % kWarps;
  const int points = chunk.points - warp * kWarpPoints;
  const bool busy = points > 0;  // An idle warp still helps to fetch.
  Shared::PerWarp& mine = shared.warps[warp];

  // Lanes beyond the last point repeat it, and store nothing.
  const int slot = min(warp * kWarpPoints + lane_id() / kCorners, chunk.points - 1);
  const int point = bins.slots[chunk_index * binning::kChunkPoints + slot];
  fetch_keys(p, patch, shared);
  const Corner corner = corner_of(p, point, lane_id() % kCorners);
  if (busy) fetch_queries(p, corner.pixel, patch.head, mine);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();

  Scores scores = {};
  if (busy) multiply_scores(shared, mine, scores);
  __syncthreads();  // The values take the keys' place.
  for (int ahead = 0; ahead < kValueStages - 1; ++ahead) fetch_value_row(p, patch, patch.first_row + ahead, shared);
  if (busy) merge_corners(scores, corner, patch, mine);

  Sums sums = {};
  for (int row = patch.first_row; row < patch.end_row; ++row) {
    __pipeline_wait_prior(kValueStages - 2);
    __syncthreads();
    fetch_value_row(p, patch, row + kValueStages - 1, shared);
    if (busy) add_value_row(shared, mine, row, sums);
  }
  store_sums(p, sums, point, points, patch.head);
}

inline bool fits(const Problem& p, int device) {
  const auto aligned = [](const float* data) { return reinterpret_cast<uintptr_t>(data) % sizeof(float4) == 0; };
  int shared_bytes = 0, has_pools = 0;
  cudaDeviceGetAttribute(&shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
  cudaDeviceGetAttribute(&has_pools, cudaDevAttrMemoryPoolsSupported, device);
  return p.kernel == kKernel && p.key_depth == kKeyDepth && p.value_depth == kValueDepth && aligned(p.q) &&
         aligned(p.k) && aligned(p.v) && aligned(p.out) && has_pools && size_t(shared_bytes) >= sizeof(Shared);
}

inline cudaError_t launch(const Problem& p, int device, cudaStream_t stream) {
  if (auto error = cudaFuncSetAttribute(sample, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Shared)))
    return error;
  binning::Sorter sorter(stream);
  if (auto error = sorter.sort(p, device)) return error;
  sample<<<sorter.bins().max_chunks * p.heads, kThreads, sizeof(Shared), stream>>>(p, sorter.bins());
  return cudaGetLastError();
}

}  // namespace naf::tiled
