"""Finds the hosts that a job may use: from its flags, its allocation, or a default nodelist."""

import itertools
import os
import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Optional

from .hardware import Hardware
from .host_files import Host, merged, read_hostfile, read_nodelist
from .messages import UsageError
from .options import Options


@dataclass(frozen=True)
class Pool:
    hosts: list[Host]
    source: str
    slurm_cpus: Optional[dict[str, int]] = None  # of each host, in Slurm's order
    ppn: Optional[int] = None  # what the allocation suggests


def is_local(name: str) -> bool:
    own = socket.gethostname().lower()
    name = name.lower()
    return (name in ("localhost", "localhost.localdomain", own, own.partition(".")[0])
            or name.partition(".")[0] == own or bool(re.fullmatch(r"127(\.[0-9]+){3}", name)))


def expand_slurm_hosts(text: str) -> list[str]:
    """Spells out a list such as rack[1-2]n[01-03,07],gpu1."""
    def numbers(ranges: str) -> list[str]:
        if not re.fullmatch(r"[0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*", ranges):
            raise UsageError(f"cannot read Slurm's host list '{text}'")
        bounds = [item.split("-") for item in ranges.split(",")]
        return [str(number).zfill(len(ends[0]))
                for ends in bounds for number in range(int(ends[0]), int(ends[-1]) + 1)]

    names = []
    for pattern in re.findall(r"(?:[^,\[]|\[[^\]]*\]?)+", text):
        parts = re.split(r"\[([^\]]*)\]?", pattern)
        choices = [numbers(part) if i % 2 else [part] for i, part in enumerate(parts)]
        names += ["".join(choice) for choice in itertools.product(*choices)]
    return names


def _slurm_pool(environment: Mapping[str, str], hardware: Hardware) -> Pool:
    names = expand_slurm_hosts(environment["SLURM_JOB_NODELIST"])
    text = environment.get("SLURM_JOB_CPUS_PER_NODE", "")
    counts = [int(cpus) for cpus, times in re.findall(r"([0-9]+)(?:\(x([0-9]+)\))?", text)
              for _ in range(int(times or 1))]
    if len(counts) != len(names):
        raise UsageError(f"SLURM_JOB_CPUS_PER_NODE is '{text}', which does not fit the "
                         f"{len(names)} hosts of SLURM_JOB_NODELIST")

    def cores(cpus: int) -> int:  # Slurm counts each hardware thread as a CPU.
        return max(cpus // hardware.threads_per_core, 1)

    per_task = environment.get("SLURM_CPUS_PER_TASK", "")
    return Pool([Host(name, cores(cpus)) for name, cpus in zip(names, counts)],
                "the Slurm allocation", dict(zip(names, counts)),
                cores(int(per_task)) if per_task.isdecimal() else None)


def _pbs_pool(environment: Mapping[str, str]) -> Pool:
    hosts = merged(read_hostfile(environment["PBS_NODEFILE"]))
    # A host is listed once for each MPI process; NCPUS tells of cores beyond those.
    cpus = environment.get("NCPUS", "")
    alone = int(cpus) if cpus.isdecimal() and int(cpus) > 0 else 1
    return Pool([replace(host, slots=host.slots or alone) for host in hosts], "the PBS allocation")


def _from_file(hosts: list[Host], path: str) -> Pool:
    """Other hosts cannot reach this one as localhost, so among them it goes by its own name."""
    alone = all(is_local(host.name) for host in hosts)
    own = "localhost" if alone else socket.gethostname()
    return Pool(merged([replace(h, name=own) if is_local(h.name) else h for h in hosts]), path)


def _default_nodelist(environment: Mapping[str, str]) -> Optional[str]:
    places = ["nodelist", os.path.join(environment.get("HOME", "/"), ".nodelist")]
    found = [place for place in places if os.path.isfile(place)]
    return environment.get("NODELIST") or (found[0] if found else None)


def find(options: Options, environment: Mapping[str, str], hardware: Hardware) -> Pool:
    this_host = Pool([Host("localhost")], "this host")
    if options.local:
        return this_host
    slurm = _slurm_pool(environment, hardware) if "SLURM_JOB_NODELIST" in environment else None
    if options.hostfile:
        pool = _from_file(read_hostfile(options.hostfile), options.hostfile)
    elif options.nodelist or options.nodegroup or not (slurm or "PBS_NODEFILE" in environment):
        path = options.nodelist or _default_nodelist(environment)
        if not path:
            options.refuse(["nodegroup"], "needs a nodelist: give ++nodelist FILE")
            return this_host
        pool = _from_file(read_nodelist(path, options.nodegroup), path)
    else:
        return slurm or _pbs_pool(environment)
    return _within(slurm, pool) if slurm and pool.hosts[0].name != "localhost" else pool


def _within(allocation: Pool, pool: Pool) -> Pool:
    """A file read inside a Slurm allocation chooses among the allocation's hosts."""
    allocated = {host.name.lower().partition(".")[0]: host for host in allocation.hosts}
    hosts = []
    for host in pool.hosts:
        match = allocated.get(host.name.lower().partition(".")[0])
        if not match:
            raise UsageError(f"{pool.source}: host {host.name} is not in the Slurm allocation")
        hosts.append(replace(host, name=match.name, slots=host.slots or match.slots))
    return replace(allocation, hosts=hosts, source=pool.source)
