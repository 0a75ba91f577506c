"""`explain`: which functions pay for a mitigation, and what taking its sequences out of the live code wins."""
