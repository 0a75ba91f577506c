"""Which checks carry their guard, and what a patch has lost: the folders of guards."""
