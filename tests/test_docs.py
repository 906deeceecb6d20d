import re
from dataclasses import fields
from pathlib import Path

import pytest

import raysst
from raysst.core.settings import PretrainSettings, RstSettings, WctSettings
from raysst.data.task import Task
from raysst.methods.registry import METHODS
from tests import topics
from tests.tiny import save_tiny_encoder

ROOT = Path(__file__).parents[1]


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.ray
def test_the_python_examples_run(tiny, cli, tmp_path, monkeypatch, capsys):
    """With the tiny encoder in a folder of the default model's name."""
    monkeypatch.chdir(tmp_path)
    Path(RstSettings.model).parent.mkdir()
    Path(RstSettings.model).symlink_to(tiny)
    topics.table(30, 0).to_csv("labeled.csv", index=False)
    topics.table(60, 1).to_csv("pool.csv", index=False)
    [readme] = examples("README.md")
    exec(readme, {})
    assert "labels-only" in capsys.readouterr().out
    exec(examples("docs/annotate.md")[0], {})
    assert capsys.readouterr().out == "1\n"
    assert cli("export", "run", "--onnx").code == 0
    for example in examples("docs/how-to.md")[:2]:
        exec(example, {})
        assert capsys.readouterr().out.strip("[]'\n") in topics.TOPICS


@pytest.mark.parametrize(
    ("settings", "other"),
    [(RstSettings, "WCT|Pre"), (WctSettings, "RST|Pre"), (PretrainSettings, "RST|WCT")],
)
def test_every_setting_is_documented_with_its_default(settings, other):
    page = (ROOT / "docs/settings.md").read_text("utf-8")
    page = re.sub(f"## ({other}).*?(?=##|$)", "", page, flags=re.DOTALL)
    rows = dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", page, re.M))
    for field in fields(settings):
        shown = "unset" if field.default is None else str(field.default)
        shown = ", ".join(field.default) if isinstance(field.default, tuple) else shown
        by_family = dict(re.findall(r"(RST|WCT) ([^;]+)", cell := rows[field.name.rstrip("_")]))
        assert by_family.get(settings.family.upper(), cell).lower() == shown.lower(), field.name


def test_every_function_in_the_equation_map_exists():
    mapped = re.findall(
        r"`([\w/]+\.py)`: ((?:`\w+`(?:, )?)+)", (ROOT / "docs/methods.md").read_text("utf-8")
    )
    assert len(mapped) > 10
    for path, names in mapped:
        defined = re.findall(r"^ *(?:def|class) (\w+)", (ROOT / "raysst" / path).read_text(), re.M)
        assert set(re.findall(r"\w+", names)) <= set(defined)


def test_the_example_of_a_new_method_ships(given, monkeypatch):
    example, defined = examples("docs/development.md")[0], {}
    exec(example, defined)
    monkeypatch.setitem(METHODS, "relabel", defined["Relabel"])
    run = raysst.rst(**given("rst", frozen=True) | {"method": "relabel"})
    assert run.metrics["scores"]["relabel"]["accuracy"] > 0.8


def test_the_example_of_a_new_target_is_learned(given, finished, files, monkeypatch):
    exec(examples("docs/development.md")[1], defined := {})
    smoothed = property(lambda task: defined["Smoothed"](tuple(task.classes.names)))
    monkeypatch.setattr(Task, "target", smoothed)
    run = raysst.rst(**given("rst"))
    assert run.metrics["scores"]["rst"]["accuracy"] > 0.8
    plain = finished["rst"].use("rst").predict_proba(files.test)
    assert abs(run.use("rst").predict_proba(files.test) - plain).max() > 0.01


def test_the_example_of_a_new_member_teaches(files, tmp_path, monkeypatch):
    """The encoder knows none of the topics' words, so only the hashed words can be right."""
    monkeypatch.chdir(tmp_path)
    Path(RstSettings.model).mkdir(parents=True)
    save_tiny_encoder(Path(RstSettings.model), ["the a of and"])
    Path("labeled.csv").symlink_to(files.labeled)
    Path("pool.csv").symlink_to(files.unlabeled)
    exec(examples("docs/development.md")[2], defined := {})
    scores = defined["evaluation"].metrics()["scores"]
    assert scores["committee"]["accuracy"] > 0.7 > 0.5 > scores["labels-only"]["accuracy"]
    assert len(defined["predictor"].classifiers) == 1


def test_every_link_leads_to_a_heading():
    for page in (ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")):
        for name, anchor in re.findall(r"\]\(([\w./-]*)#([\w-]+)\)", page.read_text("utf-8")):
            text = (page.parent / name if name else page).read_text("utf-8")
            headings = re.findall(r"^#+ (.*)", text.lower(), re.M)
            anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
            assert anchor in anchors, f"{page.name} links to {name}#{anchor}"
