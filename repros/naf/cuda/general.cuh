// The sampler for any supported shape: a block per point and head, a warp per corner.
#pragma once

#include "problem.cuh"

namespace naf::general {

constexpr int kMaxKernel = 15;
constexpr int kThreads = kCorners * kWarp;
// The corners' windows are at most one cell apart, so one more row and column covers all four.
constexpr int kMaxTaps = (kMaxKernel + 1) * (kMaxKernel + 1);

// The warp's corner's softmax, times its bilinear weight, over the window that starts at `origin`.
__device__ inline void corner_weights(const Problem& p, const Corner& corner, int2 origin, int head,
                                      float* weights) {
  const int lane = threadIdx.x % kWarp, side = p.kernel + 1, radius = p.kernel / 2;
  const float* query = p.query(corner.pixel, head);
  const float scale = 1.0f / sqrtf(p.key_depth);
  float largest = -INFINITY;
  for (int tap = lane; tap < side * side; tap += kWarp) {
    const int x = origin.x + tap % side, y = origin.y + tap / side;
    const bool in_window = abs(x - corner.cell.x) <= radius && abs(y - corner.cell.y) <= radius;
    float score = in_window ? 0.0f : -INFINITY;
    if (in_window && p.has_cell(x, y)) {
      const float* key = p.key(x, y, head);
      for (int d = 0; d < p.key_depth; ++d) score = fmaf(query[d], key[d], score);
    }
    weights[tap] = score * scale;
    largest = fmaxf(largest, weights[tap]);
  }
  largest = lanes_max<kWarp>(largest);
  float total = 0.0f;
  for (int tap = lane; tap < side * side; tap += kWarp) total += weights[tap] = expf(weights[tap] - largest);
  const float share = corner.weight / lanes_sum<kWarp>(total);
  for (int tap = lane; tap < side * side; tap += kWarp) weights[tap] *= share;
}

__global__ void __launch_bounds__(kThreads) sample(const Problem p) {
  __shared__ float weights[kCorners][kMaxTaps];
  const int point = blockIdx.x, head = blockIdx.y, warp = threadIdx.x / kWarp, side = p.kernel + 1;
  const int2 first = corner_of(p, point, 0).cell;
  const int2 origin = {first.x - p.kernel / 2, first.y - p.kernel / 2};

  corner_weights(p, corner_of(p, point, warp), origin, head, weights[warp]);
  __syncthreads();
  for (int tap = threadIdx.x; tap < side * side; tap += kThreads)
    weights[0][tap] += weights[1][tap] + weights[2][tap] + weights[3][tap];
  __syncthreads();

  for (int channel = threadIdx.x; channel < p.value_depth; channel += kThreads) {
    float sum = 0.0f;
    for (int y = max(origin.y, 0); y < min(origin.y + side, p.cells.y); ++y)
      for (int x = max(origin.x, 0); x < min(origin.x + side, p.cells.x); ++x)
        sum = fmaf(weights[0][(y - origin.y) * side + x - origin.x], p.value(x, y, head)[channel], sum);
    p.output(point, head)[channel] = sum;
  }
}

inline cudaError_t launch(const Problem& p, cudaStream_t stream) {
  sample<<<dim3(p.points, p.heads), kThreads, 0, stream>>>(p);
  return cudaGetLastError();
}

}  // namespace naf::general
