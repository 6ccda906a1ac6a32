"""Runs each fuzz target under atheris, with the extension built with ASan and UBSan. Linux only."""

import argparse
import importlib.util
import os
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[1]
WORK = ROOT / "build/fuzz"
EXTENSION = WORK / "_loops.abi3.so"


def build_extension() -> dict[str, str]:
    """Returns the environment in which Python can load it."""
    import atheris

    WORK.mkdir(parents=True, exist_ok=True)
    flags = ["-O1", "-g", "-fPIC", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    flags += ["-DPy_LIMITED_API=0x030B0000", f"-I{sysconfig.get_path('include')}"]
    sources = sorted(ROOT.glob("src/recordbeam/native/*.c"))
    subprocess.run(["cc", "-c", *flags, *sources], cwd=WORK, check=True)
    # Linked without the compiler's sanitizer runtime, which would hide coverage from atheris's.
    objects = [f"{source.stem}.o" for source in sources]
    subprocess.run(["cc", "-shared", *objects, "-o", EXTENSION], cwd=WORK, check=True)
    return os.environ | {
        "LD_PRELOAD": f"{atheris.path()}/asan_with_fuzzer.so",
        "ASAN_OPTIONS": "detect_leaks=0:abort_on_error=1",  # Python keeps memory at its exit.
        "UBSAN_OPTIONS": "abort_on_error=1",
        "PYTHONMALLOC": "malloc",
    }


def fuzz(name: str, options: list[str]) -> None:
    """Runs in the child process, and never returns."""
    import atheris

    spec = importlib.util.spec_from_file_location("recordbeam.native._loops", EXTENSION)
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    with atheris.instrument_imports(include=["recordbeam", "fuzz"]):
        from fuzz.targets import TARGETS

    check, seeds = TARGETS[name]
    corpus = WORK / name
    corpus.mkdir(exist_ok=True)
    for number, seed in enumerate(seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    atheris.Setup([name, f"-artifact_prefix={corpus}-", *options, str(corpus)], check)
    atheris.Fuzz()


def main() -> None:
    if sys.argv[1:2] == ["--child"]:
        fuzz(sys.argv[2], sys.argv[3:])
    from fuzz.targets import TARGETS

    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(TARGETS)} (default: all)")
    parser.add_argument("--runs", type=int, default=100_000, help="inputs for each target")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if unknown := sorted(set(arguments.targets) - set(TARGETS)):
        parser.error(f"no target {', '.join(unknown)}. Choose from {', '.join(TARGETS)}.")
    environment = build_extension()
    options = [f"-runs={arguments.runs}", f"-seed={arguments.seed}", "-timeout=20", "-max_len=2048"]

    def is_clean(name: str) -> bool:
        command = [sys.executable, "-m", "fuzz", "--child", name, *options]
        with open(WORK / f"{name}.log", "w") as log:
            done = subprocess.run(command, cwd=ROOT, env=environment, stdout=log, stderr=log)
        printed = Path(log.name).read_text(errors="replace")
        if done.returncode or " cov: " not in printed:  # Without coverage, it learns nothing.
            print(f"{name} failed:\n{printed[-6000:]}", flush=True)
            return False
        print(f"{name}: {arguments.runs:,} inputs, no finding", flush=True)
        return True

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        clean = list(pool.map(is_clean, arguments.targets or TARGETS))
    sys.exit(not all(clean))


if __name__ == "__main__":
    main()
