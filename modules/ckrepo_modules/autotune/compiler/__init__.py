"""`autotune --compiler-flags`: finds the few flags of GCC or Clang that make a variant better."""
