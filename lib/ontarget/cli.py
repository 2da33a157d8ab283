"""The command line: `ontarget run`, `ontarget score` and `ontarget init`."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import ontarget as ot
from ontarget.columns import SPARE_KIND
from ontarget.errors import InputError


class _Parser(argparse.ArgumentParser):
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
    score.add_argument("--source-language")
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
    score.add_argument("--encoding")
    score.add_argument(
        "--detector", default="auto", help="auto, fasttext, py3langid, langdetect, a fastText file or hub name"
    )
    score.add_argument("--metrics", help="for example on_target,lcr,chrf")
    score.add_argument("--baseline", help="a method (or model) to test the others against")
    score.set_defaults(verb=_score)

    init = verbs.add_parser("init", help="copy the notebooks and presets into a folder")
    init.add_argument("folder", type=Path)
    init.set_defaults(verb=_init)
    return parser


def _run(args: argparse.Namespace) -> None:
    from ontarget.notebook import headless

    print(f"Saved {headless.run(args.notebook, args.preset, dict(args.p))}")


def _score(args: argparse.Namespace) -> None:
    from ontarget.data import systems
    from ontarget.data.writing import check_destination

    paths = systems.find(args.file, without=[args.source, args.reference])
    if args.out:
        check_destination(args.out)
        if Path(args.out).resolve() in [Path(p).resolve() for p in (*paths, args.source, args.reference) if p]:
            raise InputError(f"--out {args.out} would overwrite an input. Choose another name or folder.")
        folders = {Path(place).resolve() for place in args.file} - {path.resolve() for path in paths}
        if Path(args.out).resolve().parent in folders:
            raise InputError(f"--out {args.out} would be read as one more system next time. Choose another folder.")
    options = {name: getattr(args, name) for name in ("language", "source_language", "source", "reference", "encoding")}
    columns: dict[str, list[str]] = {}
    for ours, theirs in args.column:
        columns.setdefault(ours, []).append(theirs)
    chosen = {ours: theirs[0] if len(theirs) == 1 else theirs for ours, theirs in columns.items()}
    answers = systems.read(paths, columns=chosen, **options)
    scored = ot.score(answers, detector=args.detector)
    if args.out:
        ot.write(scored, args.out)
    metrics = args.metrics and [name.strip() for name in args.metrics.split(",")]
    print(ot.table(ot.summarize(scored, metrics=metrics, baseline=args.baseline, average=True)))
    print("Verdicts:", ", ".join(f"{n} {verdict}" for verdict, n in scored["verdict"].value_counts().items()))
    if len(kinds := scored.get(SPARE_KIND, scored["kind"]).value_counts()):
        print("How they left the language:", ", ".join(f"{n} {kind}" for kind, n in kinds.items()))


def _init(args: argparse.Namespace) -> None:
    from ontarget.notebook import headless

    headless.init(args.folder)
    print(f"The notebooks and presets are in {args.folder.resolve()}. Open them with: jupyter lab")


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"ontarget: warning: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    try:
        args = _parser().parse_args(argv)
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            args.verb(args)
    except InputError as error:
        print(f"ontarget: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("ontarget: interrupted. Run the same command to go on.", file=sys.stderr)
        return 130
    return 0
