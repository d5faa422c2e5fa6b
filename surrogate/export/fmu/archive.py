"""The files of an FMU, with a binary for this machine if it has a compiler."""

import io
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
import textwrap
import uuid
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from itertools import accumulate
from pathlib import Path

from surrogate.core.errors import SurrogateWarning
from surrogate.export.c.source import source_and_header
from surrogate.export.c.tables import literal
from surrogate.export.documentation import template
from surrogate.export.fmu.description import build_description, model_description
from surrogate.export.fmu.variables import GROUPS, Port, ports_of
from surrogate.export.program import Program

SYSTEMS = {"win32": ("win", "windows", ".dll"), "darwin": ("darwin", "darwin", ".dylib")}
MACHINES = {
    "amd64": "x86_64",
    "arm64": "aarch64",
    "i386": "x86",
    "i686": "x86",
    "armv7l": "aarch32",
}


def fmu(program: Program, name: str, version: int) -> bytes:
    header_file, sources = f"{name}_model.h", [f"{name}_model.c", f"{name}_fmi{version}.c"]
    source, header = source_and_header(program, name, header_file)
    token = f"{{{uuid.uuid5(uuid.NAMESPACE_OID, f'{version}{header}{source}')}}}"
    ports = ports_of(program, version)
    entry_points = _entry_points(
        program, ports, version, name=name, header=header_file, token=token
    )
    texts = {header_file: header, sources[0]: source, sources[1]: entry_points}
    files = {
        "modelDescription.xml": model_description(program, ports, version, name, token, sources)
    }
    files |= {f"sources/{file}": text.encode() for file, text in texts.items()}
    if version == 3:
        files["sources/buildDescription.xml"] = build_description(name, sources)
    if binary := _compile(texts, sources):
        files[_binary_path(name, version)] = binary
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path, content in files.items():
            entry = zipfile.ZipInfo(path)  # undated, so that the same model gives the same file
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _entry_points(program: Program, ports: Sequence[Port], version: int, **names: str) -> str:
    sizes = (sum(port.size for port in ports if port.group == group) for group in GROUPS)
    places = zip((*GROUPS, "END"), accumulate(sizes, initial=0), strict=True)
    starts = [literal(float(value)) for port in ports for value in port.start]
    instance = template(
        "instance.c",
        **names,
        work=1 if program.motion else f"{names['name'].upper()}_WORK",
        version=version,
        steps_in_time=int(program.motion is not None),
        places=_listed(f"at_{group} = {place}" for group, place in places),
        first=_listed(accumulate((port.size for port in ports), initial=0)),
        labels=_listed([len(each.labels) for each in program.inputs] or [0]),
        starts=_listed(starts or [0]),
    )
    return instance + template(f"fmi{version}.c")


def _listed(values: Iterable[object]) -> str:
    return textwrap.fill(
        ", ".join(map(str, values)), subsequent_indent="    ", break_on_hyphens=False
    )


def _compile(texts: dict[str, str], sources: list[str]) -> bytes | None:
    """With $CC and $CFLAGS, as make does."""
    found = filter(None, map(shutil.which, ("cc", "gcc", "clang")))
    command = shlex.split(os.environ.get("CC", "")) or list(found)[:1]
    if not command or not shutil.which(command[0]):
        return _sources_only("No C compiler was found. Install one, or name it in CC.")
    command += ["-std=c99", "-shared", "-fPIC", "-fvisibility=hidden", "-DNO_FMI_HEADER"]
    command += [*shlex.split(os.environ.get("CFLAGS", "-O2")), *sources, "-o", "model.bin", "-lm"]
    with tempfile.TemporaryDirectory() as folder:
        for file, text in texts.items():
            Path(folder, file).write_bytes(text.encode())
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if run.returncode:
            return _sources_only(f"{command[0]} failed: {run.stderr.strip()[:300]}")
        return Path(folder, "model.bin").read_bytes()


def _sources_only(reason: str) -> bytes | None:
    message = f"The FMU has no binary, so the importing tool must compile its sources. {reason}"
    warnings.warn(message, SurrogateWarning, stacklevel=6)
    return None


def _binary_path(name: str, version: int) -> str:
    old, new, suffix = SYSTEMS.get(sys.platform, ("linux", "linux", ".so"))
    machine, bits = platform.machine().lower(), 64 if sys.maxsize > 2**32 else 32
    folder = f"{old}{bits}" if version == 2 else f"{MACHINES.get(machine, machine)}-{new}"
    return f"binaries/{folder}/{name}{suffix}"
