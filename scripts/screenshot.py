"""Takes the README's picture, after `make demo`: python scripts/screenshot.py build/demo"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright


def main(folder: str) -> None:
    command = [sys.executable, "-m", "aw_bridge", "view", "--port", "0", "--store", "episodes.db"]
    with (
        subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as viewer,
        sync_playwright() as playwright,
    ):
        try:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1100, "height": 300})
            page.goto(re.search(r"http://\S+", viewer.stderr.readline())[0])
            page.get_by_role("link", name="stress-").first.click()
            page.get_by_role("link", name="Beside its control").click()
            page.locator("main").screenshot(path=Path(__file__).parents[1] / "docs" / "viewer.png")
        finally:
            viewer.terminate()


if __name__ == "__main__":
    main(sys.argv[1])
