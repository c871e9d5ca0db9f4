# Whether the op has gtests for the target among the paths that these conditions pick.
has() {
    find ./{path}/tests/ut ./{path}/test/ut -name 'test_*.cpp' \
        \( ! -path "*/ut/*arch[0-9]*/*" -o -path "*/{arch}/*" \) "$@" 2>/dev/null | grep -q .
}

if has ! -path '*/ut/op_kernel_aicpu/*'; then
    marked 'unit tests' build_sh -u {experimental} --soc={soc} --ops={op}
fi
# A plain -u leaves out the tests of AI CPU kernels.
if has -path '*/ut/op_kernel_aicpu/*'; then
    marked 'unit tests' build_sh -u --opkernel_aicpu {experimental} --soc={soc} --ops={op}
fi
exit "$failed"
