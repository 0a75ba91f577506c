"""From a study file and the command line to the arms that will be launched."""
