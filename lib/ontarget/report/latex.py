"""Text and tables as LaTeX that compiles in a two-column pdflatex paper with `booktabs` alone."""

import itertools
import math
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ontarget.errors import InputError

WIDTHS = {"column": 3.03, "page": 6.3}  # inches, as in the ACL template


def _commands(form: str, pairs: str) -> dict[str, str]:
    """Read "α alpha  β beta" as characters with their commands' names, and put each name into `form`."""
    words = pairs.split()
    return {character: form % name for character, name in zip(words[::2], words[1::2], strict=True)}


_TEXT_SYMBOLS = r"""
    \ textbackslash  ~ textasciitilde  ^ textasciicircum  | textbar  < textless
    > textgreater  ` textasciigrave  ¡ textexclamdown  ¿ textquestiondown  • textbullet  · textperiodcentered
    ° textdegree  € texteuro  ¥ textyen  £ pounds  © textcopyright  ® textregistered  ™ texttrademark  ½ textonehalf
    † dag  ‡ ddag  § S  ¶ P  … dots  ß ss  æ ae  Æ AE  œ oe  Œ OE  ø o  Ø O  ł l  Ł L  ı i  ・ textperiodcentered
"""
_T1_SYMBOLS = """
    " textquotedbl  « guillemotleft  » guillemotright  „ quotedblbase  ‚ quotesinglbase  ‹ guilsinglleft
    › guilsinglright  ð dh  Ð DH  þ th  Þ TH  đ dj  Đ DJ
"""
_MATH_SYMBOLS = """
    → to  ← gets  ↔ leftrightarrow  ↑ uparrow  ↓ downarrow  ⇒ Rightarrow  ∞ infty  × times  ÷ div  ± pm  ≤ leq  ≥ geq
    ≠ neq  ≈ approx  ∆ Delta  α alpha  β beta  γ gamma  δ delta  ε varepsilon  ζ zeta  η eta  θ theta  ι iota  κ kappa
    λ lambda  μ mu  ν nu  ξ xi  π pi  ρ rho  ς varsigma  σ sigma  τ tau  υ upsilon  φ phi  χ chi  ψ psi  ω omega
    Γ Gamma  Δ Delta  Θ Theta  Λ Lambda  Ξ Xi  Π Pi  Σ Sigma  Υ Upsilon  Φ Phi  Ψ Psi  Ω Omega
"""
_COMMANDS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **_commands("{%s}", "[ [  ] ]  * *  ‘ `  ’ '  “ ``  ” ''  – --  — ---  ‐ -"),
    **_commands("\\%s{}", _TEXT_SYMBOLS),
    **_commands("\\UseTextSymbol{T1}{\\%s}", _T1_SYMBOLS),  # LaTeX's default font encoding lacks these
    **_commands("$\\%s$", _MATH_SYMBOLS),
    **_commands("$%s$", "− -  ′ '  ο o"),
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX")),  # Greek capitals that look like Latin ones
}
_ACCENTS = {  # a combining mark: its command in text, and in maths if it can stand above another accent
    "\u0300": ("\\`", "\\grave"),
    "\u0301": ("\\'", "\\acute"),
    "\u0302": ("\\^", "\\hat"),
    "\u0303": ("\\~", "\\tilde"),
    "\u0304": ("\\=", "\\bar"),
    "\u0306": ("\\u", "\\breve"),
    "\u0307": ("\\.", "\\dot"),
    "\u0308": ('\\"', "\\ddot"),
    "\u030a": ("\\r", "\\mathring"),
    "\u030b": ("\\H", None),
    "\u030c": ("\\v", "\\check"),
    "\u0323": ("\\d", None),
    "\u0326": ("\\textcommabelow", None),
    "\u0327": ("\\c", None),
    "\u0328": ("\\UseTextAccent{T1}{\\k}", None),
}
# Unicode's variants of other characters, such as the ligature ﬁ, a full-width comma, or ².
_VARIANTS = {"<compat>": "%s", "<wide>": "%s", "<super>": "\\textsuperscript{%s}", "<sub>": "\\textsubscript{%s}"}

# These fonts come with TeX Live. Calling them directly needs no package in the preamble.
_CYRILLIC = {  # a letter's place in wncyr10
    **dict(zip("ЊЉЏЭІЄЂЋњљџэієђћЮЖЙЁѴѲЅЯюжйёѵѳѕя", itertools.count(0))),
    **dict(zip("АБЦДЕФГХИЈКЛМНОПЧРСТУВЩШЫЗ", itertools.count(65))),
    **dict(zip("абцдефгхијклмнопчрстувщшыз", itertools.count(97))),
    **{"Ь": 94, "Ъ": 95, "ь": 126, "ъ": 127},
}
_CJK = re.compile("[、。々「」『』《》【】ぁ-ヾ一-鿿가-힣]")
_CJK_FONTS = {"gb2312": "gbsnu", "shift_jis": "udmj", "big5": "bsmiu", "euc_kr": "uwmj"}  # by the characters they hold


def latex(text: str) -> str:
    """Escape text for LaTeX. Raise `InputError` if it has a character that pdflatex cannot set without a package."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    pieces: list[str] = []
    for character in text:
        piece = _character(character)
        if piece is None:
            raise InputError(
                f"LaTeX cannot set {character!r} (U+{ord(character):04X}) in {textwrap.shorten(text, 80)!r} without "
                "extra fonts. Change that text: for a label, pass rename={'its value': 'another name'} to ot.table."
            )
        if piece == "-" and pieces[-1:] == ["-"]:
            pieces.append("{}")  # or TeX makes a dash of the two
        pieces.append(piece)
    return "".join(pieces)


def breakable_latex(text: str) -> str:
    """Escape running text, in which a signature or a hub name would stick out of its column."""
    return re.sub(r"(\\textbar\{\}|/)", r"\1\\allowbreak{}", latex(text))


def _character(character: str) -> str | None:
    if character in _COMMANDS:
        return _COMMANDS[character]
    if " " <= character <= "~":
        return character
    if character in _CYRILLIC:
        return _from_font(character, "wncyr10", _CYRILLIC[character])
    if _CJK.match(character):
        for encoding, font in _CJK_FONTS.items():
            if len(character.encode(encoding, "ignore")) == 2:
                page, place = divmod(ord(character), 256)
                return _from_font(character, f"{font}{page:02x}", place)
        return None

    plain = unicodedata.normalize("NFKD", character)
    if plain == character:
        return None
    if unicodedata.combining(plain[-1]):
        return _accented(plain[0], plain[1:])
    form = _VARIANTS.get(unicodedata.decomposition(character).split(" ")[0])
    pieces = [_character(part) for part in plain]
    if form is None or None in pieces:
        return None
    return form % "".join(map(str, pieces))


def _from_font(character: str, font: str, place: int) -> str:
    """Set a character from a font that is called by its file's name.

    TeX skips the character after `\\iffalse`; it is there for those who read the source. The font borrows the name of
    LaTeX's `\\tenln` inside the braces, since a caption may hold only commands that are defined.
    """
    return f"{{\\iffalse {character}\\fi\\font\\tenln={font} at 1em\\tenln\\char{place}}}\\hskip0pt{{}}"


def _accented(letter: str, accents: str) -> str | None:
    written = _character(letter)
    if written is None or not set(accents) <= set(_ACCENTS):
        return None
    for accent in accents:
        in_text, in_maths = _ACCENTS[accent]
        if in_maths and written != letter:  # a text accent stands only above a plain Latin letter
            written = f"${in_maths}{{\\mbox{{{written}}}}}$"
        else:
            written = f"{in_text}{{{written}}}"
    return written


# A table that is too wide first puts its intervals under their values, then wraps its labels, and then goes on in a
# second block of columns. Lengths are in points.
_GAP = 8  # between columns
_HEADING_WIDTH = 64
_LABEL_WIDTHS = range(160, 99, -10)
_MOST_LINES = 46  # in one float, so that it fits a page with its caption and notes
_MOST_WAITING = 16  # floats; LaTeX stops with an error when a few dozen wait for a place


class Cell(NamedTuple):
    value: str
    is_bold: bool = False
    is_starred: bool = False
    interval: str = ""


class Block(NamedTuple):
    title: str
    rows: list[tuple[str, list[Cell]]]  # each row's label and cells


class _Layout(NamedTuple):
    width: str  # "column" or "page"
    is_stacked: bool  # the intervals stand under their values
    label_width: float
    parts: list[range]  # the columns of each block of columns


def floats(
    header: list[str], blocks: list[Block], caption: str, label: str | None, notes: Sequence[str], width: str | None
) -> str:
    """Return a table as one float, or as several if it is too long for a page."""
    layout = _layout(header, blocks, width)
    pages: list[list[list[str]]] = [[]]
    for part in layout.parts:
        for tabular in _tabulars(header, blocks, layout, part):
            if pages[-1] and sum(map(len, pages[-1])) + len(tabular) > _MOST_LINES:
                pages.append([])
            pages[-1].append(tabular)

    environment = "table" if layout.width == "column" else "table*"
    lines = []
    for number, page in enumerate(pages):
        if number and number % _MOST_WAITING == 0:
            lines.append("\\clearpage")
        lines.append(f"\\begin{{{environment}}}")
        lines.append(f"\\centering\\footnotesize\\setlength{{\\tabcolsep}}{{{_GAP // 2}pt}}")
        lines.append("\n\\par\\medskip\n".join("\n".join(tabular) for tabular in page))
        if notes and number == len(pages) - 1:
            lines.append(f"\\par\\smallskip{{\\scriptsize\\raggedright {breakable_latex(' '.join(notes))}\\par}}")
        lines.append(f"\\caption{{{latex(caption)}{' (continued)' if number else ''}}}")
        if label and not number:
            lines.append(f"\\label{{{label}}}")
        lines.append(f"\\end{{{environment}}}\n")
    return "\n".join(lines)


def _points(text: str) -> float:
    """Estimate the width of a text in 9-point type, on the wide side."""
    wide = len(re.findall(r"[MW@]|[^ -~]", text))
    broad = len(re.findall(r"[A-LN-VX-Zmw%&#+=]", text))
    narrow = len(re.findall(r"[ .,:;\[\]ijl]", text))
    return 9.5 * wide + 7.5 * broad + 2.8 * narrow + 4.8 * (len(text) - wide - broad - narrow)


def _wrapped(text: str, width: float) -> list[str]:
    if _points(text) <= width:
        return [text]
    characters = int(len(text) * width / _points(text))
    return textwrap.wrap(text.replace(" = ", "\xa0=\xa0"), characters, break_on_hyphens=False) or [""]


def _column_width(heading: str, cells: list[Cell], is_stacked: bool) -> float:
    value = max(_points(cell.value) for cell in cells) + 6  # with bold type and a star
    interval = 0.9 * max(_points(cell.interval) for cell in cells)
    figures = max(value, interval) if is_stacked else value + 3 + interval
    return _GAP + max(figures, *map(_points, _wrapped(heading, _HEADING_WIDTH)))


def _layout(header: list[str], blocks: list[Block], width: str | None) -> _Layout:
    """Return the plainest layout that fits, or else the one with the fewest blocks of columns."""
    rows = [row for block in blocks for row in block.rows]
    columns = [[cells[i] for _, cells in rows] for i in range(len(header))]

    def split(place: str, is_stacked: bool, label_width: float) -> _Layout | None:
        label_lines = [line for label, _ in rows for line in _wrapped(label, label_width)]
        room = 72 * WIDTHS[place] - 3 - max(map(_points, label_lines))
        sizes = [_column_width(heading, cells, is_stacked) for heading, cells in zip(header, columns)]
        for count in range(1, len(sizes) + 1):
            length = math.ceil(len(sizes) / count)
            parts = [range(len(sizes))[start : start + length] for start in range(0, len(sizes), length)]
            if all(sum(sizes[i] for i in part) <= room for part in parts):
                return _Layout(place, is_stacked, label_width, parts)
        return None

    for place in [width] if width else WIDTHS:
        for is_stacked in (False, True):
            layout = split(place, is_stacked, math.inf)
            if layout and len(layout.parts) == 1:
                return layout
    layouts = [split(width or "page", True, label_width) for label_width in _LABEL_WIDTHS]
    if not any(layouts):
        raise InputError("A column of this table is too wide for LaTeX. Pass width='page', or shorten it with rename=.")
    return min(filter(None, layouts), key=lambda layout: len(layout.parts))


def _tabulars(header: list[str], blocks: list[Block], layout: _Layout, part: range) -> Iterator[list[str]]:
    """Yield the lines of one block of columns, in as many tabulars as its length needs."""
    headings = [_wrapped(header[i], _HEADING_WIDTH)[::-1] for i in part]
    heading_lines = list(itertools.zip_longest(*headings, fillvalue=""))[::-1]  # aligned at the bottom
    opening = [f"\\begin{{tabular}}{{@{{}}l{'r' * len(part)}@{{}}}}", "\\toprule"]
    opening += [_line("", list(map(latex, line))) for line in heading_lines]
    closing = ["\\bottomrule", "\\end{tabular}"]
    room = _MOST_LINES - len(opening) - len(closing)

    body: list[str] = []
    for block in blocks:
        title = ["\\midrule"]
        if block.title:
            title.append(f"\\multicolumn{{{len(part) + 1}}}{{@{{}}l}}{{\\emph{{{latex(block.title)}}}}} \\\\")
        rows = [_row(label, [cells[i] for i in part], layout) for label, cells in block.rows]
        if body and len(body) + len(title) + sum(map(len, rows)) > room:
            yield [*opening, *body, *closing]
            body = []
        body += title
        for row in rows:
            if len(body) + len(row) > room and len(body) > len(title):
                yield [*opening, *body, *closing]
                body = list(title)
            body += row
    yield [*opening, *body, *closing]


def _row(label: str, cells: list[Cell], layout: _Layout) -> list[str]:
    values = [_value(cell) for cell in cells]
    intervals = [f"{{\\scriptsize {_signed(cell.interval)}}}" if cell.interval else "" for cell in cells]
    if layout.is_stacked and any(intervals):
        figure_lines = [values, intervals]
    else:
        gaps = [" " if cell.interval.startswith("[") else "" for cell in cells]  # ± stays close to its value
        figure_lines = [list(map("".join, zip(values, gaps, intervals)))]

    first, *others = map(latex, _wrapped(label, layout.label_width))
    label_lines = [first, *(f"\\,\\,{line}" for line in others)]
    blank = [""] * len(cells)
    return [_line(text or "", figures or blank) for text, figures in itertools.zip_longest(label_lines, figure_lines)]


def _value(cell: Cell) -> str:
    text = _signed(cell.value)
    if cell.is_bold:
        text = f"\\textbf{{{text}}}"
    return text + ("$^{*}$" if cell.is_starred else "\\phantom{$^{*}$}")


def _signed(figure: str) -> str:
    return figure if figure == "-" else figure.replace("-", "$-$").replace("± ", "$\\pm$")


def _line(label: str, cells: list[str]) -> str:
    return " & ".join([label, *cells]) + " \\\\"
