"""`--help`, suggestions and completion. test_docs.py runs the examples."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from click.shell_completion import ShellComplete

from warpcli.cli.main import main
from warpcli.commands import COMMANDS, GROUPS
from warpcli.commands.parsing import declared, flag_of


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_every_option_in_a_group_and_ends_with_examples(cli, name):
    text = cli(name, "--help").stdout
    *titles, last = re.findall(r"^(\S.*):$", text, re.MULTILINE)
    assert set(titles) <= set(GROUPS) and last == "Examples"
    options, examples = text[text.index(f"\n{titles[0]}:") :].split("Examples:\n")
    entries = re.findall(r"^  (?:-\w, )?(\S+)", options, re.MULTILINE)
    assert {flag_of(key) for key in declared(COMMANDS[name].options)} <= set(entries)
    assert all(entry.startswith("--") or entry == "-t" for entry in entries)
    assert {tuple(line.split()[:2]) for line in examples.splitlines()} == {("warpcli", name)}


def test_the_list_of_commands_cuts_no_summary_short(cli):
    listed = " ".join(cli("--help").stdout.split())
    for name, command in COMMANDS.items():
        assert f"{name} {command.help.splitlines()[0]}" in listed


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("aply a.png b.png", "apply"),
        ("upsample_voxels a.csv b.csv", "upsample-voxels"),
        ("apply a.png b.png --intrp cubic", "--interp"),
        ("apply a.png b.png --interpolation=cubic", "--interp"),
        ("apply a.png b.png -interp cubic", "--interp"),
        ("apply a.png b.png -ref c.png", "--reference"),
        ("apply a.png b.png --ref c.png", "--reference"),
        ("apply a.png b.png --force", "--overwrite"),
        ("apply a.png b.png --align_corners", "--align-corners"),
        ("apply a.png b.png -t ikt:a.mat", "itk"),
        ("apply a.png b.png -t rotat:30", "rotate"),
        ("apply a.png b.png -t a.mat,inverse", "invert"),
        ("apply a.png b.png -i cubc", "cubic"),
        ("apply a.png b.png -p boarder", "border"),
        ("convert a.mat --to fls", "fsl"),
    ],
)
def test_a_mistyped_word_gets_the_nearest_right_one(cli, line, meant):
    result = cli(*line.split())
    assert result.exit_code == 2
    assert f"Did you mean '{meant}'?" in result.stderr


def test_a_word_that_is_near_nothing_gets_all_the_choices(cli):
    assert "apply, resize" in cli("xyzzy").stderr


def test_another_usage_error_keeps_its_own_words(cli):
    assert "OUTPUT" in cli("apply", "a.png", "-icubic", "--fit").stderr.splitlines()[-1]


@pytest.mark.parametrize("before", ["apply", "apply a b -r", "apply a b -t", "apply a b -t fsl :"])
def test_completion_leaves_files_to_the_shell(before):
    items = ShellComplete(main, {}, "warpcli", "").get_completions(before.split(), "re")
    assert [item.type for item in items] == ["file"]


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("apply a b -t l", ["landmarks:", "lens:"]),
        ("apply a b -t fie", ["fieldmap:", "fieldmap:..."]),
        ("apply a b -t a.nii,vel", ["a.nii,velocity"]),
        ("apply a b -t pixel : a.npy,per", ["a.npy,per=frame", "a.npy,per=slice", "a.npy,per=channel"]),
        ("apply a b --ignore fill,lab", ["fill,labels"]),
        ("apply a b --device f", ["fastest"]),
        ("as a", ["antsApplyTransforms", "applywarp"]),
    ],
)
@pytest.mark.usefixtures("in_scratch_folder")
def test_completion_knows_formats_link_options_and_tools(line, offered):
    *before, word = line.split()
    items = ShellComplete(main, {}, "warpcli", "").get_completions(before, word)
    assert [item.value for item in items] == offered


@pytest.mark.parametrize("before", ["apply a b -t", "as flirt -in", "as --link"])
def test_completion_prefers_a_file_to_a_format(before, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "flirt.mat").touch()
    items = ShellComplete(main, {}, "warpcli", "").get_completions(before.split(), "fl")
    assert [item.type for item in items] == ["file"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("bash"), reason="needs bash 4.4")
@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("ja", ["jacobian"]),
        ("apply --int", ["--interp"]),
        ("apply a b -t ela", ["elastix:", "elastix:..."]),
        ("apply a b -i la", ["lanczos", "lanczos-itk", "label"]),
    ],
)
def test_bash_completes_commands_options_and_values(tmp_path, line, offered):
    program = tmp_path / "warpcli"
    start = "from warpcli.cli.main import main; main(prog_name='warpcli')"
    program.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-c", start])} "$@"\n')
    program.chmod(0o755)
    script = f"""
        eval "$(_WARPCLI_COMPLETE=bash_source warpcli)"
        COMP_WORDS=(warpcli {line}) COMP_CWORD={len(line.split())}
        _warpcli_completion warpcli
        echo "${{COMPREPLY[@]}}"
    """
    paths = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PYTHONPATH": ":".join(sys.path)}
    assert (
        subprocess.check_output(["bash", "-c", script], env=os.environ | paths, text=True).split() == offered
    )
