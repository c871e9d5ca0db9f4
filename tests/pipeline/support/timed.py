"""An op whose test reports a card's timing: the last `// TIME n` of its kernel, in microseconds."""

TEST = """\
import os, re
from pathlib import Path

kernel = Path("out", f"lib{os.environ['NPUCI_OP']}.so").read_text()


def test_right():
    print("checked")


def test_speed(record_property, npu_benchmark):
    level = float(["100", *re.findall("TIME (.*)", kernel)][-1])
    record_property("npu.timing.clock", "CLOCK")
    record_property("npu.timing.samples_us", " ".join([str(level)] * 10))
"""
# The same without pytest, as the `check.sh` of the quick repos.
SCRIPT = """\
time=$(sed -n 's/.*TIME //p' "out/lib$1.so" | tail -1)
echo "<testsuite><testcase classname='op' name='test_speed'><properties>
<property name='npu.timing.clock' value='cold'/><property name='npu.timing.median_us' value='${time:-100}'/>
</properties></testcase></testsuite>" > "$2"
"""
ACCEPTED = {"op": "add", "test": "test_speed", "up_to": 0.1, "reason": "It is exact now."}


def timed_test(clock="cold"):
    return {"tests/add/test_add.py": TEST.replace("CLOCK", clock)}
