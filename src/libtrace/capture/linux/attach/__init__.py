"""Joins a running process. Whenever libtrace dies, the process is in a state from which it goes on by itself."""
