"""The manual's examples load, its links lead somewhere, and its generated parts are current."""

import re
import textwrap
from itertools import pairwise
from urllib.parse import unquote

import pytest
import yaml
from markdown_it import MarkdownIt
from support.repo import PIPELINE
from support.samples import ROOT

from docs.generate import generated_files
from npuci.config.builder import Builder
from npuci.config.document import Document
from npuci.config.load import load_config, load_pool
from npuci.config.pipeline import Pipeline
from npuci.config.pool import Pool
from npuci.errors import UsageError
from npuci.hub.server.settings import Settings as HubSettings
from npuci.plan.checks import check
from npuci.plan.project import Project
from npuci.server.settings import ServerSettings

PAGES = sorted((*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")))
BLOCK = re.compile(r"^( *)```ya?ml\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
NEEDS_OPS = re.compile("matches no op|there is no op")  # the examples come without their repos


def examples():
    for page in PAGES:
        text = page.read_text()
        for block in BLOCK.finditer(text):
            line = text.count("\n", 0, block.start()) + 1
            yield pytest.param(textwrap.dedent(block[2]), id=f"{page.name}:{line}")


def load_pipeline(folder, text, keys):
    """A part of pipeline.yaml gets the other keys from a small complete one, and the pools that its targets name."""
    if not {"version", "targets", "builders"} <= keys.keys():
        whole = yaml.safe_load(PIPELINE) | keys
        pools = {target["pool"]: {"device": "none"} for target in whole["targets"].values()}
        text = yaml.safe_dump(whole | {"pools": pools | whole["pools"]})
    (folder / "pipeline.yaml").write_text(text)
    project = Project(load_config(folder))
    try:
        check(project)
    except UsageError as error:
        if not all(NEEDS_OPS.search(problem) for problem in str(error).splitlines()):
            raise


def load(folder, text):
    """The keys say which file the example is, or which part of one."""
    (path := folder / "example.yaml").write_text(text)
    document = Document.read(path, "the example")
    keys = {"builders": document.data} if isinstance(document.data, list) else document.data
    if keys.keys() <= Pipeline.model_fields.keys():
        return load_pipeline(folder, text, keys)
    if keys.keys() <= Builder.model_fields.keys():
        return load_pipeline(folder, text, {"builders": [{"kind": "torch-extension"} | keys]})
    if keys.keys() <= Pool.model_fields.keys():
        path.write_text(yaml.safe_dump({"device": "ascend"} | keys))
        return load_pool(path)
    if keys.keys() <= HubSettings.model_fields.keys():
        return Document(
            document.name, {"version": 1, "address": "hub.example.org:7243"} | keys, document.lines
        ).validate(HubSettings)
    if keys.keys() <= ServerSettings.model_fields.keys():
        repo = {"clone": "https://git.example.org/ops.git", "forge": "github", "repo": "acme/ops", "token_env": "TOKEN"}
        least = {"version": 1, "repos": {"ops": repo}}
        return Document(document.name, least | keys, document.lines).validate(ServerSettings)
    raise UsageError(f"No file of npuci's has the keys {list(keys)}. Mark another program's YAML as ```text.")


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("NPUCI_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.mark.parametrize("text", list(examples()))
def test_an_example_loads(tmp_path, text):
    load(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PIPELINE.replace("pool: cpu", "pool: gpu"), "no pool 'gpu'"),
        ("precison: {small_values: true}", "No file of npuci's"),
        ("nightly: {rebiuld: true}", "rebiuld"),
        ("- kind: torch", "no kind 'torch'"),
        ("test: {run: 'pytest {test}'}", "unknown placeholder"),
        ("cards: {ids: [-1]}", "ids"),
    ],
)
def test_a_wrong_example_would_be_noticed(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        load(tmp_path, text)


def test_the_generated_files_are_current():
    stale = [path.name for path, text in generated_files().items() if path.read_text() != text]
    assert stale == [], "run ./inv schemas"


def links_of(page):
    html = MarkdownIt().enable("table").render(page.read_text())
    return [link for link in re.findall(r'(?:href|src)="([^"]+)"', html) if "://" not in link]


def anchors_of(page):
    """The anchors that a forge gives to a page's headings."""
    tokens = MarkdownIt().parse(page.read_text())
    headings = (text.content for start, text in pairwise(tokens) if start.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    def is_dead(link):
        name, _, anchor = unquote(link).partition("#")
        target = page.parent / name if name else page
        return not target.exists() or bool(anchor and anchor not in anchors_of(target))

    assert list(filter(is_dead, links_of(page))) == []


@pytest.mark.parametrize("readme", ["README.md", "README.zh.md"])
def test_each_readme_lists_every_page(readme):
    assert {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")} - set(links_of(ROOT / readme)) == set()
