import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]
PYTHON = [sys.executable, "-B", "-W", "error"]


def run(
    *command: str | Path, cwd: Path = ROOT, source: bool = True
) -> subprocess.CompletedProcess[str]:
    """With `source`, `laterq` is that of the checkout."""
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "clients/python/src") if source else ""}
    ended = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=600
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended


def snippets(page: str, url: str) -> dict[str, str]:
    """The Python of a page of the manual, by heading, with `url` as its server."""
    text = (ROOT / "docs/guides" / page).read_text().replace("http://127.0.0.1:7460", url)
    return {
        section.partition("\n")[0]: "\n".join(re.findall(r"```python\n(.*?)```", section, re.S))
        for section in text.split("\n## ")
    }
