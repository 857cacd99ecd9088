"""One module for each command of `labkernels`; cli.py parses their arguments."""
