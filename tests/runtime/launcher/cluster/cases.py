"""Runs jobs on the test cluster through ssh and Slurm, and breaks some of them. Start it by ./run.

The stand-in tells where each process ran. The solvers show that the runtime itself gets the right
answers there.
"""

import argparse
import functools
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from cluster import BIN, HOSTS, ROOT, SSH, Cluster, shell, wait_for

LAUNCHERS = ["mpirun", "orterun", "orted", "prterun", "prte", "prted", "mpiexec.hydra",
             "hydra_pmi_proxy", "srun", "ssh"]
NODELIST = f"group main ++shell {SSH}\n" + "".join(f"host {host} ++cpus 2\n" for host in HOSTS)
HOSTFILE = "".join(f"{host} slots=4\n" for host in HOSTS)
SALLOC = ["salloc", "--quiet", "--nodes=3", "--exclusive", "--no-kill"]
NOTICE_SECONDS = 15
HARD_WORDS = ["two words", "it's", '"quoted"', "$HOME", "`id`", "a\\b", "", ":", "--mca", "*",
              "line\nbreak", "é;#", "+p9", "++local"]

cluster = None
program_names = []


class Job:
    """A command in the background, whose output can be read while it runs."""

    def __init__(self, command, **environment):
        self._files = [Path(tempfile.mkstemp()[1]) for _ in range(2)]
        with open(self._files[0], "w") as out, open(self._files[1], "w") as err:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out,
                                            stderr=err, env={**os.environ, **environment})

    out = property(lambda self: self._files[0].read_text())
    err = property(lambda self: self._files[1].read_text())


class Case(unittest.TestCase):
    def setUp(self):
        os.chdir(tempfile.mkdtemp(prefix="a job's $folder ", dir=ROOT))
        Path("nodes").write_text(NODELIST)
        Path("hosts").write_text(HOSTFILE)
        self.addCleanup(self.nothing_is_left_behind)

    def nothing_is_left_behind(self):
        names = [*LAUNCHERS, *program_names]
        try:
            wait_for(lambda: not cluster.processes(names), "the job's processes to end", 10)
        finally:
            for pid in cluster.processes(names):
                print("left behind:", Path(f"/proc/{pid}/cmdline").read_text()[:100])
                os.kill(pid, signal.SIGKILL)
            for host in getattr(self, "cut_hosts", []):
                cluster.set_link(host, "up")

    def start(self, *command, **environment):
        job = Job(command, **environment)
        self.addCleanup(job.process.wait)
        self.addCleanup(job.process.terminate)
        return job

    def finish(self, job, code=0):
        try:
            status = job.process.wait(timeout=90)
        except subprocess.TimeoutExpired:
            status = "no end"
        self.assertEqual(status, code, f"\n{job.out}{job.err}")
        self.assertNotIn("\036", job.out + job.err)
        return job

    def run_job(self, *command, code=0, **environment):
        return self.finish(self.start(*command, **environment), code)

    def cut(self, host):
        self.cut_hosts = [host]
        cluster.set_link(host, "down")

    def submitted(self, *command):
        """Runs a command that submits a batch job. Returns the job's id."""
        cluster.wait_until_idle()
        return self.run_job(*command).out.split()[-1]

    def batch_output(self, job_id, code=0):
        wait_for(lambda: not shell("squeue --noheader"), "the batch job to end", 90)
        output = Path(f"slurm-{job_id}.out").read_text()
        self.assertIn(f"ExitCode={code}:0", shell(f"scontrol show job {job_id}"), output)
        return output


def answer(output):
    return re.findall(r"^(?:step \d+ )?checksum .*", output, re.MULTILINE)


@functools.lru_cache
def unbroken_answer(*command):
    """What the program prints on one process of the login host."""
    lines = answer(subprocess.run(["amuletrun", "++local", "+p1", *command], check=True, timeout=90,
                                  stdout=subprocess.PIPE, text=True).stdout)
    assert lines, f"{command} printed no checksum"
    return lines


class RightAnswers:
    """Each way to start a job, with threads and processes mixed."""

    def check(self, output):
        self.assertEqual(answer(output), unbroken_answer(*self.short_run), output)

    def test_through_a_nodelist(self):
        self.check(self.run_job("amuletrun", "++nodelist", "nodes", "+p6", "++ppn", "2",
                                *self.short_run).out)

    def test_through_a_hostfile(self):
        self.check(self.run_job("amuletrun", "--hostfile", "hosts", "-n", "4", "++ppn", "2",
                                *self.short_run).out)

    def test_through_salloc(self):
        self.check(self.run_job(*SALLOC, "amuletrun", "+p8", "++ppn", "2", *self.short_run).out)

    def test_through_sbatch(self):
        self.check(self.batch_output(self.submitted(
            "amuletrun", "--sbatch", "--nodes", "3", "+p6", "++ppn", "2", *self.short_run)))


class Recovery:
    """A job that is broken after its first checkpoint."""

    def unbroken_long_run(self):
        return unbroken_answer(*self.long_run, "--checkpoint", "unbroken")

    def start_long_run(self, *launcher):
        job = self.start(*launcher, "+p6", "++ppn", "2", *self.long_run, "--checkpoint", "saved")
        wait_for(lambda: Path("saved/manifest").exists() or job.process.poll() is not None,
                 "a checkpoint")
        self.assertIsNone(job.process.poll(), job.out + job.err)
        return job

    def kill_a_process(self, host):
        os.kill(cluster.processes([self.long_run[0]], host)[0], signal.SIGKILL)

    def notices(self, job, text):
        wait_for(lambda: re.search(text, job.err), f"'{text}'", NOTICE_SECONDS)

    def recovers(self, job, text):
        self.notices(job, text)
        self.finish(job)
        self.assertIn("retry 1 of 1: from saved, with 4 PEs in 2 processes on 2 hosts", job.err)
        self.assertEqual(answer(job.out), self.unbroken_long_run())

    def test_a_killed_process_is_retried_without_its_host(self):
        job = self.start_long_run("amuletrun", "++nodelist", "nodes", "--retry", "1")
        self.kill_a_process("n2")
        self.recovers(job, "process 1 on n2 was killed by SIGKILL")

    def test_a_cut_off_host_is_dropped(self):
        job = self.start_long_run("amuletrun", "++nodelist", "nodes", "--retry", "1")
        self.cut("n1")
        self.recovers(job, "lost n1,")

    def test_a_checkpoint_on_request_resumes_in_a_second_batch_job(self):
        job_id = self.submitted("amuletrun", "--sbatch", "--batch-script", "job.sh", "--nodes", "3",
                                "--time", "60", "+p3", *self.long_run, "--checkpoint", "saved")
        wait_for(Path("saved/manifest").exists, "a checkpoint")
        shell(f"scancel --batch --signal=USR1 {job_id}")  # As Slurm does before the time limit.
        self.batch_output(job_id, code=75)
        output = self.batch_output(self.submitted("sbatch", "job.sh"))
        self.assertIn("resuming from saved", output)
        self.assertEqual(answer(output), self.unbroken_long_run())


class Heat(RightAnswers, Recovery, Case):
    short_run = ("heat", "--size", "100", "--tiles", "5", "--steps", "50")
    long_run = ("heat", "--size", "512", "--tiles", "6", "--steps", "4000", "--every", "200")


class Fft(RightAnswers, Case):
    short_run = ("fft", "--class", "S")

    def check(self, output):
        """A checksum is a floating-point sum, whose last digit depends on the order of arrival."""
        found, right = ([complex(*map(float, line.split()[-2:])) for line in lines]
                        for lines in (answer(output), unbroken_answer(*self.short_run)))
        self.assertEqual(len(found), len(right), output)
        for step, right_step in zip(found, right):
            self.assertLess(abs(step / right_step - 1), 1e-12, output)


class StandIn(RightAnswers, Recovery, Case):
    short_run = ("stand_in", "--steps", "5")
    long_run = ("stand_in", "--steps", "30", "--step-ms", "50", "--every", "3")

    def hosts_of(self, job):
        places = re.findall(r"^process (\d+) host (\S+)", job.out, re.MULTILINE)
        return [host for _, host in sorted(places)]

    def test_localhost_mixes_with_other_hosts_in_any_order_and_group(self):
        Path("mixed").write_text("group main\nhost localhost\nhost n1\n"
                                 "group other\nhost n3\nhost localhost\nhost n2\n")
        launch = ["amuletrun", "++nodelist", "mixed", "stand_in", "+p4"]
        self.assertEqual(self.hosts_of(self.run_job(*launch)), ["login", "login", "n1", "n1"])
        self.assertEqual(self.hosts_of(self.run_job(*launch, "++nodegroup", "other")),
                         ["login", "n3", "n3", "n2"])

    def test_an_allocation_sets_the_sizes_for_srun_and_for_mpirun(self):
        for launcher in ("srun", "mpirun"):
            job = self.run_job("salloc", "--nodes=2", "--ntasks=4", "--ntasks-per-node=2",
                               "--cpus-per-task=2", "amuletrun", "--launcher", launcher, "stand_in")
            self.assertEqual(self.hosts_of(job), ["n1", "n1", "n2", "n2"])

    def test_a_hostfile_chooses_within_an_allocation_and_may_oversubscribe_it(self):
        Path("some").write_text("n3:5\nn1:1\n")
        for launcher, hosts in [("srun", ["n3"] * 5 + ["n1"]), ("mpirun", ["n1"] + ["n3"] * 5)]:
            job = self.run_job(*SALLOC, "amuletrun", "--launcher", launcher, "--hostfile", "some",
                               "+p6", "stand_in")
            self.assertEqual(self.hosts_of(job), hosts, launcher)

    def test_local_stays_on_this_host_inside_an_allocation(self):
        job = self.run_job(*SALLOC, "amuletrun", "++local", "+p2", "stand_in")
        self.assertEqual(self.hosts_of(job), ["login", "login"])

    def test_words_paths_and_the_environment_arrive_unchanged(self):
        shutil.copy(BIN / "stand_in", "my $program")
        words = ["--show", "SETTING", "--arguments-to", "got", "--", *HARD_WORDS]
        launch = ["+p3", "./my $program", *words]
        setting = "a b='c';$d"

        def check(output):
            self.assertEqual(Path("got").read_text().split("\0")[:-1], ["+ppn", "1", *words])
            self.assertEqual(output.count(f"value {setting}\n"), 3, output)
            os.remove("got")

        check(self.run_job("amuletrun", "--hostfile", "hosts", *launch, SETTING=setting).out)
        check(self.batch_output(self.submitted(
            "env", f"SETTING={setting}", "amuletrun", "--sbatch", "--sbatch-args",
            "--comment 'a \"b\" #c'", *launch)))
        self.assertIn('Comment=a "b" #c', shell("scontrol show job"))

    def test_the_programs_own_errors_are_not_retried(self):
        for launch in (["amuletrun", "++nodelist", "nodes"], [*SALLOC, "amuletrun"]):
            for flags, code in ((["--exit", "5"], 5), (["--fail", "segv"], 139)):
                job = self.run_job(*launch, "+p3", "--retry", "1", "--checkpoint", "saved",
                                   "stand_in", *flags, code=code)
                self.assertNotIn("retry", job.err)

    def test_a_long_silent_method_raises_no_alarm(self):
        self.run_job("amuletrun", "++nodelist", "nodes", "+p3", "--silence", "3", "stand_in",
                     "--step-ms", "5000")

    def test_a_killed_process_ends_the_job_without_retry(self):
        job = self.start_long_run("amuletrun", "++nodelist", "nodes")
        self.kill_a_process("n3")
        self.notices(job, "process 2 on n3 was killed")
        self.finish(job, code=137)

    def test_a_cut_off_host_ends_the_job_without_retry(self):
        job = self.start_long_run("amuletrun", "++nodelist", "nodes", "--silence", "4")
        self.cut("n3")
        self.notices(job, "lost n3,")
        self.finish(job, code=69)

    def test_a_host_that_is_down_at_the_start_is_dropped(self):
        self.cut("n2")
        shell("ip neigh flush all")  # So that ssh gives up at once.
        job = self.run_job("amuletrun", "++nodelist", "nodes", "+p3", "--retry", "1", "++timeout",
                           "10", "--checkpoint", "saved", "stand_in")
        self.assertIn("lost n2,", job.err)
        self.assertEqual(self.hosts_of(job), ["n1", "n3"])

    def test_a_killed_process_is_retried_under_slurm(self):
        job = self.start_long_run(*SALLOC, "amuletrun", "--retry", "1")
        self.kill_a_process("n1")
        self.recovers(job, "process 0 on n1 was killed by SIGKILL")

    def test_a_cut_off_host_is_dropped_under_slurm(self):
        job = self.start_long_run(*SALLOC, "amuletrun", "--retry", "1", "--silence", "4")
        self.cut("n3")
        self.recovers(job, "lost n3,")

    def test_killing_amuletrun_ends_the_job(self):
        job = self.start("amuletrun", "++nodelist", "nodes", "+p3", "stand_in", "--steps", "9999",
                         "--step-ms", "50")
        wait_for(lambda: len(self.hosts_of(job)) == 3, "the processes")
        job.process.kill()
        self.finish(job, code=-signal.SIGKILL)


def main():
    global cluster
    parser = argparse.ArgumentParser()
    parser.add_argument("--program", type=Path, action="append", default=[])
    parser.add_argument("--skip", action="store_true")
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    program_names.extend(program.name for program in arguments.program)

    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{name}*" for name in arguments.names] or None
    suite = unittest.TestSuite(loader.loadTestsFromTestCase(case) for case in (StandIn, Heat, Fft)
                               if case.short_run[0] in program_names)
    if arguments.skip:
        print(f"0 passed, 0 failed, {suite.countTestCases()} skipped")
        return 0
    signal.signal(signal.SIGTERM, lambda *_: os._exit(1))  # A first process ignores it otherwise.
    cluster = Cluster(Path(__file__).resolve().parents[4] / "runtime/launcher", arguments.program)
    result = unittest.TextTestRunner(stream=sys.stdout, verbosity=2).run(suite)
    failed = len({case.id() for case, _ in result.failures + result.errors})
    print(f"{result.testsRun - failed} passed, {failed} failed")
    return 1 if failed or not result.testsRun else 0


if __name__ == "__main__":
    sys.exit(main())
