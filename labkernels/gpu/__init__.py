"""Everything that touches a real GPU: discovery, the worker process, launches and the timer."""
