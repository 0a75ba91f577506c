"""The public form of each sort of setting."""

import json
import re
import shlex
from collections.abc import Callable, Sequence

from jitstats.public import rules
from jitstats.public.text import WITHHELD, Censor

_BOOT_OPTION = re.compile(r'(?:[^\s"]|"[^"]*")+')
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")


def _words(line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError:
        return line.split()


class PublicSettings:
    """Gives the public form of a setting, and tells the censor how texts quote that setting."""

    def __init__(self, censor: Censor) -> None:
        self._censor = censor

    def _replace(self, name: str, value: str, public: str) -> str:
        """Has the censor replace a value wherever its name stands before it. Returns `public`."""
        quoted_name = json.dumps(name)
        quoted_value = json.dumps(value)
        self._censor.add_phrase(f"{name}={value}", f"{name}={public}")
        self._censor.add_phrase(f"{name}={quoted_value}", f"{name}={public}")
        self._censor.add_phrase(f"{quoted_name}: {quoted_value}", f'{quoted_name}: "{public}"')
        return public

    def value_of_variable(self, name: str, value: str) -> str:
        if not value or name.startswith(rules.ENGINE_VARIABLES):
            return value
        if name == rules.FLAGS_VARIABLE:
            return self._replace(name, value, " ".join(map(self.flag, value.split())))
        return self._replace(name, value, self._censor.withhold(name, value))

    def value_of_option(self, name: str, value: str) -> str:
        """Withholds the text of a pref, flag or boot option: it can be a password or an address."""
        if not value or rules.is_switch_value(value):
            return value
        return self._replace(name, value, self._censor.withhold(name, value))

    def _assignment(self, word: str, public_value: Callable[[str, str], str]) -> str:
        name, equals, value = word.partition("=")
        return f"{name}={public_value(name, value)}" if equals else word

    def variable(self, word: str) -> str:
        return self._assignment(word, self.value_of_variable)

    def option(self, word: str) -> str:
        return self._assignment(word, self.value_of_option)

    def flag(self, word: str) -> str:
        if rules.is_switch_value(word) or rules.is_engine_flag(word.partition("=")[0]):
            return word
        if word.startswith("-"):
            return self.option(word)
        return self._censor.withhold("flag", word)

    def flags(self, words: Sequence[str]) -> list[str]:
        """Returns an engine's flags. A word that is no flag is the value of the flag before it."""
        public = [self.flag(word) for word in words]
        if len(words) > 1:
            for join in (" ".join, ", ".join, json.dumps):
                self._censor.add_phrase(join(list(words)), join(public))
        return public

    def program(self, argv: Sequence[str]) -> list[str]:
        """Returns the program's name, and one placeholder for all of its arguments."""
        if len(argv) < 2:
            return list(argv)
        for argument in argv[1:]:
            self._censor.withhold("argument", argument)
        public = [argv[0], self._censor.placeholder(argv[0], shlex.join(argv[1:]))]
        self._censor.add_phrase(shlex.join(argv), " ".join(public))
        self._censor.add_phrase(json.dumps(list(argv)), json.dumps(public))
        return public

    def shell_line(self, line: str) -> str:
        """Returns the public form of a shell's command, which may begin with variables."""
        words = _words(line)
        variables = []
        while words and _ASSIGNMENT.match(words[0]):
            variables.append(self.variable(words.pop(0)))
        public = " ".join([*variables, *self.program(words)])
        self._censor.add_phrase(line, public)
        return public

    def boot_line(self, line: str) -> str:
        """Keeps the options that bear on mitigations. One placeholder stands for all others."""
        options = _BOOT_OPTION.findall(line)
        kept = [option for option in options if rules.bears_on_mitigations(option)]
        others = [option for option in options if option not in kept]
        if not others:
            return line
        public = " ".join([*kept, self._censor.placeholder("boot line", " ".join(others))])
        if not line.isalpha():
            self._censor.add_phrase(line, public)
        return public

    def guest_options(self, line: str) -> str:
        """Returns a guest's boot options. Each keeps its name, since they name the arms."""
        public = []
        for option in _BOOT_OPTION.findall(line):
            public.append(option if rules.bears_on_mitigations(option) else self.option(option))
        return " ".join(public)

    def workload(self, address: str) -> str:
        """Returns a path or a URL without its query, and notes its credentials as private.

        A query that was typed may hold spaces, which one in a text cannot.
        """
        if credentials := re.search(r"://([^/?#]+)@", address):
            self._censor.withhold("credentials", credentials[1])
        parts = re.fullmatch(r"([^?#]*[?#])(.+)", address, re.S)
        if not parts:
            return address
        before, query = parts.groups()
        public = before + self._censor.withhold("query", query)
        self._censor.add_phrase(address, public)
        return public

    def error(self, text: str) -> str:
        """Keeps only jitcost's own words of an error, since a program can print all it knows."""
        public = rules.cause_of(text) or f"{WITHHELD}>"
        if " " in text:
            self._censor.add_phrase(text, public)
        return public

    def command(self, words: Sequence[str]) -> list[str]:
        """Returns the public form of jitcost's arguments. What follows -- is the user's program."""
        public_value = {
            "--env": self.variable,
            "--against-env": self.variable,
            "--pref": self.option,
            "--against-pref": self.option,
            "--flag": self.flag,
            "--against-flag": self.flag,
            "--prepare": self.shell_line,
            "--append": self.guest_options,
            "--workload": self.workload,
        }
        public = []
        remaining = iter(words)
        for word in remaining:
            option, equals, value = word.partition("=")
            if word == "--":
                public += [word, *self.program(list(remaining))]
            elif option not in public_value:
                public.append(word)
            elif equals:
                public.append(f"{option}={public_value[option](value)}")
            else:
                public += [option, public_value[option](next(remaining, ""))]
        return public
