"""The back end for macOS. It has not run on a Mac: docs/macos.md says how it is tested."""
