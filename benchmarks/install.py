"""Install the committed project outside the checkout, and run the demo.

    python -m benchmarks.install

Tries a built wheel and a local git URL, each with and without the extra `all`. Needs uv.
"""

import itertools
import subprocess
import tempfile
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]


def call(*command: object, cwd: Path) -> None:
    subprocess.run(list(map(str, command)), cwd=cwd, check=True, stdout=subprocess.DEVNULL)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        call("git", "clone", "--quiet", CHECKOUT, "clone", cwd=folder)
        call("uv", "build", "--quiet", "--out-dir", folder, cwd=folder / "clone")
        sources = {"wheel": next(folder.glob("*.whl")).as_uri(), "git": f"git+{CHECKOUT.as_uri()}"}
        for (name, address), extras in itertools.product(sources.items(), ("", "[all]")):
            home = Path(tempfile.mkdtemp(dir=folder))
            call("uv", "venv", "--quiet", "env", cwd=home)
            call("uv", "pip", "install", "-qp", "env", f"gridcast{extras} @ {address}", cwd=home)
            start = time.perf_counter()
            call("env/bin/gridcast", "catalog", cwd=home)
            call("env/bin/gridcast", "demo", "--small", "--out", "out", cwd=home)
            size = (home / "out" / "bulletin.html").stat().st_size
            print(
                f"{name}{extras}: bulletin of {size:,} bytes, {time.perf_counter() - start:.0f} s"
            )


if __name__ == "__main__":
    main()
