"""The tutorial's commands, as they are written, but on the rig's broker and topics."""

import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from tests.deploy.tools import program
from tests.rig import WorkerProcess
from tests.waiting import wait_for


def test_the_tutorial_goes_from_a_bare_topic_to_a_named_pattern(rig, request, monkeypatch):
    program("cut")
    page = (request.config.rootpath / "docs/tutorial.md").read_text()
    _, fill, run, look, name, again, explain, _ = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = rig.environment() | {"PATH": path, "FIRSTSIGHT_METRICS_PORT": "0"}
    monkeypatch.chdir(rig.folder)

    def shell(script):
        return subprocess.check_output(["sh", "-ec", script], env=environment, text=True)

    shell(fill)
    with closing(WorkerProcess(run.split(), environment, rig.folder / "worker.log")) as worker:
        wait_for(lambda: "new pattern NP-2" in worker.log, what=lambda: worker.log)
        rig.wait_until_at(60_000)
        shown = shell(look)
        assert re.findall(r"^NP-\d+", shown, re.MULTILINE) == ["NP-1", "NP-2", "NP-1"]
        assert "What sets it apart from normal\n  vibration" in shown
        shell(name + again)
        rig.wait_until_at(120_000)
        verdicts = re.findall(r"(?:It was|called|call it) (?:unknown|cavitation)", shell(explain))
        assert verdicts == ["It was unknown", "call it cavitation", "called cavitation"]
