"""Opens the target that --on names. Nothing is connected before it is needed."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from msgspec.structs import replace

from .core.errors import UsageError
from .core.text import printable
from .measure.events import Sink
from .options import Options
from .records import Report
from .studies.config_keys import check_config_keys
from .studies.study import Study
from .targets import repository
from .targets.target import Target


@contextmanager
def open_target(options: Options, takes_cluster: bool = True) -> Iterator[tuple[Target, Options]]:
    """Also gives the options as they apply there, with numbers for `big` and `little`."""
    with closing(_target(options, takes_cluster)) as target:
        yield target, options_on(target, options)


def options_on(target: Target, options: Options, baseline: Options | None = None) -> Options:
    """With `baseline`, the options are a further side's changes to those."""
    if not target.is_cluster:
        check_config_keys(options, (baseline or {}) | options, target)
    if "cores" not in options:
        return options
    cores = [
        core
        for each in options["cores"]
        for core in (target.cores_of_class(each) if isinstance(each, str) else (each,))
    ]
    return options | {"cores": tuple(cores)}


def empty_report(kind: str, target: Target, label: str | None) -> Report:
    commit = repository.current_commit()
    environment = replace(
        target.environment,
        label=label and printable(label),
        commit=commit,
        has_uncommitted_changes=commit is not None and repository.has_uncommitted_changes(),
    )
    return Report(kind=kind, environment=environment)


def study_on(target: Target, sink: Sink, earlier: Report | None = None) -> Study:
    if not target.is_cluster:
        return Study(target, sink, earlier)
    from .cluster.client import ClusterStudy

    return ClusterStudy(target, sink, earlier)


def _target(options: Options, takes_cluster: bool) -> Target:
    if (on := options.get("on")) is None:
        return Target()
    if on.startswith("dask://"):
        if not takes_cluster:
            raise UsageError(
                "this command cannot use a cluster; name one machine, with --on ssh://HOST"
            )
        from .cluster.client import Cluster

        return Cluster(on)
    from .targets.abi import parse_abi
    from .targets.adb import adb_link
    from .targets.device import Device
    from .targets.ssh import parse_address, ssh_link

    if abi := options.get("abi"):
        parse_abi(abi, "linux")
    if on.startswith("ssh://"):
        parse_address(on)
        link = partial(ssh_link, on)
    else:
        link = partial(adb_link, on.partition(":")[2])
    return Device(link, abi, options.get("runner"), options.get("device_folder"))
