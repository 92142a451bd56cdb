"""Run the Python blocks of tutorial.md, and rewrite their output blocks and report.png."""

import re
import shutil
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

TUTORIAL_PATH = Path(__file__).resolve().with_name("tutorial.md")
SCREENSHOT_PATH = TUTORIAL_PATH.with_name("report.png")
SCREENSHOT_WIDTH = 900
PYTHON_BLOCK = re.compile(r"```python\n(?P<code>.*?)```\n(?:\n```text\n.*?```\n)?", re.DOTALL)


def update_output_blocks(markdown: str) -> str:
    """Run each Python block of `markdown`, and return the text with each block's output inserted after it."""
    namespace = {"__name__": "__main__"}

    def run_block(block: re.Match[str]) -> str:
        with redirect_stdout(StringIO()) as stdout:
            exec(block["code"], namespace)
        code_block = f"```python\n{block['code']}```\n"
        output = "".join(f"{line.rstrip()}\n" for line in stdout.getvalue().splitlines())
        return f"{code_block}\n```text\n{output}```\n" if output else code_block

    return PYTHON_BLOCK.sub(run_block, markdown)


def save_screenshot(report_path: Path) -> None:
    """Capture the report from its top to the end of its first row of charts."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": SCREENSHOT_WIDTH, "height": 2 * SCREENSHOT_WIDTH})
        page.goto(report_path.as_uri())
        chart_box = page.locator("svg").first.bounding_box()
        height = chart_box["y"] + chart_box["height"]
        page.screenshot(path=SCREENSHOT_PATH, clip={"x": 0, "y": 0, "width": SCREENSHOT_WIDTH, "height": height})


def main() -> None:
    with TemporaryDirectory() as directory, chdir(directory):
        markdown = update_output_blocks(TUTORIAL_PATH.read_text(encoding="utf-8"))
        TUTORIAL_PATH.write_text(markdown, encoding="utf-8")
        [report_path] = Path(directory).glob("*.html")
        save_screenshot(report_path)


if __name__ == "__main__":
    main()
