"""Reads, classifies and counts the machine code that JIT compilers emit."""
