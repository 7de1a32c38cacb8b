"""Words for the places of a search."""

import itertools
import posixpath

from libtrace.model.search import SYSTEM, Place

FOLDERS_SHOWN = 8


def _folder(place: Place) -> str:
    return place.folder if "\\" in place.folder else posixpath.normpath(place.folder)


def place_words(place: Place) -> str:
    """`LD_LIBRARY_PATH (/opt/lib)`."""
    return f"{place.rule} ({_folder(place)})" if place.folder else place.rule


def places_words(places: list[Place]) -> str:
    parts = []
    for rule, group in itertools.groupby(places, key=lambda place: place.rule):
        folders = list(dict.fromkeys(_folder(place) for place in group if place.folder and rule != SYSTEM))
        more = f" and {len(folders) - FOLDERS_SHOWN} more" * (len(folders) > FOLDERS_SHOWN)
        parts.append(f"{rule} ({', '.join(folders[:FOLDERS_SHOWN])}{more})" if folders else rule)
    return "; ".join(parts)
