"""The cluster of docker-compose.yml, as plain processes on loopback."""

import json
import os
import signal
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pyspark
from helpers import ROOT, free_ports, program, wait_for

SPARK_HOME = Path(pyspark.__file__).parent
# docker-compose.yml reads each of these from a variable with PMIVEC_ in front.
PORT_NAMES = ("MASTER_PORT", "MASTER_UI_PORT", "S3_PORT", "S3_MASTER_PORT", "S3_VOLUME_PORT", "S3_FILER_PORT")
HOST_NAMES = ("MASTER_HOST", "WORKER_HOST", "S3_HOST")
# Each worker that is started takes a new port for its web page.
MOST_WORKERS_STARTED = 8
SECRET = "a-secret-that-no-file-may-hold"


def compose_services(variables=None):
    """Give the services of docker-compose.yml, with these variables filled in."""
    command = [program("docker-compose"), "--profile", "demo", "config", "--format", "json"]
    environment = {"HOME": str(ROOT)} | (variables or {})
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))["services"]


def kill_tree(process):
    """Kill a process that a test started, and all its descendants."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(process.pid)
        for member in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.send_signal(signal.SIGKILL)
    process.wait()


def make_bare_python(folder):
    """Make a Python that has no package at all, as a cluster's nodes may have. Returns its path."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "python"], check=True)
    return folder / "python/bin/python"


def conf_flags(settings):
    """Turn Spark's settings into the flags of spark-submit."""
    flags = []
    for name, value in settings.items():
        flags += ["--conf", f"{name}={value}"]
    return flags


def start_logged(command, folder, environment):
    """Start a command whose output and errors can be read from its `stdout`."""
    words = [str(word) for word in command]
    return subprocess.Popen(
        words, cwd=folder, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )


def follow(process, on_line):
    """Call `on_line` with each line that a process prints. Returns its exit code and its whole log."""
    lines = []
    for line in process.stdout:
        lines.append(line)
        on_line(line)
    return process.wait(), "".join(lines)


class Cluster:
    """Runs the services' own commands. `jars` go on every JVM's class path, as the Dockerfile puts them."""

    def __init__(self, folder, jars=(), worker_memory="2g"):
        self.folder = folder
        self.processes = []
        self.workers = []

        ports = free_ports(len(PORT_NAMES) + MOST_WORKERS_STARTED)
        self.spare_ports = ports[len(PORT_NAMES) :]
        settings = {
            **dict(zip(PORT_NAMES, ports, strict=False)),
            **dict.fromkeys(HOST_NAMES, "127.0.0.1"),
            "S3_DIR": folder,
            "WORK_DIR": folder / "work",
            "S3_SECRET": SECRET,
            "WORKER_MEMORY": worker_memory,
        }
        self.variables = {f"PMIVEC_{name}": str(value) for name, value in settings.items()}
        self.url = f"spark://127.0.0.1:{settings['MASTER_PORT']}"

        inherited = {name: os.environ[name] for name in ("HOME", "JAVA_HOME") if name in os.environ}
        self.environment = inherited | {
            "PATH": f"{SPARK_HOME / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "SPARK_HOME": str(SPARK_HOME),
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_DIRS": str(folder / "local"),
            "SPARK_DIST_CLASSPATH": os.pathsep.join(jars),
            # Five JVMs share few cores.
            "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
            "PYSPARK_PYTHON": str(make_bare_python(folder)),
            "PYSPARK_DRIVER_PYTHON": sys.executable,
        }
        self.s3_environment = compose_services(self.variables)["demo"]["environment"]

    def start(self, name, **variables):
        """Start a service. Returns a function that waits until its health check passes."""
        service = compose_services(self.variables | variables)[name]
        entrypoint = [program(word) for word in service.get("entrypoint") or []]
        with open(self.folder / f"{name}.log", "a") as log:
            process = subprocess.Popen(
                [*entrypoint, *service["command"]],
                cwd=ROOT if name == "master" else self.folder,
                env=self.environment | service["environment"],
                stdout=log,
                stderr=log,
            )
        self.processes.append(process)

        def is_healthy():
            health_check = service["healthcheck"]["test"][1]
            return subprocess.run(health_check, shell=True, capture_output=True).returncode == 0

        return lambda: wait_for(is_healthy)

    def start_workers(self, count):
        """Bring the number of live workers up to `count`."""
        waits = []
        while len(self.workers) < count:
            waits.append(self.start("worker", PMIVEC_WORKER_UI_PORT=str(self.spare_ports.pop())))
            self.workers.append(self.processes[-1])
        for wait_until_healthy in waits:
            wait_until_healthy()
        wait_for(lambda: self.status()["aliveworkers"] == count)

    def make_bucket(self):
        _, *arguments = compose_services(self.variables)["bucket"]["command"]
        subprocess.run([sys.executable, *arguments], env=self.s3_environment, check=True)

    def status(self):
        url = f"http://127.0.0.1:{self.variables['PMIVEC_MASTER_UI_PORT']}/json/"
        with urllib.request.urlopen(url) as page:
            return json.load(page)

    def kill_worker(self):
        """Kill the oldest worker, with its executor."""
        kill_tree(self.workers.pop(0))

    def submit(self, job, *arguments, options=(), on_line=lambda line, process: None):
        """Run a script of jobs/. Returns the exit code and the log.

        The paths in conf/standalone.conf are taken to be under `folder`.
        """
        flags = conf_flags({"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1"})
        command = ["spark-submit", "--master", self.url, *flags, *options, ROOT / "jobs" / job, *arguments]
        process = start_logged(command, self.folder, self.environment | self.s3_environment)
        self.processes.append(process)
        return follow(process, lambda line: on_line(line, process))

    def stop(self):
        for process in self.processes:
            if process.poll() is None:
                kill_tree(process)


@contextmanager
def connect_server(folder, memory="1g"):
    """Run a Spark Connect server on two local cores, and give its URL."""
    [port] = free_ports(1)
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.ui.enabled": "false",
    }
    command = [SPARK_HOME / "bin/spark-submit", "--master", "local[2]", "--driver-memory", memory]
    command += conf_flags(settings)
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"]
    environment = os.environ | {
        "SPARK_HOME": str(SPARK_HOME),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
    }
    log = folder / "connect.log"
    with open(log, "w") as output:
        server = subprocess.Popen(command, env=environment, cwd=folder, stdout=output, stderr=output)
    try:
        wait_for(lambda: "Spark Connect server started" in log.read_text())
        yield f"sc://127.0.0.1:{port}"
    finally:
        kill_tree(server)
