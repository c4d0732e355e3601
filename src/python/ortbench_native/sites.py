"""Where a command measures: on one machine, near or far, or on a cluster."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Protocol

from .core.case import Case, Settings
from .core.errors import UsageError
from .measure.listener import Listener
from .options import Options
from .records import Environment, Peak, Report
from .studies.compare import Comparer, Rules
from .studies.peaks import measure_peaks
from .studies.sweep import run_sweep
from .targets.target import Target

Groups = Sequence[Sequence[Case]]


class Site(Protocol):
    """Results go to the listener. What `earlier` holds is not measured again."""

    @property
    def environment(self) -> Environment: ...

    @property
    def has_python(self) -> bool: ...

    def peaks(self, settings: Iterable[Settings]) -> tuple[Peak, ...]: ...

    def sweep(
        self, cases: Sequence[Case], listener: Listener, earlier: Report | None = None
    ) -> None: ...

    def compare(
        self, groups: Groups, rules: Rules, listener: Listener, earlier: Report | None = None
    ) -> None: ...


class OneMachine:
    def __init__(self, target: Target) -> None:
        self._target = target

    @property
    def environment(self) -> Environment:
        return self._target.environment

    @property
    def has_python(self) -> bool:
        return not self._target.is_remote

    def peaks(self, settings: Iterable[Settings]) -> tuple[Peak, ...]:
        return measure_peaks(self._target, settings)

    def sweep(
        self, cases: Sequence[Case], listener: Listener, earlier: Report | None = None
    ) -> None:
        run_sweep(cases, self._target, listener, earlier)

    def compare(
        self, groups: Groups, rules: Rules, listener: Listener, earlier: Report | None = None
    ) -> None:
        Comparer(self._target, listener).run(groups, rules, earlier)


@contextmanager
def open_site(options: Options) -> Iterator[tuple[Site, Options]]:
    """With the options as they apply there. Nothing is connected before it is needed."""
    if options.get("on", "").startswith("dask://"):
        from .cluster.client import Cluster

        with closing(Cluster(options["on"])) as cluster:
            yield cluster, options
    else:
        with open_target(options) as (target, resolved):
            yield OneMachine(target), resolved


@contextmanager
def open_target(options: Options) -> Iterator[tuple[Target, Options]]:
    with closing(_target(options)) as target:
        cores = [
            core
            for each in options.get("cores", ())
            for core in (target.cores_of_class(each) if isinstance(each, str) else (each,))
        ]
        yield target, options | {"cores": tuple(cores)}


def _target(options: Options) -> Target:
    if "on" not in options:
        return Target()
    if options["on"].startswith("dask://"):
        raise UsageError(
            "this command cannot use a cluster; name one machine, with --on ssh://HOST"
        )
    from .targets.abi import parse_abi
    from .targets.adb import adb_link
    from .targets.device import Device
    from .targets.ssh import parse_address, ssh_link

    if options.get("abi"):
        parse_abi(options["abi"], "linux")
    if options["on"].startswith("ssh://"):
        parse_address(options["on"])
        link = partial(ssh_link, options["on"])
    else:
        link = partial(adb_link, options["on"].partition(":")[2])
    return Device(link, options.get("abi"), options.get("runner"), options.get("device_folder"))
