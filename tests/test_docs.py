"""The manual is true: its commands run, its links lead somewhere, and its reference is current."""

import os
import re
import runpy
import shlex
import shutil
from itertools import takewhile

import pytest
from helpers import PROJECT

import warpcli
from warpcli.cli.main import main
from warpcli.commands import COMMANDS
from warpcli.other_tools import TOOLS

ROOT = PROJECT
DOCS = sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))
PAGES = ["README.md", "sample_data/README.md", *DOCS]
# Other examples name files that are made up.
ON_SAMPLES = re.compile(r"sample_data|configs/")


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def command_lines(page):
    """Its calls of warpcli and its shell variables, from fenced and indented blocks."""
    text = text_of(page).replace("\\\n", " ")
    blocks = re.findall(r"^```sh\n(.*?)^```|^    ([^\n]*)", text, re.MULTILINE | re.DOTALL)
    lines = (line for block in blocks for line in "".join(block).splitlines())
    return [line for line in lines if re.match(r"warpcli |\w+=\S+$", line)]


def python_on_samples(page):
    blocks = re.findall(r"^```python\n(.*?)^```", text_of(page), re.MULTILINE | re.DOTALL)
    return list(filter(ON_SAMPLES.search, blocks))


def links_of(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", text_of(page)) if "://" not in link]


@pytest.fixture
def run_lines(cli, tmp_path, monkeypatch):
    """Run lines in a copy of the samples. None may fail, or draw a warning."""
    for folder in ("sample_data", "configs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)

    def run(lines):
        for line in lines:
            if line.startswith("warpcli "):
                result = cli(*shlex.split(os.path.expandvars(line), comments=True)[1:])
                assert result.exit_code == 0 and "Warning" not in result.stderr, f"{line}\n{result.output}"
            else:
                monkeypatch.setenv(*line.split("="))

    return run


@pytest.mark.slow
def test_the_readme_runs_as_written(run_lines):
    readme = command_lines("README.md")
    assert readme
    run_lines(readme)


@pytest.mark.slow
@pytest.mark.parametrize("name", main.commands)
def test_the_examples_in_help_run(cli, run_lines, name):
    examples = cli(name, "--help").stdout.partition("Examples:\n")[2].splitlines()
    assert examples
    run_lines(map(str.strip, examples))


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        page
        for page in DOCS
        if any(map(ON_SAMPLES.search, command_lines(page)))
        and page not in ("docs/recipes.md", "docs/commands.md")
    ],
)
def test_a_pages_commands_on_the_samples_run(run_lines, page):
    run_lines(line for line in command_lines(page) if ON_SAMPLES.search(line) or "$" in line)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::warpcli.WarpWarning")
@pytest.mark.usefixtures("run_lines")
@pytest.mark.parametrize("page", list(filter(python_on_samples, PAGES)))
def test_a_pages_python_on_the_samples_gives_results_and_no_failed_job(page, monkeypatch):
    results = []

    def recorded(function):
        def call(*arguments, **options):
            results.append(function(*arguments, **options))
            return results[-1]

        return call

    for command in COMMANDS.values():
        monkeypatch.setattr(warpcli, command.function, recorded(getattr(warpcli, command.function)))
    exec("\n".join(["import warpcli", *python_on_samples(page)]), {})
    assert results
    # A batch or a pipeline returns its failures rather than raising them.
    assert [result.details["failures"] for result in results if result.details.get("failures")] == []


@pytest.mark.parametrize("page", list(filter(command_lines, PAGES)))
def test_every_command_on_a_page_has_the_options_that_it_is_given(page):
    for line in command_lines(page):
        words = shlex.split(line, comments=True)[1:]
        if words[:1] == ["as"]:
            # What follows the tool's name is the tool's.
            words = list(takewhile(lambda word: word not in TOOLS, words))
        if words and not words[0].startswith("-"):
            known = {
                flag for param in main.commands[words[0]].params for flag in param.opts + param.secondary_opts
            }
            assert {word for word in words if re.fullmatch(r"--?[a-z-]+", word)} <= known | {"--help"}, line


@pytest.mark.parametrize("page", list(filter(links_of, PAGES)))
def test_links_lead_to_a_file_and_its_heading(page):
    for link in links_of(page):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings], link


def test_the_readme_lists_every_page():
    assert set(DOCS) <= set(links_of("README.md"))


def test_the_command_reference_is_current():
    page = runpy.run_path(str(ROOT / "docs" / "make_commands.py"))["page"]()
    assert text_of("docs/commands.md") == page, "Run: python docs/make_commands.py"
