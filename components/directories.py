"""The data directories beside this package, in both a checkout and an installed wheel."""

from pathlib import Path

ASSETS_DIRECTORY = Path(__file__).resolve().parent.parent / "assets"
SAMPLE_DATA_DIRECTORY = ASSETS_DIRECTORY.parent / "sample_data"
