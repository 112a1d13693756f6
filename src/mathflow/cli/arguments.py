"""The command line's grammar."""

from argparse import Action, ArgumentParser, BooleanOptionalAction
from pathlib import Path

_ONE_MODEL = "a model, such as net.py:classify or net.py:Net.call"
_ALL_MODELS = f"{_ONE_MODEL}; without NAME, all in the file"
_DIFF = "print the changes as a patch, and write nothing"


class _ShowVersion(Action):
    """Looks the version up only when asked, as that takes as long as a small check."""

    def __call__(self, parser: ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"mathflow {version('mathflow-tf')}")
        parser.exit()


def parser() -> ArgumentParser:
    top = ArgumentParser(
        prog="mathflow",
        description="Prove the shapes of TensorFlow code before it runs.",
        epilog="Exit status: 0 clean, 1 errors, 2 bad usage or unreadable input.",
        allow_abbrev=False,
    )
    top.add_argument("--version", action=_ShowVersion, nargs=0, help="print the version")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    check = command("check", "check files, notebooks and folders")
    check.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a file or a folder")
    check.add_argument(
        "--format",
        choices=("text", "json", "github", "sarif"),
        default="text",
        help="default: text",
    )
    check.add_argument(
        "--strict",
        action=BooleanOptionalAction,
        help="turn warnings and unchecked notes on models into errors",
    )
    check.add_argument(
        "--scope",
        choices=("all", "models"),
        help="all TensorFlow and Keras code (the default), or only models and the calls of them",
    )
    check.add_argument(
        "--baseline", type=Path, metavar="FILE", help="report only what this file does not list"
    )
    check.add_argument(
        "--update-baseline", action="store_true", help="list all that is found in the baseline"
    )
    check.add_argument("--fix", action="store_true", help="make the fixes that have one reading")
    check.add_argument("--diff", action="store_true", help=f"with --fix, {_DIFF}")

    annotate = command("annotate", "write the tensor types that calls and bodies determine")
    annotate.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a file or a folder")
    annotate.add_argument("--diff", action="store_true", help=_DIFF)

    emit = command("emit", "print the TensorFlow module that runs")
    emit.add_argument("target", metavar="FILE[:NAME]", help=_ALL_MODELS)
    emit.add_argument("-o", dest="out", type=Path, metavar="OUT", help="write it to this file")
    emit.add_argument("--main", action="store_true", help="add an entry point that runs the model")
    emit.add_argument(
        "--check", action="store_true", help="write nothing, and fail if OUT is out of date"
    )

    explain = command("explain", "show the shapes on each line, and each Keras model's layers")
    explain.add_argument("target", metavar="FILE[:NAME]", help=_ALL_MODELS)

    graph = command("graph", "draw a model, with the shapes on the edges")
    graph.add_argument("target", metavar="FILE:NAME", help=_ONE_MODEL)
    graph.add_argument(
        "-o", dest="out", type=Path, required=True, metavar="OUT", help=".svg, .dot, .gv or .mmd"
    )

    run = command("run", "run a model and print its result")
    run.add_argument("target", metavar="FILE:NAME", help=_ONE_MODEL)
    run.add_argument(
        "arguments", nargs="*", default=[], metavar="ARG=VALUE", help="a literal or a .npy file"
    )

    ops = command("ops", "list the ops and layers that have rules, or show one")
    ops.add_argument("name", nargs="?", metavar="NAME", help="such as tf.matmul, or Dense")

    command("lsp", "serve an editor on stdio, with the Language Server Protocol")
    return top
