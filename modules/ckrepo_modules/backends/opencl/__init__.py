"""OpenCL devices, timed by profiling events."""
