"""JSON encoding of Dash components. Plotly's encoder, which Dash uses, runs in Python and is ten times slower."""

import hashlib
from typing import Any

import orjson
from dash.development.base_component import Component
from plotly.io.json import to_json_plotly


def encode_json(value: Any) -> bytes:
    """Encode `value`, which may contain Dash components and NumPy arrays, as JSON."""
    return orjson.dumps(value, _convert_unsupported_value, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)


def to_json_compatible(value: Any) -> Any:
    """Convert `value` to dictionaries, lists and scalars, which Dash encodes much faster than components."""
    return orjson.loads(encode_json(value))


def compute_json_hash(value: Any) -> str:
    """Return a 64-bit hash of the JSON encoding of `value`, in hexadecimal."""
    return hashlib.blake2b(encode_json(value), digest_size=8).hexdigest()


def _convert_unsupported_value(value: Any) -> Any:
    """Convert a `value` that orjson cannot encode to one that it can."""
    if not isinstance(value, Component):
        return orjson.loads(to_json_plotly(value))
    # `Component.to_plotly_json` is slower, since it looks up each of about a hundred possible properties.
    props = {name: prop for name, prop in vars(value).items() if not name.startswith(("_", "available_"))}
    return {"props": props, "type": value._type, "namespace": value._namespace}
