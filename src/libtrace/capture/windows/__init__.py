"""The back end for x86-64 Windows. docs/architecture.md tells how it gets in."""
