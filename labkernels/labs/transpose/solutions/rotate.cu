// Turn a picture a quarter turn anticlockwise: out[cols - 1 - c][r] = a[r][c]. `out` has `cols` rows.
// A block is 32 x 32 threads, and there is one for each 32 x 32 tile of `a`, with x across it.
__global__ void rotate(float* out, const float* a, int rows, int cols) {
  // BEGIN SOLUTION
  __shared__ float tile[32][33];
  int top = blockIdx.y * 32, left = blockIdx.x * 32, x = threadIdx.x, y = threadIdx.y;
  if (top + y < rows && left + x < cols) tile[y][x] = a[(top + y) * cols + left + x];
  __syncthreads();
  if (top + x < rows && left + y < cols) out[(cols - 1 - left - y) * rows + top + x] = tile[x][y];
  // END SOLUTION
}
