"""A written release, opened for reading."""

import hashlib
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

from pydantic_core import to_jsonable_python

from ldrdeploy.core.errors import InputError
from ldrdeploy.core.files import MANIFEST, is_litter
from ldrdeploy.core.subject import Subject
from ldrdeploy.records.manifest import FileRecord, Manifest
from ldrdeploy.records.results import ArtifactRecord, ReleaseRecord
from ldrdeploy.records.stored import read_record
from ldrdeploy.records.verdict import Status

REPORT = "report.html"
CALIBRATION_TRACES = "calibration.npz"
FLOAT_GRAPH = "graphs/float.npz"
FLOAT_ONNX = "onnx/model.fp32.onnx"
INT8_ONNX = "onnx/model.int8.onnx"


@dataclass(frozen=True)
class Release:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path | str) -> "Release":
        """Read the manifest. The other files are checked against it when they are used."""
        path = Path(folder, MANIFEST)
        if not path.is_file():
            raise InputError(f"{folder} is not a release: it has no {MANIFEST}.")
        kind = "the manifest of an ldrdeploy release"
        return cls(Path(folder), read_record(path, Manifest, "format", kind))

    @classmethod
    def open_baseline(cls, folder: Path | str) -> "Release":
        """A release to compare with. Being no worse than one that failed would prove nothing."""
        release = cls.open(folder)
        if release.manifest.verdict.status == Status.FAIL:
            first = release.manifest.verdict.problems[0]
            raise InputError(
                f"--baseline {folder} FAILED its own gates ({first.subject}, {first.gate}), so it "
                "is no standard to hold another release to. Name one that passed, or none."
            )
        return release

    @classmethod
    def seal(cls, folder: Path, manifest: Manifest) -> "Release":
        """Write `manifest`, with the hashes of the files that are in `folder` now."""
        files = {name: file_record(path) for name, path in list_files(folder).items()}
        manifest = manifest.model_copy(update={"files": files, "sha256": ""})
        digest = hashlib.sha256(_text(manifest)).hexdigest()
        manifest = manifest.model_copy(update={"sha256": digest})
        (folder / MANIFEST).write_bytes(_text(manifest))
        return cls(folder, manifest)

    @property
    def sealed(self) -> bool:
        """Whether the manifest is as it was written."""
        stated = self.manifest.sha256
        text = (self.folder / MANIFEST).read_bytes().replace(stated.encode(), b"", 1)
        return hashlib.sha256(text).hexdigest() == stated

    @property
    def subjects(self) -> list[Subject]:
        """Every variant of every target."""
        targets = self.manifest.targets
        return [Subject(target, variant) for target in targets for variant in targets[target]]

    def files(self, target: str) -> dict[str, FileRecord]:
        """What the manifest says of a target's files."""
        files = self.manifest.files
        return {name: files[name] for name in files if name.startswith(f"{target}/")}

    def size(self, target: str) -> int:
        """The bytes of a target's files. Copies, as in Android's Maven folder, count once."""
        return sum({file.sha256: file.bytes for file in self.files(target).values()}.values())

    def fingerprint(self, *targets: str) -> str:
        """A hash of the artifacts of `targets`, by default of all."""
        chosen = sorted(targets or self.manifest.targets)
        hashes = [(name, file.sha256) for one in chosen for name, file in self.files(one).items()]
        return hashlib.sha256(repr(sorted(hashes)).encode()).hexdigest()

    def artifact(self, target: str) -> Path:
        """A target's folder, after checking that its files are the ones that were written."""
        if not self.files(target):
            raise InputError(f"{self.folder} holds no {target} artifact.")
        for name in self.files(target):
            self.checked(name)
        return self.folder / target

    @property
    def record(self) -> ReleaseRecord:
        """What results say of the release that they measured, but for its verdict."""
        artifacts = {
            target: ArtifactRecord(fingerprint=self.fingerprint(target), bytes=self.size(target))
            for target in self.manifest.targets
        }
        packaging, fingerprint = self.manifest.packaging, self.fingerprint()
        name = f"{packaging.name} {packaging.version} ({fingerprint[:7]})"
        return ReleaseRecord(name=name, fingerprint=fingerprint, artifacts=artifacts)

    def checked(self, name: str) -> Path:
        """One of the release's files, if it is still the one that was written."""
        path = self.folder / name
        if not path.is_file() or file_record(path) != self.manifest.files.get(name):
            raise InputError(f"{path} is missing, or has changed since it was written.")
        return path

    def changes(self) -> list[str]:
        """A sentence for each way in which the folder differs from what was written."""
        written, found = self.manifest.files, list_files(self.folder)
        return [
            *([] if self.sealed else [f"{MANIFEST} has changed."]),
            *(f"{name} is missing." for name in written if name not in found),
            *(f"{name} is not part of the release." for name in found if name not in written),
            *(
                f"{name} has changed."
                for name, path in found.items()
                if name in written and not (path.is_file() and file_record(path) == written[name])
            ),
        ]

    def require_options(
        self, options: object, resize: str | None = None, stated: Container[str] = ()
    ) -> None:
        """Refuse model flags, or a resize, that differ from those which this release was made with.

        `options` are `ModelOptions`. One at its default counts only if `stated` has its name.
        """
        defaults = to_jsonable_python(type(options)())
        # Format 1 has no corner units, and took every model's corners for fractions.
        folded = defaults | {"corner_units": "fraction"} | self.manifest.model.options
        given = to_jsonable_python(options)
        if folded["mean"] or folded["std"]:
            folded["normalize"] = None  # They took its place.
        for name, default in defaults.items():
            if given[name] != folded[name] and (given[name] != default or name in stated):
                flag = "rgb" if name == "bgr" and not given[name] else name.replace("_", "-")
                raise InputError(f"--{flag} cannot change {self.folder}; start from the ONNX file.")
        if resize not in (None, self.manifest.resize):
            raise InputError(
                f"--resize cannot change {self.folder}, which was made for {self.manifest.resize}; "
                "start from the ONNX file."
            )


def file_record(path: Path) -> FileRecord:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return FileRecord(sha256=digest, bytes=path.stat().st_size)


def list_files(folder: Path) -> dict[str, Path]:
    """Everything in a release but folders and the manifest, by its name in the manifest."""
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    named = {path.relative_to(folder).as_posix(): path for path in paths if not is_litter(path)}
    return {name: named[name] for name in sorted(named) if name != MANIFEST}


def _text(manifest: Manifest) -> bytes:
    return manifest.model_dump_json(indent=2).encode() + b"\n"
