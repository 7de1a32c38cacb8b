"""Writes the JSON Schemas in docs/ from the types that libtrace reads and writes, one type to a line.

Usage: python scripts/write_schemas.py [FOLDER]
"""

import functools
import json
import operator
import sys
from pathlib import Path

import msgspec

from libtrace.events import EVENT_TYPES
from libtrace.findings import Report

TYPES = {"report": Report, "trace": functools.reduce(operator.or_, EVENT_TYPES)}

if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "docs"
    for name, kind in TYPES.items():
        schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(kind)}
        types = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in schema.pop("$defs").items())
        (folder / f"{name}.schema.json").write_text(f'{json.dumps(schema)[:-1]}, "$defs": {{\n{types}\n}}}}\n')
