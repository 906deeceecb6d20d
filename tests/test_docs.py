import re
from dataclasses import fields
from pathlib import Path

import pytest

from raysst.methods.settings import PretrainSettings, RstSettings, WctSettings
from tests import topics

ROOT = Path(__file__).parents[1]


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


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
        assert shown.lower() in rows[field.name.rstrip("_")].lower()


def test_every_function_in_the_equation_map_exists():
    mapped = re.findall(
        r"`([\w/]+\.py)`: ((?:`\w+`(?:, )?)+)", (ROOT / "docs/methods.md").read_text("utf-8")
    )
    assert len(mapped) > 10
    for path, names in mapped:
        defined = re.findall(r"^(?:def|class) (\w+)", (ROOT / "raysst" / path).read_text(), re.M)
        assert set(re.findall(r"\w+", names)) <= set(defined)
