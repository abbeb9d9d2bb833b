// One call's arguments, and where a point falls on the image.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>

namespace naf {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffffu;
constexpr int kCorners = 4;

// A pixel is a position of Q; a cell is a position of K and V. All tensors are row-major, channels last.
struct Problem {
  const float* q;   // [pixels.y, pixels.x, heads, key_depth]
  const float* k;   // [cells.y, cells.x, heads, key_depth]
  const float* v;   // [cells.y, cells.x, heads, value_depth]
  const float* uv;  // [points, 2]
  float* out;       // [points, heads, value_depth]
  int points;
  int2 pixels;
  int2 cells;
  int2 dilation;  // pixels per cell
  int heads;
  int key_depth;
  int value_depth;
  int kernel;

  __device__ bool has_cell(int x, int y) const { return x >= 0 && x < cells.x && y >= 0 && y < cells.y; }

  __device__ const float* query(int pixel, int head) const {
    return q + (size_t(pixel) * heads + head) * key_depth;
  }
  __device__ const float* key(int x, int y, int head) const {
    return k + (size_t(y * cells.x + x) * heads + head) * key_depth;
  }
  __device__ const float* value(int x, int y, int head) const {
    return v + (size_t(y * cells.x + x) * heads + head) * value_depth;
  }
  __device__ float* output(int point, int head) const {
    return out + (size_t(point) * heads + head) * value_depth;
  }
};

// One of the four pixels that a point interpolates.
struct Corner {
  int pixel;
  int2 cell;
  float weight;
};

// Rounds as grid_sample(2 * uv - 1) does: on a wide image, one ulp here is more than the tolerance.
// fmaxf also sends NaN to 0, so no coordinate can index out of bounds.
__device__ inline float pixel_coordinate(float unit, int size) {
  const float shifted = __fadd_rn(fmaf(unit, 2.0f, -1.0f), 1.0f);
  return fminf(fmaxf(fmaf(shifted, size, -1.0f) * 0.5f, 0.0f), size - 1);
}

// Bit 0 of `which` picks the right-hand pixel, and bit 1 the lower one.
__device__ inline Corner corner_of(const Problem& p, int point, int which) {
  const float x = pixel_coordinate(p.uv[2 * size_t(point)], p.pixels.x);
  const float y = pixel_coordinate(p.uv[2 * size_t(point) + 1], p.pixels.y);
  const int left = int(x), top = int(y);
  const int right = which & 1, down = which >> 1;
  const int column = min(left + right, p.pixels.x - 1);
  const int row = min(top + down, p.pixels.y - 1);
  const float weight = (right ? x - left : left + 1 - x) * (down ? y - top : top + 1 - y);
  return {row * p.pixels.x + column, {column / p.dilation.x, row / p.dilation.y}, weight};
}

// Reductions over aligned groups of `Lanes` lanes. Every lane gets the same bits.
template <int Lanes>
__device__ inline float lanes_max(float value) {
#pragma unroll
  for (int step = Lanes / 2; step > 0; step /= 2) value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, step));
  return value;
}

template <int Lanes>
__device__ inline float lanes_sum(float value) {
#pragma unroll
  for (int step = Lanes / 2; step > 0; step /= 2) value += __shfl_xor_sync(kAllLanes, value, step);
  return value;
}

__host__ __device__ constexpr int ceil_div(int value, int divisor) { return (value + divisor - 1) / divisor; }

}  // namespace naf
