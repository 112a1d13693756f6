"""The command line's grammar."""

from argparse import ArgumentParser, BooleanOptionalAction
from pathlib import Path

_ALL_MODELS = "a model, such as net.py:classify or net.py:Net.call; without NAME, all in the file"


def parser() -> ArgumentParser:
    top = ArgumentParser(
        prog="mathflow",
        description="Prove the shapes of TensorFlow code before it runs.",
        epilog="Exit status: 0 clean, 1 errors, 2 bad usage or unreadable input.",
        allow_abbrev=False,
    )
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    check = command("check", "check the models in files and folders")
    check.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a file or a folder")
    check.add_argument(
        "--format", choices=("text", "json", "github"), default="text", help="default: text"
    )
    check.add_argument(
        "--strict",
        action=BooleanOptionalAction,
        help="turn warnings and unchecked notes into errors",
    )

    explain = command("explain", "show each line of a model beside its types")
    explain.add_argument("target", metavar="FILE[:NAME]", help=_ALL_MODELS)

    ops = command("ops", "list the ops and layers that have rules, or show one")
    ops.add_argument("name", nargs="?", metavar="NAME", help="such as tf.matmul, or Dense")
    return top
