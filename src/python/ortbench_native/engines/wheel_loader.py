"""The loader of an engine that the C++ loop calls through the C library in a wheel."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path

from ..core.case import Settings
from ..core.errors import UsageError
from ..targets.target import Target
from ..workers.commands import WorkerCommand
from . import wheels
from .other_library import OtherLibraryLoader
from .wheels import Package


class WheelLoader(OtherLibraryLoader):
    package_name: str
    default_version: str  # fetched if no supported release is installed
    supported_text: str  # the supported releases, in words
    library_patterns: Sequence[str]

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._packages: dict[str, Package] = {}

    @abstractmethod
    def is_supported(self, release: tuple[int, ...]) -> bool:
        """Returns whether our declarations of the library's C API hold for this release."""

    def _installed(self) -> Package | None:
        found = wheels.installed(self.package_name)
        return found if found and self.is_supported(found.release) else None

    def package(self, settings: Settings) -> Package:
        if (choice := settings.runtime) not in self._packages:
            self._packages[choice] = self._find(choice)
        return self._packages[choice]

    def _find(self, choice: str) -> Package:
        if choice == "installed":
            return self._installed() or self._find(self.default_version)
        if wheels.is_version(choice):
            self._check_supported(Package(Path(), choice))  # before anything is downloaded
        self._check_supported(found := wheels.named_package(self.package_name, choice))
        return found

    def _check_supported(self, package: Package) -> None:
        if not self.is_supported(package.release):
            raise UsageError(
                f"ortbench does not know the C API of {self.package_name} {package.version}; give "
                f"--runtime {self.supported_text}"
            )

    def library(self, settings: Settings) -> str:
        return str(self.package(settings).library(self.library_patterns))

    def files(self, settings: Settings) -> list[Path]:
        return [Path(self.library(settings))]

    def command(self, settings: Settings) -> WorkerCommand:
        return WorkerCommand(settings.engine, library=Path(self.library(settings)))

    def availability(self) -> str:
        if found := self._installed():
            return f"has {found.version}"
        return f"fetches {self.default_version}"
