// Neighbourhood attention, sampled bilinearly at sparse points.
//
//   nvcc -O3 -std=c++17 -shared -Xcompiler -fPIC -arch=native sampler.cu -o libnaf.so

#include <cstdint>

#include "general.cuh"
#include "problem.cuh"
#include "tiled.cuh"

namespace {

// These keep every index within an int, every coordinate exact in a float, and every grid launchable.
constexpr uint32_t kMaxSide = 1 << 15;
constexpr uint32_t kMaxHeads = 1 << 10;
constexpr uint32_t kMaxChannels = 1 << 20;
constexpr uint64_t kMaxPointHeads = 1 << 30;

bool splits_evenly(uint32_t whole, uint32_t parts, uint32_t limit) {
  return parts > 0 && whole > 0 && whole <= limit && whole % parts == 0;
}

}  // namespace

// Queues the work on `stream` and returns a cudaError_t: cudaErrorInvalidValue for a shape it does not support.
// The name is that of the upstream kernel, so that either library can stand in for the other.
extern "C" int makepad_cuda_pixal_naf_sample_f32(const float* q, const float* k, const float* v, const float* uv,
                                                 float* out, uint32_t points, uint32_t width, uint32_t height,
                                                 uint32_t low_width, uint32_t low_height, uint32_t heads,
                                                 uint32_t key_channels, uint32_t value_channels, uint32_t kernel,
                                                 cudaStream_t stream) {
  const bool supported = splits_evenly(width, low_width, kMaxSide) && splits_evenly(height, low_height, kMaxSide) &&
                         splits_evenly(key_channels, heads, kMaxChannels) &&
                         splits_evenly(value_channels, heads, kMaxChannels) && heads <= kMaxHeads &&
                         uint64_t(points) * heads <= kMaxPointHeads && kernel % 2 == 1 &&
                         kernel <= naf::general::kMaxKernel;
  if (!supported) return cudaErrorInvalidValue;
  if (points == 0) return cudaSuccess;
  if (!q || !k || !v || !uv || !out) return cudaErrorInvalidValue;

  const naf::Problem problem = {q, k, v, uv, out,
                                int(points),
                                make_int2(width, height),
                                make_int2(low_width, low_height),
                                make_int2(width / low_width, height / low_height),
                                int(heads),
                                int(key_channels / heads),
                                int(value_channels / heads),
                                int(kernel)};
  int device;
  if (auto error = cudaGetDevice(&device)) return error;
  if (naf::tiled::fits(problem, device)) return naf::tiled::launch(problem, device, stream);
  return naf::general::launch(problem, stream);
}
