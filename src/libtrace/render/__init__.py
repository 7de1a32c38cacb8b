"""A report as text, JSON, Markdown or a timeline. Each format reads the report alone."""
