"""`jitcost guest`: a study whose arms are kernels and boot lines, each booted in QEMU."""
