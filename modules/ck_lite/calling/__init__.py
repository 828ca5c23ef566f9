"""`ck_lite.kernel`: runs a program in the caller's process, on the caller's arrays."""
