"""Many fits as one run that resumes: its folder, its workers and its time limit."""
