"""The machine code of each arm: the folders of asm."""
