"""What all kinds share: the summary of the arms, the evidence, and the base of every report."""
