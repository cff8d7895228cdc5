"""Building the stand-in driver and PyCUDA, once, into the user's cache folder."""

import contextlib
import fcntl
import functools
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fastlinalg-cuda-on-cpu"
PYCUDA = "pycuda==2026.1"
NOT_SUPPORTED = 801  # CUDA_ERROR_NOT_SUPPORTED


class SetupError(Exception):
    """Something that the stand-in needs is missing, or failed to build."""


def _run(*command: object, cwd: Path | None = None) -> str:
    words = [str(word) for word in command]
    if not shutil.which(words[0]):
        raise SetupError(f"{words[0]} is not on PATH")
    done = subprocess.run(
        words, cwd=cwd, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    if done.returncode:
        raise SetupError(f"{' '.join(words)} failed:\n{done.stdout[-4000:]}")
    return done.stdout


def _folder_for(name: str, *inputs: str) -> Path:
    return CACHE / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]}"


@contextlib.contextmanager
def _building(folder: Path) -> Iterator[Path]:
    """Yield an empty folder, which becomes `folder` only if the build succeeds."""
    print(f"cuda_on_cpu: building {folder}", file=sys.stderr, flush=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        result = Path(scratch, "result")
        result.mkdir()
        yield result
        result.rename(folder)


@contextlib.contextmanager
def exclusive() -> Iterator[None]:
    """Keep other processes from building or installing at the same time."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@functools.cache
def toolkit() -> Path:
    """Return the root of the CUDA toolkit. The nvcc on PATH may be a wrapper, so ask it."""
    steps = _run("nvcc", "--dryrun", "-x", "cu", "-c", os.devnull)
    return Path(re.findall(r"^#\$ TOP=(.*)", steps, re.MULTILINE)[0]).resolve()


def build_driver() -> Path:
    """Return a folder that holds the stand-in as libcuda.so.1."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise SetupError("the stand-in runs on x86-64 Linux only")
    include = toolkit() / "include"
    sources = [*sorted((HERE / "driver").iterdir()), HERE / "hooks.h", Path(__file__)]
    folder = _folder_for("driver", str(include), *[path.read_text() for path in sources])
    if folder.exists():
        return folder
    with _building(folder) as result:
        # PyCUDA links against calls that it never makes here. Those left unwritten say so.
        declared = _run("gcc", "-E", "-P", f"-I{include}", include / "cudaProfiler.h")
        stubs = result.parent / "stubs.c"
        stubs.write_text(
            "".join(
                f"__attribute__((weak)) int {name}() {{ return {NOT_SUPPORTED}; }}\n"
                for name in sorted(set(re.findall(r"\bcu[A-Z]\w+(?=\s*\()", declared)))
            )
        )
        _run(
            *("g++", "-O2", "-Wall", "-Wno-deprecated-declarations", "-shared", "-fPIC"),
            *("-fno-semantic-interposition", "-flto", f"-I{include}", "-Wl,-soname,libcuda.so.1"),
            *(path for path in sources if path.suffix == ".cpp"),
            *("-x", "c", stubs, "-o", result / "libcuda.so.1"),
        )
    return folder


def build_pycuda(python: str) -> Path:
    """Return an ordinary PyCUDA wheel for `python`, built without a driver."""
    abi = _run(python, "-c", "import sysconfig; print(sysconfig.get_config_var('SOABI'))")
    folder = _folder_for("pycuda", PYCUDA, str(toolkit()), abi)
    if not folder.exists():
        with _building(folder) as result:
            scratch = result.parent
            pip = (python, "-m", "pip", "-q")
            _run(*pip, "download", "--no-deps", "--no-binary=pycuda", "-d", scratch, PYCUDA)
            [archive] = scratch.glob("pycuda*.tar.gz")
            _run("tar", "xf", archive, cwd=scratch)
            source = scratch / archive.name.removesuffix(".tar.gz")
            # An empty library is enough to link against.
            empty = scratch / "libcuda.so"
            _run("gcc", "-shared", "-xc", os.devnull, "-Wl,-soname,libcuda.so.1", "-o", empty)
            settings = {
                "CUDA_ROOT": str(toolkit()),
                "CUDA_ENABLE_CURAND": False,
                "CUDADRV_LIB_DIR": [str(scratch)],
                "CXXFLAGS": ["-O1", "-g0", "-w"],
                "LDFLAGS": ["-s", "-Wl,--no-as-needed", f"-L{scratch}", "-lcuda"],
            }
            lines = [f"{key} = {value!r}\n" for key, value in settings.items()]
            (source / "siteconf.py").write_text("".join(lines))
            _run(*pip, "wheel", "--no-deps", "-w", result, source)
    [wheel] = folder.glob("*.whl")
    return wheel


def install_pycuda(python: str) -> None:
    """Install PyCUDA for `python`, unless it has it."""
    found = _run(python, "-c", "import importlib.util as u; print(bool(u.find_spec('pycuda')))")
    if found.strip() != "True":
        _run(python, "-m", "pip", "install", "-q", build_pycuda(python))
