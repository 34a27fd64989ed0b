"""Print groups of pyproject.toml's requirements, for pip's command line."""

import argparse
import tomllib
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "groups", nargs="+", help="build, wheel-test, dependencies, or an extra"
)
parser.add_argument("--oldest", action="store_true", help="pin to the lower bounds")
arguments = parser.parse_args()

settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
groups = {
    "build": settings["build-system"]["requires"],
    "wheel-test": settings["tool"]["cibuildwheel"]["test-requires"],
    "dependencies": settings["project"]["dependencies"],
    **settings["project"]["optional-dependencies"],
}
for group in arguments.groups:
    for requirement in groups[group]:
        requirement = requirement.partition(";")[0]  # .ci/run builds for all platforms
        if not requirement.startswith("nbsgd"):
            print(requirement.replace(">=", "==") if arguments.oldest else requirement)
