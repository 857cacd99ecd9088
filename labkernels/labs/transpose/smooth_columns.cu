// Deriche's recursive approximation to a Gaussian blur, along columns. Each output comes from the
// two before it, so the work per pixel is the same for any sigma. One thread walks one column:
// the lanes of a warp stay side by side in a row, and every access is coalesced.
__global__ void smooth_columns(float* __restrict__ out, const float* __restrict__ in, int rows, int cols,
                               float sigma) {
  int col = blockIdx.x * blockDim.x + threadIdx.x;
  if (col >= cols) return;
  in += col, out += col;

  float alpha = 2 / sigma, e = expf(-alpha);
  float k = (1 - e) * (1 - e) / (1 + 2 * alpha * e - e * e);
  float a0 = k, a1 = k * e * (alpha - 1), a2 = k * e * (alpha + 1), a3 = -k * e * e;
  float b1 = 2 * e, b2 = -e * e, gain = 1 / ((1 - e) * (1 - e));

  // A walk has few threads, so each must keep many loads in flight: it fetches BATCH rows at once.
  constexpr int BATCH = 32;
  float x[BATCH], down[BATCH];

  // Downwards, starting as if the first row went on for ever.
  float x1 = in[0], y1 = x1 * (a0 + a1) * gain, y2 = y1;
  for (int top = 0; top < rows; top += BATCH) {
    for (int j = 0; j < BATCH; ++j) x[j] = in[min(top + j, rows - 1) * cols];
    for (int j = 0; j < BATCH; ++j) {
      float y = a0 * x[j] + a1 * x1 + b2 * y2 + b1 * y1;
      if (top + j < rows) out[(top + j) * cols] = y;
      x1 = x[j], y2 = y1, y1 = y;
    }
  }

  // Upwards, adding the other half of the bell.
  float x2 = x1;
  y2 = y1 = x1 * (a2 + a3) * gain;
  for (int bottom = rows - 1; bottom >= 0; bottom -= BATCH) {
    for (int j = 0; j < BATCH; ++j) {
      int at = max(bottom - j, 0) * cols;
      x[j] = in[at], down[j] = out[at];
    }
    for (int j = 0; j < BATCH; ++j) {
      float y = a2 * x1 + a3 * x2 + b2 * y2 + b1 * y1;
      if (bottom - j >= 0) out[(bottom - j) * cols] = down[j] + y;
      x2 = x1, x1 = x[j], y2 = y1, y1 = y;
    }
  }
}
