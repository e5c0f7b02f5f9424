"""What a release has promised stays: removing or renaming fails here, and adding does not.

Never change the files in stored/compatibility to make a test pass. interface.json holds the promises of 0.1.
`python tests/test_compatibility.py [COMMAND_LINE]...` prints what no release has promised yet, with the keys
of `--json` for the stored command lines and those given. At a release, store that as interface-VERSION.json.
"""

import inspect
import json
import os
import shlex
import shutil
import sys
import tempfile
from contextlib import chdir
from dataclasses import fields
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from helpers import assert_same

import warpcli
from warpcli.cli.main import main
from warpcli.commands import COMMANDS
from warpcli.commands.parsing import Choice, declared
from warpcli.io.point_files.registry import POINT_KINDS
from warpcli.io.registry import FAMILY_OF
from warpcli.other_tools import TOOLS
from warpcli.runtime.warning_names import NOTES, WARNINGS
from warpcli.transforms.registry import ALIASES, FLAGS, FORMATS, KEYS

STORED = Path(__file__).resolve().parent / "stored" / "compatibility"
SAMPLES = STORED.parents[2] / "sample_data"
# The time that the stored record and state give for every file.
THEN_NS = 1_700_000_000 * 10**9


def promises_of_all_releases():
    promised = {"names": {}, "json": {}}
    for path in sorted(STORED.glob("interface*.json")):
        for part, topics in json.loads(path.read_text()).items():
            for topic, promises in topics.items():
                promised[part].setdefault(topic, []).extend(promises)
    return promised


PROMISED = promises_of_all_releases()


def promises_of_command(name):
    command = COMMANDS[name]
    found = [f"argument {at}: {argument.key}" for at, argument in enumerate(command.arguments)]
    found += promises_of_flags(name)
    for key, option in declared(command.options).items():
        found.append(f"{key}={command.defaults.get(key, option.default)}")
        found += (
            [f"{key} may be {word}" for word in option.parse.meanings]
            if isinstance(option.parse, Choice)
            else []
        )
        found += [f"{key} from ${option.env}"] if option.env else []
    return found


def promises_of_flags(name):
    return [
        f"{flag} takes {0 if param.is_flag else param.nargs}"
        for param in main.commands[name].params
        for flag in param.opts + param.secondary_opts
        if flag.startswith("-")
    ]


def function_named(name):
    return attrgetter(name)(warpcli)


def promises_of_callable(function):
    for at, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
            yield f"{at}: {parameter.name}"
        if parameter.kind == parameter.VAR_KEYWORD:
            yield "**"
        elif parameter.default is not parameter.empty:
            yield f"{parameter.name}={parameter.default}"


def names():
    result = [field.name for field in fields(warpcli.Result) if field.repr] + dir(warpcli.Result)
    errors = {name: getattr(warpcli, name) for name in warpcli.__all__ if name.endswith(("Error", "Warning"))}
    functions = ["Transform", *(command.function for command in COMMANDS.values())]
    functions += [f"nn.{name}" for name in warpcli.nn.__all__]
    return {
        **{f"warpcli {name}": promises_of_command(name) for name in COMMANDS},
        # The hidden --launcher counts too: launchers that were written earlier pass it.
        "warpcli as": [*promises_of_flags("as"), *TOOLS],
        **{f"warpcli.{name}()": list(promises_of_callable(function_named(name))) for name in functions},
        "Result": sorted(
            {name for name in result if not name.startswith("_")}
            - {"contents", "rows", "read_rows", "as_image"}
        ),
        "errors": [
            f"{name} is a {base.__name__}" for name, kind in errors.items() for base in kind.__mro__[1:-2]
        ],
        "transforms": [*FORMATS, *ALIASES, *FLAGS, *KEYS, *(f"{k}={v}" for k in KEYS for v in KEYS[k])],
        "extensions": list(FAMILY_OF),
        "point files": [extension for kind in POINT_KINDS for extension in kind.extensions],
        "--ignore": [*WARNINGS, *NOTES],
        "passes --strict": list(NOTES),
    }


def key_paths(value, above=""):
    if isinstance(value, dict):
        return {path for key in value for path in (above + key, *key_paths(value[key], f"{above}{key}."))}
    return {path for item in value for path in key_paths(item, above)} if isinstance(value, list) else set()


def json_keys(line):
    """Run it in an empty folder. `@` is the folder of samples."""
    shutil.copytree(STORED / "pipeline", ".", dirs_exist_ok=True)
    words = [word.replace("@", str(SAMPLES)) for word in shlex.split(line)]
    result = CliRunner().invoke(main, [*words, "--json"], catch_exceptions=False)
    return key_paths(json.loads(result.stdout))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def backdate(*paths):
    for path in paths:
        os.utime(path, ns=(THEN_NS, THEN_NS))


@pytest.mark.parametrize("topic", PROMISED["names"])
def test_commands_options_defaults_and_signatures_stay(topic):
    assert not set(PROMISED["names"][topic]) - set(names()[topic])


@pytest.mark.parametrize("name", [topic[8:-2] for topic in PROMISED["names"] if topic.endswith("()")])
def test_no_function_gains_a_required_parameter(name):
    promised = PROMISED["names"][f"warpcli.{name}()"]
    positional = {promise.partition(": ")[2] for promise in promised if promise[0].isdigit()}
    optional = {promise.partition("=")[0] for promise in promised if "=" in promise}
    required = {
        parameter.name
        for parameter in inspect.signature(function_named(name)).parameters.values()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    assert required <= positional - optional


@pytest.mark.slow
@pytest.mark.parametrize("line", PROMISED["json"])
def test_json_keeps_its_keys(line):
    assert not set(PROMISED["json"][line]) - json_keys(line)


@pytest.mark.slow
def test_a_version_1_pipeline_gives_the_same_files(cli):
    shutil.copytree(STORED / "pipeline", ".", dirs_exist_ok=True)
    result = cli("run", "version1.yaml", "--set", "out=made", "--report", "report.csv")
    assert result.exit_code == 0, result.output
    image = np.load("scan-07.npy")
    assert_same(np.load("made/07_periodic.npy"), np.roll(image, (1, 2), (0, 1))[:, ::-1])
    assert_same(np.load("made/07_zeros.npy"), np.pad(image, [(1, 0), (2, 0)], constant_values=9)[:4, 5::-1])
    assert_same(np.load("made/07_back.npy"), np.roll(image[:, ::-1], (-1, -2), (0, 1)).astype(np.float32))
    assert_same(np.load("made/scan-07.npy"), image.repeat(2, 0).repeat(2, 1))
    assert Path("report.csv").read_text().startswith("input,output,status,seconds,warnings,error,step")


@pytest.mark.parametrize(("change", "tally"), [([], "skipped"), (["--fill", "1"], "done")])
def test_a_stored_record_still_says_what_is_up_to_date(cli, change, tally):
    shutil.copytree(STORED / "record", ".", dirs_exist_ok=True)
    backdate("a.npy", "shift.txt", "warped/a.npy")
    options = ["-t", "pixel:shift.txt,invert", "-t", "flip:x", "-i", "cubic", "--shape", "5,3", *change]
    result = cli("batch", "a.npy", *options, "--out-dir", "warped", "--resume", "--json")
    assert json.loads(result.stdout)[tally] == 1, result.output


def test_a_stored_unfinished_store_is_gone_on_from(cli):
    zarr = pytest.importorskip("zarr")
    shutil.copytree(STORED / "unfinished", ".", dirs_exist_ok=True)
    # The stored chunk was made from ones, which tells it from a chunk that is made now.
    np.save("in.npy", np.full((64, 64, 192), 2, np.uint16))
    backdate("in.npy")
    options = ["-t", "flip:x", "--ndim", 3, "--levels", 1, "--memory", "4M", "--resume"]
    result = cli("apply", "in.npy", "out.ome.zarr", *options)
    assert result.exit_code == 0, result.output
    assert (zarr.open_array("out.ome.zarr/0")[...] == np.repeat([1, 2, 2], 64)).all()


def not_promised(part, found):
    new = {
        topic: [promise for promise in promises if promise not in PROMISED[part].get(topic, [])]
        for topic, promises in found.items()
    }
    return {topic: promises for topic, promises in new.items() if promises}


if __name__ == "__main__":
    keys = {}
    for line in [*PROMISED["json"], *sys.argv[1:]]:
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            keys[line] = sorted(json_keys(line))
    print(json.dumps({"names": not_promised("names", names()), "json": not_promised("json", keys)}, indent=1))
