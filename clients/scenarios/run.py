"""Runs every scenario through one client's driver. See README.md."""

import argparse
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from cases import (
    batching,
    calls,
    gathering,
    nodes,
    odd_bodies,
    retries,
    selections,
    settings,
    tenants,
    worker,
)
from driver import Driver
from scene import Scenario, Scene
from server import Server

SIDE_BY_SIDE = 6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the scenarios whose name has this word")
    parser.add_argument("driver", nargs="+", help="the command that starts the driver")
    arguments = parser.parse_args()
    modules = [worker, retries, batching, odd_bodies, calls, settings, selections, tenants]
    modules += [nodes, gathering]
    scenarios = [
        scenario
        for module in modules
        for name, scenario in vars(module).items()
        if name.startswith("test_") and arguments.only in f"{module.__name__}.{name}"
    ]
    if not scenarios:
        parser.error(f"no scenario has {arguments.only!r} in its name")

    with closing(Server()) as server, closing(Driver(arguments.driver)) as driver:

        def passes(scenario: Scenario) -> bool:
            try:
                with ExitStack() as cleanup:
                    scenario(Scene(scenario.__name__, driver, server, cleanup))
            except Exception:
                print(f"FAILED {scenario.__name__}\n{traceback.format_exc()}", flush=True)
                return False
            print(f"ok     {scenario.__name__}\n", end="", flush=True)
            return True

        with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
            passed = sum(pool.map(passes, scenarios))
    print(f"{passed} of {len(scenarios)} scenarios passed")
    return 0 if passed == len(scenarios) else 1


if __name__ == "__main__":
    sys.exit(main())
