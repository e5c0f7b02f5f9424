"""The decorator that turns a command's own work into its public function."""

import inspect
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from typing import ParamSpec, cast

from warpcli.commands import COMMANDS, Command
from warpcli.commands.parsing import declared, settle
from warpcli.errors import MachineError
from warpcli.operations.common.result import Result
from warpcli.runtime.context import collecting_warnings, warn_again
from warpcli.runtime.input_watch import watching_inputs

P = ParamSpec("P")


def operation(function: Callable[P, Result]) -> Callable[P, Result]:
    """Make a command's function read and check its options, and run in a job context of its own.

    The function receives every option, with defaults filled in. Its warnings go into its result.
    """
    command = COMMANDS[function.__name__.replace("_", "-")]
    parameters = function.__code__.co_varnames[: function.__code__.co_argcount]
    own = command.own_options or command.options
    handed_on = declared(command.options).keys() - declared(own).keys()

    @wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> Result:
        started = time.perf_counter()
        given = {
            name: value for name, value in kwargs.items() if name not in parameters and name not in handed_on
        }
        options_given = {name for name, value in given.items() if value is not None}
        kwargs.update(settle(own, given, command.defaults))
        memory = cast(int | None, kwargs.get("memory")) if command.own_options is None else None
        # `batch` and `run` hand these on unread, but their planning warns too.
        strict = kwargs.get("strict") and declared(command.options)["strict"].read("strict", kwargs["strict"])
        ignored = declared(command.options)["ignore"].read("ignore", kwargs.get("ignore") or ())
        try:
            with (
                collecting_warnings(
                    strict=bool(strict),
                    ignored=ignored,
                    options_given=options_given,
                    memory=memory,
                    job_cache={},
                ) as warnings,
                # The jobs of `batch` and `run` each watch their own.
                watching_inputs() if command.own_options is None else nullcontext() as watch,
            ):
                result = function(*args, **kwargs)
                # A file has been checked before it took its name.
                if watch and not result.output:
                    watch.check()
        except MemoryError as error:
            raise MachineError(
                f"Out of memory: {str(error).rstrip('.') or 'an allocation failed'}.",
                hint="Close other programs, or ask for a smaller output.",
            ) from error
        finally:
            for message in warnings:
                warn_again(message, harmless=True)
        result.warnings = warnings
        result.details |= {"warnings": warnings, "seconds": round(time.perf_counter() - started, 3)}
        return result

    run.__doc__ = _with_options(function.__doc__ or "", command)
    return run


def _with_options(docstring: str, command: Command) -> str:
    """Put a section before the examples that describes each option, as `--help` does."""
    lines = ["Other Parameters", "----------------"]
    for name, option in declared(command.options).items():
        default = command.defaults.get(name, option.default)
        shown = "" if default in (None, ()) else f", default {default!r}"
        lines += [f"{name} : {option.metavar or 'bool'}{shown}", f"    {option.help}"]
    return inspect.cleandoc(docstring).replace("\nExamples\n", "\n".join(["", *lines, "", "Examples\n"]))
