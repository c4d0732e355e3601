"""A case's key, which is the same on every machine and day, however its flags were typed."""

import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import PurePath

import msgspec
from msgspec.structs import asdict, replace

from .case import TENSOR_FILE_SUFFIXES, Case, Plan, Settings
from .provider_names import is_library


def short_hash(value: object) -> str:
    """Hashes the value as canonical JSON, so the order of a dictionary's keys does not matter."""
    plain = msgspec.to_builtins(value, enc_hook=str)
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:16]


def plain_path(text: str) -> str:
    """Drops `./` and doubled slashes. `..` is kept, since it may follow a symbolic link."""
    return PurePath(text).as_posix()


def with_paths(case: Case, change: Callable[[str], str]) -> Case:
    """Applies `change` to every field that may name a file."""
    workload, settings = case.workload, case.settings
    overrides = {
        name: change(text) if text.lower().endswith(TENSOR_FILE_SUFFIXES) else text
        for name, text in workload.overrides.items()
    }
    data = workload.data and change(workload.data)
    workload = replace(workload, model=change(workload.model), data=data, overrides=overrides)
    if workload.replacements or workload.tokenizer:
        replacements = {old: change(new) for old, new in workload.replacements.items()}
        tokenizer = workload.tokenizer and change(workload.tokenizer)
        workload = replace(workload, replacements=replacements, tokenizer=tokenizer)
    if workload.generation:
        companions = {role: change(name) for role, name in workload.companions.items()}
        workload = replace(workload, generation=replace(workload.generation, companions=companions))
    provider = change(settings.provider) if is_library(settings.provider) else settings.provider
    libraries, runtime = tuple(map(change, settings.custom_ops)), change(settings.runtime)
    settings = replace(settings, custom_ops=libraries, runtime=runtime, provider=provider)
    return Case(workload, settings, case.plan)


def case_key(case: Case) -> str:
    """Returns a hash of the case.

    Fields that have their default value are left out, so adding a setting changes no existing key.
    """
    case = with_paths(case, plain_path)
    settings = replace(case.settings, custom_ops=tuple(sorted(case.settings.custom_ops)))
    return short_hash([
        _changed_fields(case.workload, type(case.workload)(model="")),
        _changed_fields(settings, Settings()),
        _changed_fields(case.plan, Plan()),
    ])  # fmt: skip


def _changed_fields(record: msgspec.Struct, default: msgspec.Struct) -> dict[str, object]:
    defaults = asdict(default)
    return {name: value for name, value in asdict(record).items() if value != defaults[name]}


def row_ids(cases: Sequence[Case], fingerprints: object, extra_key: object) -> list[str]:
    """Returns the ids of a group's rows, which change with anything that could affect results."""
    group = short_hash([list(map(case_key, cases)), fingerprints, extra_key])
    return [short_hash([group, index]) for index in range(len(cases))]
