"""Facts from this machine that make a trace self-contained: symbols and source lines."""
