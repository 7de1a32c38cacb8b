"""The Linux back end. docs/architecture.md follows a process through it."""
