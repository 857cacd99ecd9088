"""CUDA C++ to PTX, cubin, signature and resource use. Needs NVRTC, but no driver."""
