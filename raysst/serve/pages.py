"""A page and its files, from `raysst/pages`. They hold no data, and load nothing from elsewhere."""

from collections.abc import Callable
from importlib.resources import files

from fastapi import FastAPI
from fastapi.responses import Response

_KINDS = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def add_page(app: FastAPI, name: str) -> list[str]:
    """At `/`. Returns the paths, which need no token."""
    names = {"/": f"{name}.html"} | {f"/{k}": k for k in ("style.css", "page.js", f"{name}.js")}
    for path, file in names.items():
        app.get(path, include_in_schema=False)(_sending(file))
    return list(names)


def _sending(file: str) -> Callable[[], Response]:
    content, kind = (files("raysst") / "pages" / file).read_bytes(), file.partition(".")[2]
    return lambda: Response(content, headers=_HEADERS, media_type=_KINDS[kind])
