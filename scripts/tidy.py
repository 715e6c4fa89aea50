"""Runs clang-tidy on each unit that build/ compiles, unless the same contents have passed before."""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tare-tidy"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@cache
def digest_of(file: str) -> bytes:
    return hashlib.sha256((BUILD / file).read_bytes()).digest()


def files_of_objects() -> dict[str, list[str]]:
    """What the compiler read for each object, as Ninja recorded it."""
    records = (record.splitlines() for record in output_of("ninja", "-C", BUILD, "-t", "deps").split("\n\n"))
    return {
        lines[0].partition(": #deps")[0]: [line.strip() for line in lines[1:]] for lines in records if lines
    }


def main() -> int:
    command = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy", f"-p={BUILD}"]
    # GCC's folder has omp.h, which clang-tidy's wheel lacks.
    flags = [
        "-Wno-error",
        "-Wno-unknown-warning-option",
        "-idirafter" + output_of("g++", "-print-file-name=include").strip(),
    ]
    command += [f"--extra-arg={flag}" for flag in flags]
    setup = repr(
        (
            command,
            output_of("clang-tidy", "--version").split("Host CPU")[0],
            (ROOT / ".clang-tidy").read_text(),
        )
    )

    files = files_of_objects()
    keys: dict[str, hashlib._Hash] = {}
    for unit in json.loads((BUILD / "compile_commands.json").read_text()):
        if unit["file"].endswith(".c"):
            continue
        key = keys.setdefault(unit["file"], hashlib.sha256(setup.encode()))
        key.update(unit["command"].encode())
        for file in files[unit["command"].split(" -o ")[1].split()[0]]:
            key.update(digest_of(file))

    def passes(source: str) -> bool:
        stamp = PASSED / keys[source].hexdigest()
        if not stamp.exists():
            done = subprocess.run([*command, source], capture_output=True, text=True)
            if done.returncode != 0:
                print(f"{source}:\n", done.stdout, done.stderr, sep="", flush=True)
                return False
        stamp.touch()
        return True

    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(passes, keys))) else 1


if __name__ == "__main__":
    sys.exit(main())
