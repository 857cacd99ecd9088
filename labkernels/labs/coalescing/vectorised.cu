// Copies `bytes` bytes. Each thread moves one Chunk, from 1 byte (unsigned char) up to
// 16 (uint4), with a single load and a single store.
template <typename Chunk>
__global__ void copy_chunks(unsigned char* out, const unsigned char* in, size_t bytes) {
  size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
  size_t chunks = bytes / sizeof(Chunk);
  if (i < chunks) {
    // Both pointers must be multiples of sizeof(Chunk). A fresh allocation always is.
    reinterpret_cast<Chunk*>(out)[i] = reinterpret_cast<const Chunk*>(in)[i];
  } else if (i == chunks) {
    // One more thread takes the few bytes that do not fill a chunk.
    for (size_t b = chunks * sizeof(Chunk); b < bytes; ++b) out[b] = in[b];
  }
}
