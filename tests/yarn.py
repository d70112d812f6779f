"""YARN and HDFS on loopback: Hadoop's own test clusters, in one JVM."""

import os
import shutil
import sys
from pathlib import Path
from xml.sax.saxutils import escape

import psutil
from helpers import ROOT
from py4j.java_gateway import GatewayParameters, JavaGateway, launch_gateway
from standalone import SPARK_HOME, conf_flags, follow, kill_tree, make_bare_python, start_logged

from pmivec_spark.spark import compat, jars

# The test clusters use these, and do not declare them.
UNDECLARED_PACKAGES = (
    "org.mockito:mockito-core:4.11.0",
    "junit:junit:4.13.2",
    "org.junit.jupiter:junit-jupiter-api:5.10.2",
    "org.bouncycastle:bcpkix-jdk18on:1.78.1",
)
HADOOP_SETTINGS = {
    "yarn.nodemanager.vmem-check-enabled": "false",
    "yarn.nodemanager.resource.memory-mb": "16384",
    "yarn.minicluster.yarn.nodemanager.resource.memory-mb": "16384",
    "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": "100",
    "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": "200",
    "yarn.scheduler.capacity.root.queues": "default",
    "yarn.scheduler.capacity.root.default.capacity": "100",
    "yarn.scheduler.capacity.maximum-am-resource-percent": "1",
    "yarn.resourcemanager.bind-host": "127.0.0.1",
    "yarn.nodemanager.bind-host": "127.0.0.1",
}
# YARN chooses these as it starts, and its clients must be told of them.
ADDRESS_SETTINGS = (
    "yarn.resourcemanager.address",
    "yarn.resourcemanager.scheduler.address",
    "yarn.resourcemanager.webapp.address",
)
QUICK_JVM = "-XX:TieredStopAtLevel=1"


class Yarn:
    """Containers get a Python that has no package at all. `extra_jars` count as the site's own."""

    def __init__(self, folder, extra_jars=()):
        self.folder = folder
        self.extra_jars = extra_jars
        self.processes = []
        self.gateway = None
        self.java_home = os.environ.get("JAVA_HOME") or str(Path(shutil.which("java")).resolve().parents[1])
        self.bare_python = make_bare_python(folder)
        self.environment = {"HADOOP_CONF_DIR": str(folder / "conf")}

    def start(self):
        self._start_jvm()
        hadoop = self.gateway.jvm.org.apache.hadoop
        conf = hadoop.yarn.conf.YarnConfiguration()
        for name, value in HADOOP_SETTINGS.items():
            conf.set(name, value)
        conf.set("hadoop.tmp.dir", f"{self.folder}/tmp")

        self.hdfs = getattr(hadoop.hdfs, "MiniDFSCluster$Builder")(conf).build().getFileSystem()
        # This has one node manager, with one local folder and one folder of logs.
        cluster = hadoop.yarn.server.MiniYARNCluster("pmivec", 1, 1, 1)
        cluster.init(conf)
        cluster.start()
        assert cluster.waitForNodeManagersToConnect(60_000)

        site = {name: cluster.getConfig().get(name) for name in ADDRESS_SETTINGS}
        site["fs.defaultFS"] = self.hdfs.getUri().toString()
        site["dfs.replication"] = "1"
        self._write_site_files(site)

    def _start_jvm(self):
        hadoop_version = compat.shipped_version("hadoop-client-api")
        packages = [f"org.apache.hadoop:hadoop-client-minicluster:{hadoop_version}", *UNDECLARED_PACKAGES]
        class_path = [*jars.fetch(packages, {}), f"{SPARK_HOME}/jars/*"]
        options = [
            QUICK_JVM,
            "-Xmx1g",
            f"-Djava.io.tmpdir={self.folder}",
            f"-Dtest.build.data={self.folder}/data",
            "--add-opens=java.base/java.lang=ALL-UNNAMED",
        ]
        # py4j's threads write to the log for as long as the JVM lives.
        self.log = open(self.folder / "hadoop.log", "w")  # noqa: SIM115
        port, process = launch_gateway(
            jarpath=str(next(SPARK_HOME.glob("jars/py4j-*.jar"))),
            classpath=os.pathsep.join(class_path),
            javaopts=options,
            cwd=self.folder,
            die_on_exit=True,
            return_proc=True,
            redirect_stdout=self.log,
            redirect_stderr=self.log,
        )
        self.processes.append(process)
        self.gateway = JavaGateway(gateway_parameters=GatewayParameters(port=port))

    def _write_site_files(self, settings):
        properties = "".join(
            f"<property><name>{name}</name><value>{escape(value)}</value></property>"
            for name, value in settings.items()
        )
        (self.folder / "conf").mkdir()
        for name in ("core-site.xml", "yarn-site.xml"):
            (self.folder / "conf" / name).write_text(f"<configuration>{properties}</configuration>")

    def put(self, file, path):
        """Copy a local file to HDFS."""
        new_path = self.gateway.jvm.org.apache.hadoop.fs.Path
        self.hdfs.copyFromLocalFile(new_path(str(file)), new_path(path))

    def kill_executor(self):
        """Kill the JVM of one of this cluster's containers, with its Python workers."""
        descendants = psutil.Process(self.processes[0].pid).children(recursive=True)
        jvms = (process for process in descendants if process.name() == "java")
        executor = next(jvm for jvm in jvms if "ExecutorBackend" in " ".join(jvm.cmdline()))
        for process in (executor, *executor.children(recursive=True)):
            process.kill()

    def submit(self, mode, job, *arguments, on_line=lambda line: None):
        """Run a script in "client" or "cluster" mode. Returns the exit code and the log.

        The paths in conf/yarn.conf are taken to be under `folder`.
        """
        command = [SPARK_HOME / "bin/spark-submit", "--master", "yarn", "--deploy-mode", mode]
        command += ["--properties-file", ROOT / "conf/yarn.conf"]
        command += conf_flags(self._spark_settings(mode))
        command += [ROOT / "jobs" / job, *arguments]
        environment = self.environment | {
            "HOME": os.environ["HOME"],
            "PATH": os.environ["PATH"],
            "SPARK_HOME": str(SPARK_HOME),
            "JAVA_HOME": self.java_home,
            "SPARK_LOCAL_IP": "127.0.0.1",
        }
        process = start_logged(command, self.folder, environment)
        self.processes.append(process)
        return follow(process, on_line)

    def _spark_settings(self, mode):
        jar_paths = [f"{SPARK_HOME}/jars/*", *self.extra_jars]
        settings = {
            "spark.yarn.jars": ",".join(f"local:{jar}" for jar in jar_paths),
            "spark.driver.extraClassPath": os.pathsep.join(self.extra_jars),
            "spark.executor.instances": 2,
            "spark.executor.cores": 1,
            "spark.ui.enabled": "false",
            "spark.pyspark.python": self.bare_python,
            "spark.yarn.report.interval": "300ms",
            "spark.yarn.am.extraJavaOptions": QUICK_JVM,
            "spark.driver.extraJavaOptions": QUICK_JVM,
            "spark.sql.warehouse.dir": "/warehouse",
            "spark.hadoop.javax.jdo.option.ConnectionURL": f"jdbc:derby:{self.folder}/metastore;create=true",
        }
        for containers in ("spark.executorEnv", "spark.yarn.appMasterEnv"):
            settings[f"{containers}.SPARK_LOCAL_IP"] = "127.0.0.1"
            settings[f"{containers}.JAVA_HOME"] = self.java_home
        if mode == "client":
            settings["spark.pyspark.driver.python"] = sys.executable
            settings["spark.driver.host"] = "127.0.0.1"
        return settings

    def stop(self):
        if self.gateway:
            self.gateway.close()
        for process in self.processes:
            if process.poll() is None:
                kill_tree(process)
