"""YARN and HDFS on loopback: Hadoop's own test clusters, in one JVM."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.sax.saxutils import escape

import psutil
from helpers import ROOT
from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway
from standalone import SPARK_HOME, kill_tree

from pmivec_spark.spark import compat, jars

# The test clusters use these, and do not declare them.
UNDECLARED = ("org.mockito:mockito-core:4.11.0", "junit:junit:4.13.2", "org.junit.jupiter:junit-jupiter-api:5.10.2", "org.bouncycastle:bcpkix-jdk18on:1.78.1")  # fmt: skip
HADOOP = {
    "yarn.nodemanager.vmem-check-enabled": "false",
    "yarn.nodemanager.resource.memory-mb": "16384",
    "yarn.minicluster.yarn.nodemanager.resource.memory-mb": "16384",
    "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": "100",
    "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": "200",
    "yarn.scheduler.capacity.root.queues": "default",
    "yarn.scheduler.capacity.root.default.capacity": "100",
    "yarn.scheduler.capacity.maximum-am-resource-percent": "1",
    **{f"yarn.{daemon}.bind-host": "127.0.0.1" for daemon in ("resourcemanager", "nodemanager")},
}
FOR_CLIENTS = ("fs.defaultFS", "yarn.resourcemanager.address", "yarn.resourcemanager.scheduler.address", "yarn.resourcemanager.webapp.address")  # fmt: skip
QUICK_JVM = "-XX:TieredStopAtLevel=1"


class Yarn:
    """Containers get a Python that has no package at all. `extra_jars` count as the site's own."""

    def __init__(self, folder, extra_jars=()):
        self.folder, self.processes, self.extra_jars, self.gateway = folder, [], extra_jars, None
        self.java_home = os.environ.get("JAVA_HOME") or str(Path(shutil.which("java")).resolve().parents[1])
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "python"], check=True)

    def start(self):
        mini = f"org.apache.hadoop:hadoop-client-minicluster:{compat.shipped_version('hadoop-client-api')}"
        path = [*jars.fetched([mini, *UNDECLARED], {}), f"{SPARK_HOME}/jars/*"]
        options = [
            QUICK_JVM,
            "-Xmx1g",
            f"-Djava.io.tmpdir={self.folder}",
            f"-Dtest.build.data={self.folder}/data",
        ]
        self.log = open(self.folder / "hadoop.log", "w")  # noqa: SIM115
        port, process = launch_gateway(
            jarpath=str(next(SPARK_HOME.glob("jars/py4j-*.jar"))), classpath=os.pathsep.join(path),
            javaopts=[*options, "--add-opens=java.base/java.lang=ALL-UNNAMED"], cwd=self.folder,
            die_on_exit=True, return_proc=True, redirect_stdout=self.log, redirect_stderr=self.log,
        )  # fmt: skip
        self.processes.append(process)
        self.gateway = JavaGateway(gateway_parameters=GatewayParameters(port=port))
        hadoop = self.gateway.jvm.org.apache.hadoop
        conf = hadoop.yarn.conf.YarnConfiguration()
        for name, value in (HADOOP | {"hadoop.tmp.dir": f"{self.folder}/tmp"}).items():
            conf.set(name, value)
        self.hdfs = getattr(hadoop.hdfs, "MiniDFSCluster$Builder")(conf).build().getFileSystem()
        cluster = hadoop.yarn.server.MiniYARNCluster("pmivec", 1, 1, 1)
        cluster.init(conf)
        cluster.start()
        assert cluster.waitForNodeManagersToConnect(60_000)
        site = {name: cluster.getConfig().get(name) for name in FOR_CLIENTS} | {"dfs.replication": "1"}
        site["fs.defaultFS"] = self.hdfs.getUri().toString()
        entries = "".join(
            f"<property><name>{k}</name><value>{escape(v)}</value></property>" for k, v in site.items()
        )
        (self.folder / "conf").mkdir()
        for name in ("core-site.xml", "yarn-site.xml"):
            (self.folder / "conf" / name).write_text(f"<configuration>{entries}</configuration>")
        self.environment = {"HADOOP_CONF_DIR": str(self.folder / "conf")}

    def put(self, file, path):
        new_path = self.gateway.jvm.org.apache.hadoop.fs.Path
        self.hdfs.copyFromLocalFile(new_path(str(file)), new_path(path))

    def kill_executor(self):
        """One container's JVM, with its Python workers."""
        running = psutil.Process(self.processes[0].pid).children(recursive=True)
        victim = next(p for p in running if p.name() == "java" and "ExecutorBackend" in " ".join(p.cmdline()))
        for process in (victim, *victim.children(recursive=True)):
            process.kill()

    def submit(self, mode, job, *arguments, on_line=lambda line: None):
        """Returns the exit code and the log. Paths in conf/yarn.conf are under `folder`."""
        python, containers = self.folder / "python/bin/python", ("executorEnv", "yarn.appMasterEnv")
        conf = {
            "yarn.jars": ",".join(f"local:{jar}" for jar in (f"{SPARK_HOME}/jars/*", *self.extra_jars)),
            "driver.extraClassPath": os.pathsep.join(self.extra_jars),
            "executor.instances": 2,
            "executor.cores": 1,
            "ui.enabled": "false",
            "pyspark.python": python,
            "yarn.report.interval": "300ms",
            **{f"{each}.extraJavaOptions": QUICK_JVM for each in ("yarn.am", "driver")},
            "sql.warehouse.dir": "/warehouse",
            "hadoop.javax.jdo.option.ConnectionURL": f"jdbc:derby:{self.folder}/metastore;create=true",
            **{f"{each}.SPARK_LOCAL_IP": "127.0.0.1" for each in containers},
            **{f"{each}.JAVA_HOME": self.java_home for each in containers},
            **(
                {"pyspark.driver.python": sys.executable, "driver.host": "127.0.0.1"}
                if mode == "client"
                else {}
            ),
        }
        command = [SPARK_HOME / "bin/spark-submit", "--master", "yarn", "--deploy-mode", mode]
        command += ["--properties-file", ROOT / "conf/yarn.conf"]
        command += [word for name, value in conf.items() for word in ("--conf", f"spark.{name}={value}")]
        inherited = {name: os.environ[name] for name in ("HOME", "PATH")}
        ours = {"SPARK_HOME": str(SPARK_HOME), "JAVA_HOME": self.java_home, "SPARK_LOCAL_IP": "127.0.0.1"}
        process = subprocess.Popen(
            list(map(str, [*command, ROOT / "jobs" / job, *arguments])), cwd=self.folder, text=True,
            env=inherited | ours | self.environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        )  # fmt: skip
        self.processes.append(process)
        log = ""
        for line in process.stdout:
            log += line
            on_line(line)
        return process.wait(), log

    def stop(self):
        if self.gateway:
            self.gateway.close()
        for process in self.processes:
            if process.poll() is None:
                kill_tree(process)
