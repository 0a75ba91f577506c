"""Takes the functions of a bundled or minified script back to their sources."""

import json
import posixpath
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from http import HTTPStatus
from urllib.parse import quote, unquote, urljoin, urlsplit
from urllib.request import urlopen

from jitasm.decode.record_names import Function
from jitcost.core.paths import NODE, ROOT
from jitcost.harness.programs import environment
from jitcost.harness.sites import HttpRequest, WebSite

_LINK = re.compile(r"//[#@] sourceMappingURL=(\S+)\s*$")


def _source_name(map_name: str, root: str, source: str) -> str:
    """Returns a source's name from the workload's folder. One such as webpack://app/./src/a.js keeps its path."""
    joined = posixpath.join(root, source)
    if urlsplit(joined).scheme:
        return posixpath.normpath(urlsplit(joined).path).lstrip("/")
    return posixpath.normpath(posixpath.join(posixpath.dirname(map_name), joined)).lstrip("/")


class SourceMaps:
    """It reads only what the site would hand to a page. A map that is missing or damaged is as good as none."""

    def __init__(self, site: WebSite) -> None:
        self._site = site
        self._originals: dict[Function, Function] = {}
        self._unmapped: set[str] = set()
        #: These are the sources that the maps carry, by name.
        self._texts: dict[str, str] = {}

    def text(self, name: str) -> str | None:
        """Returns the text of a script or of a source, if the site or a map has it."""
        if name in self._texts:
            return self._texts[name]
        found = self._site.answer(HttpRequest(f"/{quote(name)}"))
        return (
            found.body.decode("utf-8-sig", errors="replace")
            if found.status == HTTPStatus.OK
            else None
        )

    def _map_of(self, name: str, script: str) -> tuple[str, str | None]:
        """Returns the name from which a script's map counts its sources, and that map."""
        if not (link := _LINK.search(script)):
            return name, None
        if link[1].startswith("data:"):
            with urlopen(link[1]) as inline:
                return name, inline.read().decode()
        address = urlsplit(urljoin(f"/{quote(name)}", link[1]))
        map_name = unquote(address.path).lstrip("/")
        return map_name, None if address.netloc else self.text(map_name)

    def _look_up(self, name: str, functions: list[Function]) -> None:
        """Raises ValueError unless the script has a usable map."""
        script = self.text(name) or ""
        map_name, source_map = self._map_of(name, script)
        if not source_map:
            raise ValueError("there is no map")
        places = [[each.name, each.line, max(each.column, 1)] for each in functions]
        request = json.dumps({"script": script, "map": source_map, "functions": places})
        command = [NODE, str(ROOT / "driver" / "modules" / "source-maps.cjs")]
        done = subprocess.run(
            command, input=request, env=environment(), capture_output=True, encoding="utf-8"
        )
        answer = json.loads(done.stdout)
        for function, found in zip(functions, answer["functions"], strict=True):
            original = function
            if found:
                original = Function(
                    found[0], _source_name(map_name, answer["root"], found[1]), *found[2:]
                )
            self._originals[function] = original
        self._texts |= {
            _source_name(map_name, answer["root"], each): text
            for each, text in answer["texts"].items()
        }

    def originals(self, functions: Iterable[Function]) -> dict[Function, Function]:
        """Returns each function as its source has it, or else as it is."""
        functions, new = list(functions), defaultdict(list)
        for function in functions:
            if function not in self._originals and function.file not in self._unmapped:
                new[function.file].append(function)
        for name, own in new.items():
            try:
                self._look_up(name, own)
            except ValueError:
                self._unmapped.add(name)
        return {function: self._originals.get(function, function) for function in functions}


@lru_cache(maxsize=1)
def of_site(site: WebSite) -> SourceMaps:
    """All pages of a study have one site, and share what was looked up."""
    return SourceMaps(site)
