"""The command line: `ontarget run`, `ontarget score` and `ontarget init`.

Each command imports what it needs, so that `--help` is quick.
"""

import argparse
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import ontarget as ot
from ontarget.errors import InputError


class _Parser(argparse.ArgumentParser):
    """Reports a wrong command in one line, as any other bad input."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See: {self.prog} --help")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="ontarget", description="Measure and repair answers in the wrong language.")
    parser.add_argument("--version", action="version", version=ot.__version__)
    verbs = parser.add_subparsers(required=True, metavar="{run,score,init}")

    run = verbs.add_parser("run", help="run a notebook headless")
    run.add_argument("notebook", help="a bundled notebook's name, such as tour, or a path")
    run.add_argument("--preset", help="smoke, laptop, passages, gpu, paper, or a YAML file")
    run.add_argument("-p", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help="set a parameter")
    run.set_defaults(verb=_run)

    score = verbs.add_parser("score", help="the per-language table for answers from anywhere")
    score.add_argument(
        "file",
        nargs="+",
        help="CSV, TSV, JSON, JSONL, Parquet, XLSX, one answer per line, or a run folder; "
        "several files, or a folder of them, are compared as systems",
    )
    score.add_argument("--out", help="save the scored rows, in the format that the ending names")
    score.add_argument("--language", help="the wanted language, where the file names none; auto takes the user's")
    score.add_argument("--source-language", help="the language translated from")
    score.add_argument("--source", help="a line-aligned file of source sentences")
    score.add_argument("--reference", help="a line-aligned file of references")
    score.add_argument(
        "--column",
        nargs=2,
        action="append",
        default=[],
        metavar=("OURS", "THEIRS"),
        help="name a column; give answer once for each system",
    )
    score.add_argument("--encoding", help="of the files, such as cp1252")
    score.add_argument(
        "--detector", default="auto", help="auto, fasttext, py3langid, langdetect, a fastText file or hub name"
    )
    score.add_argument("--metrics", help="for example on_target,lcr,chrf, or columns of numbers in the file")
    score.add_argument("--lower-is-better", metavar="COLUMNS", help="those of such columns in which less is better")
    score.add_argument("--baseline", help="a method (or model) to test the others against")
    score.add_argument(
        "--turns",
        choices=["all", "last"],
        help="which replies of each conversation; all with --language auto or --fail-under, and else the last",
    )
    score.add_argument(
        "--fail-under",
        type=_percentage,
        metavar="PERCENT",
        help="exit with 1 if a system's on-target rate over all answers is below this, such as 95",
    )
    score.set_defaults(verb=_score)

    init = verbs.add_parser("init", help="copy the notebooks and presets into a folder")
    init.add_argument("folder", type=Path)
    init.set_defaults(verb=_init)
    return parser


def _percentage(text: str) -> float:
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        value = -1
    if not 1 < value <= 100:
        raise argparse.ArgumentTypeError(f"give a percentage above 1 and up to 100, such as 95, not {text!r}")
    return value


def _run(args: argparse.Namespace) -> None:
    from ontarget.notebook import headless

    path = headless.run(args.notebook, args.preset, dict(args.p))
    print(f"Saved {path}")


def _score(args: argparse.Namespace) -> int:
    from ontarget.columns import SPARE_KIND
    from ontarget.data import systems
    from ontarget.report.build_check import check_rate

    paths = systems.find(args.file, without=[args.source, args.reference])
    if args.out:
        _check_out(args, paths)
    answers = systems.read(
        paths,
        columns=_column_names(args.column),
        language=args.language,
        source_language=args.source_language,
        source=args.source,
        reference=args.reference,
        encoding=args.encoding,
        turns=args.turns or ("all" if args.fail_under else None),
    )
    scored = ot.score(answers, detector=args.detector)
    if args.out:
        ot.write(scored, args.out)

    metrics = _names(args.metrics) or None
    lower = _names(args.lower_is_better)
    baseline = systems.named_after(scored, args.baseline)
    print(ot.table(ot.summarize(scored, metrics=metrics, lower_is_better=lower, baseline=baseline, average=True)))
    _print_counts("Verdicts", scored["verdict"])
    _print_counts("How they left the language", scored.get(SPARE_KIND, scored["kind"]))
    if not args.fail_under:
        return 0
    has_passed, report = check_rate(scored, args.fail_under, baseline)
    print(f"\n{report}")
    return 0 if has_passed else 1


def _names(option: str | None) -> list[str]:
    if not option:
        return []
    return [name.strip() for name in option.split(",")]


def _check_out(args: argparse.Namespace, answer_files: list[Path]) -> None:
    """Refuse an `--out` that cannot be written, is an input, or would become one."""
    from ontarget.data.writing import check_destination

    check_destination(args.out)
    out = Path(args.out).resolve()
    inputs = {Path(path).resolve() for path in (*answer_files, args.source, args.reference) if path}
    if out in inputs:
        raise InputError(f"--out {args.out} would overwrite an input. Choose another name or folder.")
    searched_folders = {Path(place).resolve() for place in args.file} - inputs
    if out.parent in searched_folders:
        raise InputError(f"--out {args.out} would be read as one more system next time. Choose another folder.")


def _column_names(pairs: list[list[str]]) -> dict[str, str | list[str]]:
    """Turn the `--column` options into `read_answers`' `columns=`. A name that was given several times gets a list."""
    file_columns: dict[str, list[str]] = {}
    for name, file_column in pairs:
        file_columns.setdefault(name, []).append(file_column)
    return {name: given[0] if len(given) == 1 else given for name, given in file_columns.items()}


def _print_counts(title: str, column: Any) -> None:
    counts = [f"{count} {value}" for value, count in column.value_counts().items()]
    if counts:
        print(f"{title}: {', '.join(counts)}")


def _init(args: argparse.Namespace) -> None:
    from ontarget.notebook import headless

    headless.init(args.folder)
    print(f"The notebooks and presets are in {args.folder.resolve()}. Open them with: jupyter lab")


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"ontarget: warning: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    try:
        args = _parser().parse_args(argv)
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return args.verb(args) or 0
    except InputError as error:
        print(f"ontarget: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("ontarget: interrupted. Run the same command to go on.", file=sys.stderr)
        return 130
