"""Real `ncg serve` processes on loopback, for tests and benchmarks."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import grpc
from prometheus_client.parser import text_string_to_metric_families

from helpers import NCG
from ncg_sdk.bundle import EDGES, MANIFEST, file_hash
from ncg_sdk.manifest import content_id
from ncg_sdk.service.ncg_pb2_grpc import ClassifierStub

PATIENCE = 120  # Seconds. Reached only when something is broken.


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.01)
    return value


class Server:
    """Ready once it is made, and killed on leaving its `with` block."""

    def __init__(self, bundle, *options, command=(NCG,), env=None):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        arguments = ["serve", "--bundle", bundle, "--port", 0, "--metrics-port", 0, *options]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, *map(str, arguments)],
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=os.environ | (env or {}),
            )
        ready = self.process.stdout.readline()
        assert ready.startswith("Serving"), self.log
        self.address = ready.split()[-1]
        self.channel = grpc.insecure_channel(self.address)
        self.stub = ClassifierStub(self.channel)

    @property
    def log(self):
        return self._log.read_text()

    def events(self, name):
        lines = self.log.split("\n")[:-1]  # The last may be half written.
        return [event for line in lines if line.startswith("{") and (event := json.loads(line))["event"] == name]

    def metric(self, name, worker=0, **labels):
        """The sum of the samples that have these labels."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self.events('ready')[worker]['metrics']}/metrics", timeout=PATIENCE) as page:
            samples = [s for family in text_string_to_metric_families(page.read().decode()) for s in family.samples]
        return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())

    def reload(self, outcome="reloaded"):
        before = len(self.events(outcome))
        self.process.send_signal(signal.SIGHUP)
        return wait_until(lambda: self.events(outcome)[before:])[0]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.channel.close()
        self.process.kill()
        self.process.communicate()
        self._folder.cleanup()


def sibling_bundle(bundle, path):
    """A valid bundle with another id, whose traces show other weights, without the cost of training one."""
    shutil.copytree(bundle, path)
    edges = json.loads((path / EDGES).read_text())
    (path / EDGES).write_text(json.dumps([edge | {"weight": edge["weight"] + 1} for edge in edges]))
    manifest = json.loads((path / MANIFEST).read_text())
    manifest["files"][EDGES] = file_hash(path / EDGES)
    (path / MANIFEST).write_text(json.dumps(manifest | {"id": content_id(manifest)}))
    return path


def point(link, bundle):
    """Make `link` name another bundle, in one step."""
    link.with_name("next").symlink_to(Path(bundle).resolve())
    link.with_name("next").replace(link)
    return link


class GatedServer(Server):
    """A server whose encoder can be held still. See gated_ncg.py."""

    def __init__(self, bundle, gate, *options, **env):
        self.gate = gate
        command = (sys.executable, Path(__file__).with_name("gated_ncg.py"))
        super().__init__(bundle, *options, command=command, env={"GATE": str(gate), **env})

    @contextmanager
    def stalled(self, request):
        """The encoder is busy with `request` until the block ends. Gives that call's future."""
        (self.gate / "shut").touch()
        try:
            call = self.stub.Predict.future(request)
            wait_until((self.gate / "reached").exists)
            yield call
        finally:
            (self.gate / "shut").unlink()
            (self.gate / "reached").unlink(missing_ok=True)

    @contextmanager
    def broken(self):
        (self.gate / "broken").touch()
        try:
            yield
        finally:
            (self.gate / "broken").unlink()

    def holds(self, images):
        wait_until(lambda: self.metric("ncg_queue", of="images") == images)


def refusal(method, request, **options):
    """The code and the message of a call that must fail."""
    try:
        method(request, timeout=PATIENCE, **options)
    except grpc.RpcError as error:
        return error.code().name, error.details()
    raise AssertionError("The call succeeded.")
