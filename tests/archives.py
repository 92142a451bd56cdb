"""Reading and rewriting the members of a ZIP archive, such as a model file or a workbook."""

import zipfile


def read_members(path):
    """Return the content of each member by name."""
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def replace_members(path, replacements):
    """Rewrite the archive. `replacements` maps member names to their new contents."""
    members = read_members(path) | replacements
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
