"""Makes a likeness of a user's folder in which some files have another text."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path


def mirror(root: Path, copies: Mapping[Path, bytes], folder: Path) -> None:
    """Fills `folder` with `copies`, each at its place below `root`, and with links to all else in `root`.

    The copies are real files in real folders, since Node would follow a link out of the mirror.
    """
    names = {file.relative_to(root): text for file, text in copies.items()}
    for name, text in names.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text)
    for parent in {Path(), *(parent for name in names for parent in name.parents)}:
        with suppress(PermissionError):  # A folder above the user's own may not be listed.
            for other in (root / parent).iterdir():
                link = folder / parent / other.name
                if not link.exists():
                    link.symlink_to(other)
