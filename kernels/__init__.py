"""OpenCL C sources of the bundled programs."""
