"""Facts from this machine that make a trace self-contained: symbols and source lines."""

from libtrace.enrich.enricher import Enricher
from libtrace.enrich.files import LibraryFiles

__all__ = ["Enricher", "LibraryFiles"]
