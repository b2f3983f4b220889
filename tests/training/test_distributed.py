"""Two gloo processes under `torchrun`, on this machine's loopback interface."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from helpers import write_class_directories, write_file

import pointfold as pf

WORKER_SCRIPT = """
import os, pathlib
from pointfold.cli import main
from pointfold.training import loop
pathlib.Path(__file__).with_name("pid" + os.environ["RANK"]).write_text(str(os.getpid()))
loop.SAVE_INTERVAL_SECONDS = 0
main()
"""


def start_torchrun(directory, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as server:
        free_port = server.getsockname()[1]
    rendezvous = "--master-addr", "127.0.0.1", "--master-port", str(free_port)
    launcher = sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", *rendezvous
    command = [*launcher, write_file(directory / "worker.py", WORKER_SCRIPT), *arguments, "--device", "cpu", "--json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def run_torchrun(directory, *arguments):
    """Return the JSON output, which parses only if a single process printed it, and the log."""
    process = start_torchrun(directory, *arguments)
    output, log = process.communicate(timeout=200)
    assert process.returncode == 0, log
    return json.loads(output), log


@pytest.fixture(scope="module")
def resumed_run(tmp_path_factory):
    """A distributed run in which one worker was killed, and which was then started again."""
    directory = tmp_path_factory.mktemp("distributed")
    data = directory / "data"
    write_class_directories(data, 12, seed=0, split="train")
    write_class_directories(data, 4, seed=1, split="test")
    next(data.glob("chair/test/*.npy")).unlink()  # An odd count does not divide between two processes.
    model_path = directory / "model.safetensors"
    arguments = "train", data, "-o", model_path, "--epochs", "120"
    with start_torchrun(directory, *arguments) as process:
        while not os.path.exists(f"{model_path}.resume") and process.poll() is None:
            time.sleep(0.01)
        os.kill(int((directory / "pid1").read_text()), signal.SIGKILL)
        process.communicate(timeout=100)
    assert process.returncode and not model_path.exists()
    report, log = run_torchrun(directory, *arguments)
    return SimpleNamespace(directory=directory, data=data, model_path=model_path, report=report, log=log)


def test_distributed_training_resumes_after_worker_is_killed(resumed_run):
    assert resumed_run.log.count("resuming from step") == 1 and "in 2 processes" in resumed_run.log
    assert pf.load(resumed_run.model_path).evaluate(resumed_run.data).accuracy > 0.85


def test_finished_run_deletes_its_resume_file(resumed_run):
    assert not os.path.exists(f"{resumed_run.model_path}.resume")


def test_distributed_validation_counts_each_cloud_once(resumed_run):
    assert resumed_run.report["validation"]["count"] == 48 - pf.load(resumed_run.model_path).info()["trained_on"]


def test_distributed_evaluation_equals_single_process_evaluation(resumed_run):
    report_path = resumed_run.directory / "report.html"
    arguments = "evaluate", resumed_run.model_path, resumed_run.data, "--report", report_path
    scores, _ = run_torchrun(resumed_run.directory, *arguments)
    assert scores == pf.load(resumed_run.model_path).evaluate(resumed_run.data).to_dict()
    assert scores["count"] == 15 and report_path.exists()
