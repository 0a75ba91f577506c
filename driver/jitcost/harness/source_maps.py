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
_READER = ROOT / "driver" / "modules" / "source-maps.cjs"


def _source_name(map_name: str, root: str, source: str) -> str:
    """Returns a source's name from the workload's folder.

    A source such as webpack://app/./src/a.js keeps its path.
    """
    joined = posixpath.join(root, source)
    if urlsplit(joined).scheme:
        path = urlsplit(joined).path
    else:
        path = posixpath.join(posixpath.dirname(map_name), joined)
    return posixpath.normpath(path).lstrip("/")


class SourceMaps:
    """Looks functions up in the source maps that a site would hand to a page.

    A map that is missing or damaged is as good as none.
    """

    def __init__(self, site: WebSite) -> None:
        self._site = site
        self._originals: dict[Function, Function] = {}
        self._unmapped: set[str] = set()
        #: The sources that the maps carry, by name.
        self._texts: dict[str, str] = {}

    def text(self, name: str) -> str | None:
        """Returns the text of a script or of a source, if the site or a map has it."""
        if name in self._texts:
            return self._texts[name]
        response = self._site.answer(HttpRequest(f"/{quote(name)}"))
        if response.status != HTTPStatus.OK:
            return None
        return response.body.decode("utf-8-sig", errors="replace")

    def _map_of(self, name: str, script: str) -> tuple[str, str | None]:
        """Returns the name from which a script's map counts its sources, and that map."""
        link = _LINK.search(script)
        if not link:
            return name, None
        if link[1].startswith("data:"):
            with urlopen(link[1]) as inline:
                return name, inline.read().decode()
        address = urlsplit(urljoin(f"/{quote(name)}", link[1]))
        map_name = unquote(address.path).lstrip("/")
        if address.netloc:
            return map_name, None
        return map_name, self.text(map_name)

    def _look_up(self, name: str, functions: list[Function]) -> None:
        """Notes the originals of one script's functions. Raises ValueError without a usable map."""
        script = self.text(name) or ""
        map_name, source_map = self._map_of(name, script)
        if not source_map:
            raise ValueError("there is no map")
        places = [[function.name, function.line, max(function.column, 1)] for function in functions]
        request = json.dumps({"script": script, "map": source_map, "functions": places})
        done = subprocess.run(
            [NODE, _READER], input=request, env=environment(), capture_output=True, encoding="utf-8"
        )
        answer = json.loads(done.stdout)
        for function, place in zip(functions, answer["functions"], strict=True):
            if place:
                original_name, source, line, column = place
                file = _source_name(map_name, answer["root"], source)
                self._originals[function] = Function(original_name, file, line, column)
            else:
                self._originals[function] = function
        for source, text in answer["texts"].items():
            self._texts[_source_name(map_name, answer["root"], source)] = text

    def originals(self, functions: Iterable[Function]) -> dict[Function, Function]:
        """Returns each function as its source has it, or else as it is."""
        functions = list(functions)
        new_by_script = defaultdict(list)
        for function in functions:
            if function not in self._originals and function.file not in self._unmapped:
                new_by_script[function.file].append(function)
        for name, new_functions in new_by_script.items():
            try:
                self._look_up(name, new_functions)
            except ValueError:
                self._unmapped.add(name)
        return {function: self._originals.get(function, function) for function in functions}


@lru_cache(maxsize=1)
def of_site(site: WebSite) -> SourceMaps:
    """Returns the maps of a study's one site, so that its pages share what was looked up."""
    return SourceMaps(site)
