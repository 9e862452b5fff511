"""The Python examples of each page run, top to bottom, in an empty folder; its links arrive."""

import re
from dataclasses import fields
from pathlib import Path

import pytest

import kmeans_core
from kmeans_core._data.options import Options

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
TEXT_OF = {
    page.relative_to(ROOT).as_posix(): page.read_text(encoding="utf-8")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


@pytest.mark.parametrize("page", [page for page, text in TEXT_OF.items() if BLOCK.search(text)])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    text, namespace = TEXT_OF[page], {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # Blank lines make a traceback show the line of the page.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(source, ROOT / page, "exec"), namespace)


def test_the_reference_has_every_public_name_and_option():
    for name in [*kmeans_core.__all__, *(option.name for option in fields(Options))]:
        assert re.search(f"`{name}[`(]", TEXT_OF["docs/api.md"]), name


def prose(path):
    return re.sub(r"(?ms)^```.*?^```", "", path.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", [*TEXT_OF, "CHANGELOG.md", "bench/README.md"])
def test_links_arrive(page):
    path = ROOT / page
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(path)):
        target = path.parent / file if file else path
        assert target.exists(), file
        if anchor:  # as GitHub makes it of a heading
            headings = re.findall(r"(?m)^#+ (.*)", prose(target).lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], file
