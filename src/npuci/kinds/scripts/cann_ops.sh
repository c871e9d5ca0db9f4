if [ -n "$NPUCI_EMULATED" ]; then
    exec npuemu-op test ./{path} --soc {soc} --library "$root"/build_out/emulated.run --junit {junit}
fi

# Whether the op has such an example for the target, in a folder that build.sh searches.
has_example() {
    find ./{path}/examples ./{path}/examples/{arch} -maxdepth 1 -name "$1" 2>/dev/null | grep -q .
}

# Runs a file of kernel cases through CANN's test kit, with the options of the repo's own CI, and prints each verdict.
system_test() (
    cases=$PWD/$1 assets=$PWD/{path}/tests/assets
    cd "$(mktemp -d)" || exit
    python3 -m ttk kernel -i "$cases" -o results.csv --plugin "$assets" -d=false -b=release --run 1 --compare close \
        --task-prof false --no-memory-check || exit
    python3 -c 'import csv
csv.field_size_limit(1 << 30)
for row in csv.DictReader(open("results.csv", encoding="utf-8-sig", errors="replace", newline="")):
    print("npuci: case", row["testcase_name"], "is", row["precision_status"] or "unjudged")'
)

use_package

# build.sh calls any example a success that exits 0, even one that does nothing.
if [ "$NPUCI_EXAMPLE" != optional ]; then
    grep -rls --include='test_*.cpp' main ./{path}/examples | while read -r example; do
        grep -Eq 'aclnn\w+ *\(|RunGraph' "$example" || echo "npuci: calls no op: $example"
    done
fi
if has_example 'test_aclnn_*.cpp'; then
    marked examples build_sh {experimental} --run_example {op} eager cust --vendor_name=npuci --soc={soc}
elif has_example 'test_geir_*.cpp'; then
    marked examples build_sh {experimental} --soc={soc} --run_example {op} graph
fi
if [ -d "$NPUCI_THIRD_PARTY/ops-test-kit/ttk" ]; then
    export PYTHONPATH="$PYTHONPATH:$NPUCI_THIRD_PARTY/ops-test-kit"
fi
if [ -f ./{path}/tests/assets/golden.py ] &&
    python3 -c 'import importlib.util as u; raise SystemExit(not u.find_spec("ttk"))' 2>/dev/null; then
    for cases in {path}/tests/st/ttk_kernel_*.csv {path}/tests/st/{arch}/ttk_kernel_*.csv; do
        [ -f "$cases" ] || continue
        marked "$cases" system_test "$cases"
    done
fi
exit "$failed"
