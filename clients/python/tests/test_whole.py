"""The package as a whole: the shared scenarios, its wheel, its manual and its example."""

import sys
from pathlib import Path

import pytest

from server import Server
from support import PYTHON, ROOT, run, snippets


@pytest.mark.parametrize("style", ["blocking", "asyncio"])
def test_the_shared_scenarios_pass(style: str) -> None:
    driver = Path(__file__).with_name("scenario_driver.py")
    run(sys.executable, "-B", "clients/scenarios/run.py", "--", *PYTHON, driver, style)


def test_the_manual_runs_on_a_wheel_outside_the_checkout(server: Server, tmp_path: Path) -> None:
    pip, python = [sys.executable, "-m", "pip"], tmp_path / "venv/bin/python"
    run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT / "clients/python")
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    run(*pip, "--python", python, "install", *tmp_path.glob("laterq-*.whl"), source=False)

    program = tmp_path / "program.py"
    program.write_text("\n".join(snippets("python-client.md", server.url).values()))
    ended = run(python, "-W", "error", program, cwd=tmp_path, source=False)
    assert "letter 99" in ended.stdout
    assert "1 would be cancelled" in ended.stdout
    assert ended.stderr == ""

    # The ignores are errors themselves unless the types of both clients reach a user.
    with program.open("a") as text:
        text.write("client.send('t', '', dealy='1s')  # type: ignore[call-arg]\n")
        text.write("name: int = next(client.topics()).name  # type: ignore[assignment]\n")
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", str(python)]
    run(*mypy, program, cwd=tmp_path, source=False)


def test_the_task_pipeline_example() -> None:
    lines = run(ROOT / "examples/task-pipeline/run.sh", source=False).stdout.splitlines()

    def life(task: str) -> list[str]:
        return [line.removeprefix(task) for line in lines if line.startswith(task)]

    assert life("quick: ") == ["start, attempt 1", "complete"]
    assert life("flaky: ") == ["start, attempt 1", "start, attempt 2", "complete"]
    assert life("slow: ") == ["start, attempt 1", *["running, check again in 5 s"] * 2, "complete"]
