"""Recognizes the MPI that a program is linked with, and picks the launcher that suits it."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Optional

from .messages import UsageError


class Kind(Enum):
    OPEN_MPI_4 = "Open MPI 4"
    OPEN_MPI_5 = "Open MPI 5"
    HYDRA = "MPICH"
    SRUN = "Slurm"


@dataclass(frozen=True)
class Launcher:
    kind: Kind
    path: str
    plugin: Optional[str] = None  # for srun --mpi


def _output(*command: str) -> str:
    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT, text=True, errors="replace").stdout
    except OSError:
        return ""


def _mpirun_for(program: str) -> Optional[str]:
    """The mpirun that came with the program's MPI library, or else the one on the PATH."""
    linked = re.search(r"(libmpi(?:ch)?\.so\S*) => (/.*) \(0x", _output("ldd", program))
    if linked:
        # Debian keeps both MPIs in /usr, and tells their commands apart by a suffix.
        suffix = "mpich" if linked[1].endswith(".12") else "openmpi"
        for prefix in list(Path(linked[2]).resolve().parents)[1:3]:
            for name in (f"mpirun.{suffix}", "mpirun"):
                if shutil.which(str(prefix / "bin" / name)):
                    return str(prefix / "bin" / name)
    return shutil.which("mpirun") or shutil.which("mpiexec")


def _kind_of(path: str) -> Optional[Kind]:
    version = _output(path, "--version")
    open_mpi = re.search(r"\((?:Open MPI|OpenRTE)\) ([0-9]+)\.", version)
    if open_mpi:
        return Kind.OPEN_MPI_4 if int(open_mpi[1]) < 5 else Kind.OPEN_MPI_5
    if "HYDRA" in version:
        return Kind.HYDRA
    return Kind.SRUN if version.startswith("slurm") else None


def _srun(path: str, mpirun: Optional[str]) -> Launcher:
    kind = _kind_of(mpirun) if mpirun else None
    if kind is None:  # A vendor's MPI, for which the site's default is right.
        return Launcher(Kind.SRUN, path)
    return Launcher(Kind.SRUN, path, "pmi2" if kind is Kind.HYDRA else "pmix")


def choose(asked: Optional[str], program: str, in_slurm: bool) -> Launcher:
    path = mpirun = _mpirun_for(program)
    if asked and asked != "mpirun":
        path = shutil.which(asked)
        if not path:
            raise UsageError(f"--launcher {asked}: no such command")
    srun = shutil.which("srun") if in_slurm and not asked else None
    if srun:
        launcher = _srun(srun, mpirun)
        if not launcher.plugin or launcher.plugin in _output(srun, "--mpi=list"):
            return launcher
    if not path:
        raise UsageError("cannot find mpirun; install MPI (on Debian: openmpi-bin), or give "
                         "--launcher PATH")
    kind = _kind_of(path)
    if kind is None:
        raise UsageError(f"{path} is not the launcher of Open MPI, MPICH or Slurm; give "
                         "--launcher PATH")
    if kind is Kind.SRUN and not in_slurm:
        raise UsageError("srun needs a Slurm allocation; use salloc, or --sbatch")
    return _srun(path, mpirun) if kind is Kind.SRUN else Launcher(kind, path)
