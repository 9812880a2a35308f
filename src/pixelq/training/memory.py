"""The memory that this process may still take, inside a container or a batch job too."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

PROCESS = Path("/proc/self")
# By the type of file system: the files with the limit and the use, and the prefix of the totals.
VERSIONS = {
    "cgroup": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    "cgroup2": ("memory.max", "memory.current", ""),
}


def available_memory() -> int:
    rooms: list[int] = [psutil.virtual_memory().available]
    with suppress(OSError, ValueError):  # not Linux
        for group, version in _groups():
            with suppress(OSError, ValueError):  # no limit at this level
                rooms.append(_room(group, *VERSIONS[version]))
    return max(min(rooms), 0)


def _groups() -> Iterator[tuple[Path, str]]:
    """This process's control groups and those above them, since each one's limit holds."""
    places = {}
    for line in (PROCESS / "cgroup").read_text().splitlines():
        _, controllers, place = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            places["cgroup" if controllers else "cgroup2"] = PurePosixPath(place)
    for line in (PROCESS / "mountinfo").read_text(errors="replace").splitlines():
        mount, _, system = line.partition(" - ")
        (root, top), version = mount.split()[3:5], system.partition(" ")[0]
        if own := places.get(version):
            # A container may have only its own part of the tree mounted.
            inside = own.relative_to(root) if own.is_relative_to(root) else PurePosixPath()
            yield from ((Path(top, level), version) for level in (inside, *inside.parents))


def _room(group: Path, limit_file: str, use_file: str, total: str) -> int:
    limit, used = int((group / limit_file).read_text()), int(psutil.Process().memory_info().rss)
    with suppress(OSError):  # some sandboxes show only the limit
        counts = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
        # Version 1 also tells of limits above the part that is mounted.
        limit = min(limit, int(counts.get("hierarchical_memory_limit", limit)))
        # Cached files are dropped when their memory is needed.
        cache = sum(int(counts.get(f"{total}{age}_file", 0)) for age in ("active", "inactive"))
        used = int((group / use_file).read_text()) - cache
    return limit - used
