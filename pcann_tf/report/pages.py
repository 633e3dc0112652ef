"""Self-contained HTML pages."""

import base64
import io
from collections.abc import Callable
from typing import Any

import jinja2

MEDIA_TYPES = {"png": "image/png", "svg": "image/svg+xml"}


def address(save: Callable[..., Any], kind: str = "png") -> str:
    """What `save` writes, as a data URL."""
    buffer = io.BytesIO()
    save(buffer, format=kind)
    return f"data:{MEDIA_TYPES[kind]};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def render(template: str, **values: Any) -> str:
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    return pages.get_template(template).render(**values)
