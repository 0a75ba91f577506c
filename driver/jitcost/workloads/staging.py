"""Makes a mirror of a user's folder in which some files have another text."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path


def mirror(root: Path, copies: Mapping[Path, bytes], folder: Path) -> None:
    """Fills `folder` with `copies`, each at its place below `root`, and with links to all else.

    The copies are real files in real folders, since Node would follow a link out of the mirror.
    """
    real_folders = {Path()}
    for file, text in copies.items():
        name = file.relative_to(root)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text)
        real_folders.update(name.parents)
    for parent in real_folders:
        with suppress(PermissionError):  # A folder above the user's own may not be listed.
            for original in (root / parent).iterdir():
                link = folder / parent / original.name
                if not link.exists():
                    link.symlink_to(original)
