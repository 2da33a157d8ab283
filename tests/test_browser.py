"""JupyterLab in a real browser, for what a kernel alone cannot show."""

import contextlib
import json
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
import urllib.request

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

from ontarget.storage import NOTEBOOKS

CHROMIUM = shutil.which("chromium")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the path")]
PATIENCE = 120_000  # milliseconds
OUTPUTS = ".jp-RenderedHTML"
SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},  # so that every output is in the page
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
}
EXHIBITS = """
rows = [
    {"id": str(n), "language": "de", "prompt": f"Frage {n}?", "method": f"γ {gamma}", "gamma": gamma, "answer": answer}
    for n in range(5)
    for gamma, answer in ((0.1, "The air scatters <b>blue</b> light."), (0.3, f"Die Luft streut das Licht {n} Mal."))
]
sweep = ot.score(pd.DataFrame(rows)).assign(**{f"a long name {n}": 0.123 for n in range(14)})
display(ot.table(ot.summarize(sweep, metrics=list(sweep.filter(like="long")), by="method")))
ot.browse(sweep, "gamma")
"""
# The lightness of an element's text, and of all the backgrounds behind it laid over each other.
LIGHTNESS = """element => {
    const pen = new OffscreenCanvas(1, 1).getContext("2d");
    const paint = colour => { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1) };
    const read = () => pen.getImageData(0, 0, 1, 1).data.slice(0, 3).reduce((a, b) => a + b) / 765;
    const backgrounds = [];
    for (let box = element; box; box = box.parentElement) backgrounds.unshift(getComputedStyle(box).backgroundColor);
    backgrounds.forEach(paint);
    const behind = read();
    paint(getComputedStyle(element).color);
    return [read(), behind];
}"""


@contextlib.contextmanager
def server(folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    token = secrets.token_hex()
    for name, values in SETTINGS.items():
        path = folder / "settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(values))
    options = [f"--port={port}", "--ip=127.0.0.1", f"--IdentityProvider.token={token}", "--allow-root", "--no-browser"]
    options += ["--expose-app-in-browser", "--LabApp.extension_manager=readonly"]
    options += [f"--LabApp.user_settings_dir={folder}/settings", f"--LabApp.workspaces_dir={folder}/workspaces"]
    options += [f"--NotebookNotary.data_dir={folder}"]
    process = subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], cwd=folder, stderr=subprocess.DEVNULL)
    try:
        while process.poll() is None:
            with contextlib.suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/api"):
                break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}", token
    finally:
        process.terminate()
        process.wait()


class Lab:
    def __init__(self, page, address, token, folder):
        self.page, self.address, self.token, self.folder = page, address, token, folder

    def open(self, name):
        self.page.goto(f"{self.address}/lab/tree/{name}?reset&token={self.token}")
        self.page.locator(".jp-NotebookPanel:visible .jp-Cell").first.wait_for()
        self.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.ready.then(() => null)")

    def command(self, name, **arguments):
        script = "([name, args]) => jupyterapp.commands.execute(name, args).then(() => null)"
        self.page.evaluate(script, [name, arguments])

    def outputs(self, selector=""):
        return self.page.locator(f".jp-NotebookPanel:visible {OUTPUTS} {selector}")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """JupyterLab on a laptop's screen, in a folder where score_answers has run."""
    folder = tmp_path_factory.mktemp("lab")
    notebook = nbformat.read(NOTEBOOKS / "score_answers.ipynb", 4)
    notebook.cells.append(nbformat.v4.new_code_cell(EXHIBITS))
    nbformat.write(notebook, folder / "scores.ipynb")
    with server(folder) as (address, token), sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(viewport={"width": 1440, "height": 900})
        page.on("dialog", lambda question: question.accept())  # whether to leave the page
        page.set_default_timeout(PATIENCE)
        page.route(lambda url: not url.startswith(address), lambda route: route.abort())
        lab = Lab(page, address, token, folder)
        lab.open("scores.ipynb")
        lab.command("notebook:run-all-cells")
        page.get_by_text("Open the slider").wait_for()
        lab.command("docmanager:save")
        page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
        yield lab


def test_a_saved_notebook_has_its_slider_and_fits_the_screen_in_both_themes(lab):
    lab.open("scores.ipynb")
    lab.page.get_by_text("Open the slider").click()
    slider = lab.outputs("[data-views]")
    expect(slider).to_contain_text("<b>blue</b>")
    gamma, page = slider.get_by_role("slider").all()
    gamma.click(position={"x": 110, "y": 8})
    expect(slider).to_contain_text("das Licht 0 Mal")
    page.click(position={"x": 5, "y": 8})
    lab.page.keyboard.press("ArrowRight")
    expect(slider).to_contain_text("das Licht 4 Mal")
    expect(slider).not_to_contain_text("blue")

    assert not lab.outputs().evaluate_all("all => all.filter(one => one.scrollWidth > one.clientWidth + 1).length")
    for theme, is_dark in (("JupyterLab Dark", True), ("JupyterLab Light", False)):
        lab.command("apputils:change-theme", theme=theme)
        lab.page.locator(f'body[data-jp-theme-name="{theme}"]').wait_for(state="attached")
        lab.page.locator("#jupyterlab-splash").wait_for(state="detached")
        for marked in ("code", "b[style*=background]"):  # a verdict, and an offending span
            text, background = lab.outputs(marked).first.evaluate(LIGHTNESS)
            assert abs(text - background) > 0.45 and (text > background) == is_dark


def assert_readable(text):
    assert not re.findall(r"</?\w+[^>]*>|[{;] ?[\w-]+: ?\w+[;}]", text.replace("<b>blue</b>", ""))
    for part in ("On target (%)", "a long name 13", "wrong_language", "<b>blue</b>", "0 Mal"):
        assert part in text


def test_outputs_can_be_read_in_an_untrusted_notebook_and_in_an_export(lab):
    notebook = nbformat.read(lab.folder / "scores.ipynb", 4)
    notebook.cells[0].source += " Somebody else ran this."
    nbformat.write(notebook, lab.folder / "received.ipynb")
    lab.open("received.ipynb")
    lab.page.get_by_text("Open the slider").wait_for()
    assert lab.outputs("[onclick]").count() == 0  # so JupyterLab did sanitise it
    assert_readable("\n".join(lab.outputs().all_inner_texts()))

    lab.page.evaluate("void (window.open = address => { location.href = address })")  # download in this tab
    lab.page.evaluate("void jupyterapp.commands.execute('notebook:export-to-format', {format: 'html'})")
    with lab.page.expect_download() as download:
        lab.page.locator(".jp-Dialog .jp-mod-accept").click()  # with the default settings
    download.value.save_as(lab.folder / "export.html")
    lab.page.set_content((lab.folder / "export.html").read_text())
    assert lab.page.locator(f"{OUTPUTS} [style]").count() == 0
    assert_readable("\n".join(lab.page.locator(OUTPUTS).all_inner_texts()))


def test_stop_while_torch_is_imported_leaves_the_kernel_sound(lab):
    notebook = nbformat.read(NOTEBOOKS / "train_pip.ipynb", 4)
    imports = next(cell for cell in notebook.cells if cell.cell_type == "code")
    hold_up_torch = (
        "import sys, time\n"
        "def hold(event, arguments):\n"
        "    if event == 'import' and arguments[0] == 'torch.nn' and not held:\n"
        "        held.append(print('In torch', 1, flush=True))\n"
        "        time.sleep(3)\n"
        "if 'held' not in dir():\n"
        "    held = []\n"
        "    sys.addaudithook(hold)"
    )
    notebook.cells = [nbformat.v4.new_code_cell(hold_up_torch), imports]
    notebook.cells.append(nbformat.v4.new_code_cell("print('The sum is', int(torch.ones(3).sum()))"))
    nbformat.write(notebook, lab.folder / "stopped.ipynb")

    lab.open("stopped.ipynb")
    lab.page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
    lab.page.get_by_text("In torch 1").wait_for()
    lab.command("notebook:interrupt-kernel")
    lab.page.get_by_text("KeyboardInterrupt").first.wait_for()
    lab.command("notebook:run-all-cells")
    expect(lab.page.get_by_text("The sum is 3")).to_be_visible()
