import pytest

from npuci.errors import ReportError
from npuci.evidence.profiler import read_profile

KERNELS = '''\
Step Id,Device_id,Name,Type,Start Time(us),Input Shapes,Duration(us),Later Column
1,0,matmul,CannBenchWarmup,1700.5\t,"""9,9""",900,x
1,0,add,Add,1701.5\t,"""8,64;8,64""",3.5,x
2,0,add,Add,1702.5\t,"""8,64;8,64""",4.5,x
2,0,add,Add,1703.5\t,"""16,64;16,64""",7,x
'''
SUMMARY = "Task Duration(us),OP Type,Op Name\n12.25,Cast,转换\nN/A,Cast,转换\n"
BASIC = "Op Name,Op Type,Task Duration(us),Block Dim,Mix Block Dim,\nadd_custom,vector,{},8,NA,\n"


def found(folder):
    return {timing.name.removeprefix("npuci.profile."): timing.rounds for timing in read_profile(folder)}


@pytest.mark.parametrize("save", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n")])
def test_all_three_kinds_are_read_by_column_name(tmp_path, save):
    files = {
        "a/ASCEND_PROFILER_OUTPUT/kernel_details.csv": KERNELS,
        "a/op_summary_20260101.csv": SUMMARY,
        "OPPROF_1/OpBasicInfo.csv": BASIC.format(5.5),
        "OPPROF_2/add/0/OpBasicInfo_20260101.csv": BASIC.format(6.5),
        "a/memory.csv": "other",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(save(text))
    assert found(tmp_path) == {
        "kernel_details::add[8,64;8,64]": ((3.5, 4.5),),
        "kernel_details::add[16,64;16,64]": ((7,),),
        "op_summary::转换": ((12.25,),),
        "OpBasicInfo::add_custom": ((5.5,), (6.5,)),
    }


def test_links_are_not_followed(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/kernel_details.csv").write_text(KERNELS)
    (tmp_path / "job").mkdir()
    (tmp_path / "job/kernel_details.csv").symlink_to("../outside/kernel_details.csv")
    (tmp_path / "job/folder").symlink_to("../outside")
    assert found(tmp_path / "job") == found(tmp_path / "job/folder") == found(tmp_path / "absent") == {}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", ":1: the first row must name"),
        (KERNELS[:-4], ":5: the row is cut short"),
        (BASIC.format("fast"), ":2: .*fast"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, text, words):
    (tmp_path / "kernel_details.csv").write_text(text)
    with pytest.raises(ReportError, match=f"kernel_details.csv{words}"):
        read_profile(tmp_path)
