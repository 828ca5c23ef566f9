"""What OpenCL and CUDA variants share: arguments, options, includes and macros."""
