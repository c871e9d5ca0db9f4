if [ -n "$NPUCI_EMULATED" ]; then
    exec npuemu-op test ./{path} --soc {soc} --library "$root"/build_out/emulated.run --junit {junit}
fi

# Whether the op has such an example for the target, in a folder that build.sh searches.
has_example() {
    find ./{path}/examples ./{path}/examples/{arch} -maxdepth 1 -name "$1" 2>/dev/null | grep -q .
}

# Runs a file of cases through CANN's test kit, in the mode and with the options that follow, and prints each verdict.
system_test() (
    cases=$PWD/$1 plugins=$PWD/{path}/tests results=$(mktemp -d)/results.csv
    shift
    mkdir -p "$scratch/test-kit" && cd "$scratch/test-kit" || exit
    # The kit counts all of the host's cards, whatever ASCEND_RT_VISIBLE_DEVICES says.
    if ! python3 -m ttk "$@" -i "$cases" -o "$results" --plugin "$plugins" --dev "$NPUCI_CARDS"; then
        python3 -c 'import numpy, openpyxl, pandas, ttk; assert numpy.__version__ < "2"' 2>/dev/null && exit 1
        echo "npuci: no test kit"
        exit 0
    fi
    python3 -c 'import csv, sys
csv.field_size_limit(1 << 30)
for row in csv.DictReader(open(sys.argv[1], encoding="utf-8-sig", errors="replace", newline="")):
    print("npuci: case", row["testcase_name"], "is", row["precision_status"] or "unjudged")' "$results"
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
if ls ./{path}/tests/assets/*.py >/dev/null 2>&1; then
    for cases in {path}/tests/st/ttk_*.csv {path}/tests/st/{arch}/ttk_*.csv; do
        case ${cases##*/} in
            ttk_kernel_*) marked "$cases" system_test "$cases" kernel {kernel_options} ;;
            ttk_aclnn_*) marked "$cases" system_test "$cases" aclnn {aclnn_options} ;;
            ttk_e2e_*) marked "$cases" system_test "$cases" e2e {end_to_end_options} ;;
        esac
    done
fi
exit "$failed"
