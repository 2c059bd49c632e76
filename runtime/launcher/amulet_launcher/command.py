"""Builds the mpirun or srun command line, and the environment, for one layout of a job."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Optional

from . import wrapper
from .hardware import Hardware
from .host_files import Host
from .hosts import Pool, is_local
from .layout import Layout
from .messages import UsageError
from .mpi import Kind, Launcher
from .options import Options

# What describes a host, a login or a launcher's own state, and so stays where it is.
_NOT_FORWARDED = re.compile(
    r"_|HOME|HOST(NAME)?|USER|LOGNAME|SHELL|SHLVL|(OLD)?PWD|TMPDIR|DISPLAY|XAUTHORITY|LS_COLORS"
    r"|(SSH|XDG|DBUS|SLURMD?|PBS|OMPI|PMIX?|PRTE)_.*|.*\W.*")
# srun reads these as options, and they describe the allocation's tasks, not ours.
_SRUN_SIZES = re.compile(
    r"SLURM_(NTASKS.*|NPROCS|NNODES|DISTRIBUTION|HOSTFILE|(CPUS|TRES)_PER_TASK)")
_ALLOCATION = re.compile(r"(SLURM|PBS)_.*")
_SESSION_VARIABLES = {Kind.OPEN_MPI_4: "OMPI_MCA_orte_tmpdir_base",
                      Kind.OPEN_MPI_5: "PRTE_MCA_prte_tmpdir_base"}


@dataclass(frozen=True)
class Command:
    words: list[str]
    inherited: dict[str, str]
    added: dict[str, str]
    # To be set to a fresh folder: mpiruns that share a session folder race to make and remove it.
    session_variable: Optional[str] = None

    @property
    def environment(self) -> dict[str, str]:
        return {**self.inherited, **self.added}

    def __str__(self) -> str:
        settings = [f"{name}={shlex.quote(value)}" for name, value in self.added.items()]
        return " ".join([*settings, shlex.join(self.words)])


def common_settings(pool: Pool, options: Options) -> Host:
    """The qualifiers of the job's hosts. A launcher has one remote shell, so they must agree."""
    first = next((host for host in pool.hosts if not is_local(host.name)), pool.hosts[0])
    for host in pool.hosts:
        for name in ["setup", "nice"] + ["login", "shell"] * (not is_local(host.name)):
            overridden = name == "shell" and options.remote_shell
            if getattr(host, name) != getattr(first, name) and not overridden:
                raise UsageError(f"{pool.source}: {first.name} and {host.name} differ in their "
                                 f"{name}, which must be the same for a job's hosts")
    return first


@dataclass(frozen=True)
class Builder:
    options: Options
    pool: Pool
    hardware: Hardware
    launcher: Launcher
    environment: Mapping[str, str]

    def job(self, layout: Layout, program: list[str], again: bool) -> Command:
        options, kind = self.options, self.launcher.kind
        added = {"AMULET_PROCESSES": str(layout.processes),
                 "AMULET_TERMINAL": str(int(os.isatty(1))),
                 "AMULET_LINK": str(self.silence(layout))}
        more, debugged = [], None
        if options.gdb is not None:
            # MPICH gives its standard input to process 0 alone.
            interactive = os.isatty(0) and (kind is not Kind.HYDRA or options.gdb == 0)
            debugged = (options.gdb, wrapper.gdb_prefix(interactive))
            if interactive and kind is Kind.SRUN:
                more = [f"--input={options.gdb}", "--unbuffered"]
            elif interactive and kind is not Kind.HYDRA:
                more = ["--stdin", str(options.gdb)]
        script = wrapper.script(kind, program, common_settings(self.pool, options), debugged)
        command = self._command(layout, [*more, "/bin/sh", "-c", script], added, again)
        variable = None if layout.remote_hosts else _SESSION_VARIABLES.get(kind)
        return replace(command, session_variable=variable)

    def probe(self, host: str) -> Command:
        """Prints `alive` if the launcher can still start a process on `host`."""
        command = self._command(Layout({host: 1}, 1), ["/bin/sh", "-c", "echo alive"], {}, True)
        return replace(command, session_variable="OMPI_MCA_orte_local_tmpdir_base")

    def silence(self, layout: Layout) -> int:
        """The seconds after which a silent host is lost, or 0 if none ever is."""
        return self.options.silence if layout.remote_hosts and self.options.gdb is None else 0

    def _command(self, layout: Layout, tail: list[str], added: dict[str, str],
                 again: bool) -> Command:
        inherited = dict(self.environment)
        if self.launcher.kind is Kind.SRUN:
            inherited = {k: v for k, v in inherited.items() if not _SRUN_SIZES.fullmatch(k)}
            flags = self._srun(layout, again)
        else:
            if list(layout.counts) == ["localhost"]:
                inherited = {k: v for k, v in inherited.items() if not _ALLOCATION.fullmatch(k)}
            hydra = self.launcher.kind is Kind.HYDRA
            flags = self._hydra(layout, added) if hydra else self._open_mpi(layout, added)
        words = [self.launcher.path, *flags, *self.options.launcher_args, *tail]
        return Command(words, inherited, added)

    def _user_gave(self, *flags: str) -> bool:
        return any(word.lstrip("-").startswith(flags) for word in self.options.launcher_args)

    def _binding(self, layout: Layout) -> str:
        """Binds only a job that covers every NUMA node evenly, so two jobs never pile on one."""
        nodes = self.hardware.numa_nodes
        even = nodes > 1 and all(count % nodes == 0 for count in layout.counts.values())
        return self.options.bind or ("numa" if even and not self.hardware.confined else "none")

    def _remote_shell(self) -> list[str]:
        """The remote shell, if it is not the launcher's own default."""
        settings = common_settings(self.pool, self.options)
        shell = self.options.remote_shell or list(settings.shell)
        if settings.login:
            shell = [*(shell or ["ssh"]), "-l", settings.login]
        if any(re.search(r"[\s:]", word) for word in shell):
            raise UsageError(f"mpirun cannot take a space or a colon inside a word of the remote "
                             f"shell ({shlex.join(shell)}); put the command in a script")
        if shell and not shutil.which(shell[0]):
            raise UsageError(f"cannot find the remote shell {shell[0]}")
        return shell

    def _open_mpi(self, layout: Layout, added: dict[str, str]) -> list[str]:
        old = self.launcher.kind is Kind.OPEN_MPI_4
        mca = "--mca" if old else "--prtemca"
        flags = ["-n", str(layout.processes), "--host", _host_list(layout), "--oversubscribe"]
        if os.geteuid() == 0:
            flags.append("--allow-run-as-root")
        if not old and os.isatty(1) and not self._user_gave("output", "tag-output"):
            flags += ["--output", ":raw"]  # Or it holds back a prompt or a progress line.
        if not self._user_gave("bind-to", "map-by"):
            unit = self._binding(layout)
            mapping = {"none": "slot", "numa": "numa", "core": f"slot:PE={layout.ppn}"}[unit]
            flags += ["--map-by", mapping, "--bind-to", unit]

        given = self.options.launcher_args

        def prefer(name: str, value: str) -> None:
            if f"OMPI_MCA_{name}" not in self.environment and name not in given:
                added[f"OMPI_MCA_{name}"] = value

        agent = "plm_rsh_agent" if old else "plm_ssh_agent"
        if not layout.remote_hosts:
            prefer("pml", "ob1")  # Probing for fabrics is slow, and one host needs none.
            prefer("btl", "self,vader")
            prefer("osc", "^ucx")
            if layout.processes * layout.ppn > self.hardware.cores:
                prefer("mpi_yield_when_idle", "1")
            return [*flags, mca, agent, "/bin/false"]  # Or it insists on finding ssh.

        shell = self._remote_shell()
        if shell:
            flags += [mca, agent, " ".join(shell)]
        if self.pool.slurm_cpus and old:  # It takes its slots from here, and not from --host.
            added["SLURM_TASKS_PER_NODE"] = ",".join(
                str(layout.counts.get(host, 1)) for host in self.pool.slurm_cpus)
        if self.silence(layout):  # For a host that is lost before heartbeats start.
            flags += [mca, "oob_tcp_keepalive_time", str(2 * self.silence(layout)),
                      mca, "oob_tcp_keepalive_intvl", "1"]
        flags += ["--wdir", os.getcwd()]
        for name in sorted({*self.environment, *added, "AMULET_LIFELINE"}):
            if not _NOT_FORWARDED.fullmatch(name):
                flags += ["-x", name]
        added["AMULET_LIFELINE"] = ""  # mpirun warns of a name that is not set.
        return flags

    def _hydra(self, layout: Layout, added: dict[str, str]) -> list[str]:
        flags = ["-n", str(layout.processes), "-hosts", _host_list(layout)]
        if not self._user_gave("bind-to", "map-by"):
            unit = self._binding(layout)
            flags += ["-bind-to", f"core:{layout.ppn}" if unit == "core" else unit]
        if not layout.remote_hosts:
            return [*flags, "-launcher", "fork"]
        shell = self._remote_shell()
        if shell:
            flags += ["-launcher", "ssh", "-launcher-exec", shutil.which(shell[0]) or shell[0]]
        if shell[1:]:
            added["HYDRA_LAUNCHER_EXTRA_ARGS"] = " ".join(shell[1:])
        return flags

    def _srun(self, layout: Layout, again: bool) -> list[str]:
        cpus = self.pool.slurm_cpus or {}
        flags = [f"--ntasks={layout.processes}", "--export=ALL"]
        if self.launcher.plugin and not self._user_gave("mpi"):
            flags.append(f"--mpi={self.launcher.plugin}")
        counts = set(layout.counts.values())
        if len(counts) == 1 and list(layout.counts) == [h for h in cpus if h in layout.counts]:
            flags += [f"--nodes={len(layout.counts)}", f"--nodelist={','.join(layout.counts)}",
                      f"--ntasks-per-node={counts.pop()}", "--distribution=block"]
        else:
            flags += [f"--nodelist={','.join(layout.host_of)}", "--distribution=arbitrary"]
        room = min(cpus[host] // count for host, count in layout.counts.items())
        share = min(room, layout.ppn * self.hardware.threads_per_core)
        flags.append(f"--cpus-per-task={share}" if share else "--overcommit")
        if self.options.bind:
            unit = {"none": "none", "numa": "ldoms", "core": "cores"}[self.options.bind]
            flags.append(f"--cpu-bind={unit}")
        if again:  # A step that lost a host holds its CPUs for minutes.
            flags.append("--overlap")
        return flags


def _host_list(layout: Layout) -> str:
    return ",".join(f"{host}:{count}" for host, count in layout.counts.items())
