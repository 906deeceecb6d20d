"""The labeling page's server. The pool is encoded, and the model learns, behind its answers."""

import logging
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel

from raysst.core.errors import InputError, RaysstError
from raysst.core.storage import StoragePath
from raysst.data.writers import escaping_formulas, write_table
from raysst.project.project import Project
from raysst.serve.guard import Guard
from raysst.serve.pages import add_page

log = logging.getLogger("raysst")

_SHOWN, _START = 100, 300  # past answers at a time, and characters of a listed text
_PAUSE = 0.25  # seconds, between looks at whether there is something to learn
_FEW, _PATIENCE = 5, 3.0  # the model learns after so many changes, or seconds after any


class Asker(BaseModel):
    who: str


class Answer(BaseModel):
    id: str
    label: list[str] | None = None  # empty: no class. None: take the answer back
    skip: bool = False


class Query(BaseModel):
    query: str


class Change(BaseModel):
    name: str
    description: str = ""
    old: str | None = None  # the class to rename or merge


class Background:
    """Two threads: one encodes, and one learns."""

    def __init__(self, project: Project) -> None:
        self._project, self._stopped = project, threading.Event()
        self.changes, self.failure = _FEW, ""
        project.waits = False

    @contextmanager
    def running(self) -> Iterator[None]:
        threads = [threading.Thread(target=work) for work in (self._encode, self._learn)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stopped.set()
            for thread in threads:
                thread.join()

    def _encode(self) -> None:
        while not self._stopped.is_set() and self._tried(self._project.encode_more):
            self.changes += not self.changes

    def _learn(self) -> None:
        waited = 0.0
        while not self._stopped.wait(_PAUSE):
            waited += _PAUSE * bool(self.changes)
            if self.changes >= _FEW or waited >= _PATIENCE:
                self.changes, waited = 0, 0.0
                self._tried(self._project.learn)

    def _tried(self, work: Callable[[], bool | None]) -> bool | None:
        """Labeling goes on without a model, and the page says why."""
        try:
            return work()
        except Exception as error:
            if str(error) != self.failure:
                log.warning(f"The model is not up to date: {error}")
            self.failure = str(error)
            return False


def app_for(project: Project, background: Background, guard: Guard) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.add_middleware(guard.around, public=add_page(app, "annotate"))

    @app.exception_handler(RaysstError)
    async def refuse(_: Request, error: RaysstError) -> Response:
        return JSONResponse({"error": str(error)}, 400 if isinstance(error, InputError) else 500)

    @app.get("/status")
    def status() -> dict[str, Any]:
        found = project.status()  # JavaScript sorts an object's keys where they are numbers
        more = {"name": Path(project.path).name, "order": list(found["classes"])}
        return found | more | {"failure": background.failure}

    @app.post("/next")
    def following(asker: Asker) -> dict[str, Any] | None:
        for row in project.next(who=asker.who).to_dict("records"):
            suggestion = row["suggestion"]
            names = [suggestion] * bool(suggestion) if isinstance(suggestion, str) else suggestion
            given = project.noisy_label(row["id"]) if row["picked"] == "suspect" else []
            return shown(row["id"]) | {"picked": row["picked"], "suggestion": names, "given": given}
        return None

    @app.get("/row")
    def shown(id: str) -> dict[str, Any]:
        cells = project.cells(id).items()
        return {"id": id, "cells": [[name, str(cell)] for name, cell in cells if cell is not None]}

    @app.post("/answer")
    def store(answer: Answer) -> None:
        project.skip([answer.id]) if answer.skip else project.label({answer.id: answer.label})
        background.changes += 1

    @app.post("/search")
    def search(asked: Query) -> list[Any]:
        return _listed(project.search(asked.query))

    @app.get("/groups")
    def groups() -> list[Any]:
        found = project.groups()
        starts = [[text[:_START] for text in texts] for texts in found["texts"]]
        return list(found.assign(texts=starts).to_dict("records"))

    @app.get("/answers")
    def answers(start: int = 0) -> list[Any]:
        return _listed(project.answers().drop(columns="doubt")[start : start + _SHOWN])

    @app.post("/classes")
    def change(asked: Change) -> None:
        if asked.old is None:
            project.add_class(asked.name, asked.description)
        else:
            project.rename_class(asked.old, asked.name)
        background.changes += _FEW

    @app.get("/labels.csv")
    def download() -> Response:
        with tempfile.TemporaryDirectory() as folder:
            place = StoragePath.of(folder) / "labels.csv"
            write_table(escaping_formulas([project.labels()], place), place)
            return Response(place.read(), media_type="text/csv")

    return app


def _listed(rows: pd.DataFrame) -> list[Any]:
    starts = {name: rows[name].str[:_START] for name in ("text", "text_pair") if name in rows}
    return list(rows.assign(**starts).to_dict("records"))
