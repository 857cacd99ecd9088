// Flip a picture left to right. Pixel (row, col) is at [row * cols + col].
// Blocks are 16 x 16 threads, and the grid's x covers the columns and its y the rows.
__global__ void mirror(float* out, const float* picture, int rows, int cols) {
  // BEGIN SOLUTION
  int col = blockIdx.x * blockDim.x + threadIdx.x;
  int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row < rows && col < cols) out[row * cols + col] = picture[row * cols + cols - 1 - col];
  // END SOLUTION
}
