"""Writes the scripts by which a pod takes its files, runs a command and hands back. They need only `sh` and `tar`."""

from __future__ import annotations

import shlex
from dataclasses import dataclass
from pathlib import Path

# A mark is printed after an @, which stands apart in the scripts: a step may print those, as `ps` does.
_RECEIVE = """\
cd {top} && tar -xof - && [ -f {mark}.end ] && tar -xof {mark}.tar || exit
: >{mark}.tar; : >{mark}.began; echo @''{mark}"""
# A step may signal its own process group. `setsid` keeps this script out of that, and without it the trap helps.
_RUN = """\
trap : TERM INT; $(command -v setsid) /bin/sh {top}/{mark}.sh </dev/null 2>&1
echo @''{mark}"$?"@''{mark}"""
# With that variable, GNU's tar leaves out the holes of a file such as a core dump.
_HAND_BACK = """\
cd {root} || exit
{choose}
chmod -R u+rX "$@" 2>/dev/null
TAR_OPTIONS=--sparse tar -cf {top}/{mark}.tar "$@" && cd {top} || exit
echo @''{mark}: && tar -cf - {mark}.tar {mark}.end && echo @''{mark}. || exit
: >{mark}.tar"""
_EVERYTHING = "set -- ."
# Nothing runs after the tests, so their home stays behind, and so do their inputs unless they wrote very many files.
_RESULTS = """\
set --; folders=1 folder1=./work
while [ $folders -gt 0 ] && [ $# -le 500 ]; do
    eval "folder=\\$folder$folders"; folders=$((folders - 1))
    for path in "$folder"/* "$folder"/.[!.]* "$folder"/..?*; do
        if [ -L "$path" ] || [ $# -gt 500 ]; then continue
        elif [ -d "$path" ]; then folders=$((folders + 1)); eval "folder$folders=\\$path"
        elif [ -f "$path" ] && ! [ "$path" -ot {top}/{mark}.began ]; then set -- "$@" "$path"; fi
    done
done
[ $# -le 500 ] || set -- ./work
for part in ./*; do case $part in ./work | ./home) ;; *) set -- "$@" "$part" ;; esac; done"""
_END_PROCESSES = "kill -9 -1 2>/dev/null"
_STAY = "read -r _ </proc/1/fd/0"  # its own input has ended, and the pod's never does


@dataclass(frozen=True)
class Scripts:
    """Holds what the scripts of one command have in common."""

    top: Path  # the pod's empty volume
    root: Path  # the workspace in it
    mark: str
    whole: bool  # whether all of the workspace comes back, or only the results of tests

    @property
    def from_start_to_end(self) -> str:
        """All the parts in one script, since each `exec` is costly to a node."""
        return "\n".join([self.receive, self._fill(_RUN), self.stop_and_hand_back])

    @property
    def stop_and_hand_back(self) -> str:
        """The last part, which can also cut a command short."""
        return "\n".join([_END_PROCESSES, self.hand_back, _STAY])

    @property
    def receive(self) -> str:
        """The part that unpacks its input if that is whole, and then prints the mark."""
        return self._fill(_RECEIVE)

    @property
    def hand_back(self) -> str:
        """The part that prints an archive between two marks."""
        return self._fill(_HAND_BACK.replace("{choose}", _EVERYTHING if self.whole else _RESULTS))

    def _fill(self, script: str) -> str:
        return script.format(top=shlex.quote(str(self.top)), root=shlex.quote(str(self.root)), mark=self.mark)
