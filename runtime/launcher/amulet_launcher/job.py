"""Runs a job to its end, restarting it from its checkpoint when it loses a process or a host."""

import os
import signal
from typing import Optional

from .command import Builder, Command
from .layout import Layout
from .messages import counted, say, show
from .options import Options
from .supervisor import Supervisor
from .watch import EXIT_LOST, Cause, Ending


def checkpoint_stamp(folder: Optional[str]) -> Optional[tuple[int, int]]:
    """Tells one whole checkpoint from the next. None if the folder holds none."""
    if not folder:
        return None
    try:
        # Opening, unlike stat, makes NFS look again.
        with open(os.path.join(folder, "manifest"), "rb") as manifest:
            status = os.fstat(manifest.fileno())
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def _program_words(options: Options, layout: Layout, restart: Optional[str]) -> list[str]:
    words = [options.program, "+ppn", str(layout.ppn)]
    arguments = list(options.arguments)
    if restart:
        words += ["+restart", restart]
        position = options.flag_position("+restart")
        if position is not None:
            del arguments[position:position + (1 if "=" in arguments[position] else 2)]
    return words + arguments


def _description(builder: Builder, layout: Layout, command: Command) -> str:
    lines = [f"# {layout.summary()}, from {builder.pool.source}, "
             f"through {builder.launcher.kind.value}"]
    lines += [f"#   {host}: {counted(count, 'process')} of {counted(layout.ppn, 'PE')}"
              for host, count in layout.counts.items()]
    return "\n".join([*lines, str(command)])


def _looked_into(ending: Ending, supervisor: Supervisor, builder: Builder,
                 layout: Layout) -> Ending:
    """A host that goes down can show as an error of its peers, or of the launcher. Ask each."""
    if ending.cause is Cause.FINISHED or ending.hosts:
        return ending
    gone = supervisor.unreachable({host: builder.probe(host) for host in layout.remote_hosts})
    if not gone:
        return ending
    return Ending(Cause.LOST, EXIT_LOST, f"lost {', '.join(gone)}, which cannot be reached",
                  tuple(gone))


def run(builder: Builder, layout: Layout) -> int:
    options = builder.options
    first_stamp = checkpoint_stamp(options.checkpoint)
    restart = options.checkpoint if options.resume and first_stamp else None
    if options.dry_run:
        command = builder.job(layout, _program_words(options, layout, restart), again=False)
        show(_description(builder, layout, command) + "\n")
        return 0
    if restart:
        say(f"resuming from {restart}")

    supervisor = Supervisor()
    retries = 0
    while True:
        command = builder.job(layout, _program_words(options, layout, restart), retries > 0)
        if options.verbose:
            say("starting\n" + _description(builder, layout, command))
        ending = supervisor.run(command, layout, builder.silence(layout), options.timeout)
        if ending.cause is Cause.FINISHED:
            return ending.code
        if retries < options.retry and not supervisor.stop_signal:
            ending = _looked_into(ending, supervisor, builder, layout)
        if supervisor.stop_signal:
            return 128 + supervisor.stop_signal
        if ending.code != 128 + signal.SIGPIPE:  # As under `| head`, which is no news.
            say(ending.text)
        if ending.cause is not Cause.LOST or retries == options.retry:
            return ending.code

        retries += 1
        rest = layout.without(ending.hosts)
        if not rest.counts and ending.code == EXIT_LOST:
            say("no host is left")
            return ending.code
        layout = rest if rest.counts else layout  # The last host gets another chance.
        # A checkpoint that was there before this job belongs to some other run.
        if checkpoint_stamp(options.checkpoint) not in (None, first_stamp):
            restart = options.checkpoint
        origin = restart or options.flag_value("+restart") or "the beginning"
        say(f"retry {retries} of {options.retry}: from {origin}, with {layout.summary()}")
