// out[row][col] = a[row][col] + bias[row], for a matrix stored row by row.
// The launch is always 8 blocks of 64 threads. Share the work out as you like.
__global__ void add_to_rows(float* out, const float* a, const float* bias, int rows, int cols) {
  // BEGIN SOLUTION
  for (int row = blockIdx.x; row < rows; row += gridDim.x) {
    float b = bias[row];
    for (int col = threadIdx.x; col < cols; col += blockDim.x) out[row * cols + col] = a[row * cols + col] + b;
  }
  // END SOLUTION
}
