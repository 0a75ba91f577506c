"""What each arm costs against the baseline: the folders of matrix, exec, micro and guest."""
